"""Turns a request into a stored run, refusing whatever could not work."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import msgspec

from marksheet.datasets import selection as selections
from marksheet.datasets.rows import StoredBlock
from marksheet.evaluators import builtin, mapping
from marksheet.evaluators.builtin.scorer import BuiltinScorer
from marksheet.evaluators.code.live import TASK, check_stored
from marksheet.evaluators.judge.replies import Tokens
from marksheet.evaluators.runner import checked_mapping, mapped_inputs, signature_of
from marksheet.llm import prices, providers
from marksheet.model.datasets import LATENCY, Dataset, Field, Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Builtin, Code, Definition, InputMapping, Judge, Link, OutputConfig
from marksheet.model.judges import Connection, Spending, Usage
from marksheet.model.labels import Asker
from marksheet.model.names import check_name
from marksheet.model.runs import INDEPENDENT, Run, RunRequest
from marksheet.service import definitions, tasks
from marksheet.service.context import Context
from marksheet.service.datasets import current_version, find_or_create
from marksheet.service.links import declare
from marksheet.store import blocks, datasets, judges, labels, links, runs, units
from marksheet.store.database import Database, Tx
from marksheet.store.reading import needs_wide, stored_blocks

_SECONDS = OutputConfig("continuous", "MINIMIZE", lower=0.0)
Search = Callable[[], None]


def start_run(context: Context, request: RunRequest, benchmark_id: int | None = None) -> Run:
    with new_run(context, request, benchmark_id) as (tx, run_id):
        begin = context.dispatcher.assign(tx, run_id, request.background, context.served)
        run = runs.get(tx, run_id)
    names = {each.id: TASK if each is run.task else each.name for each in run.everything}
    context.dispatcher.worker.hold(run.id, {id_: context.held[n] for id_, n in names.items() if n in context.held})
    begin()
    return run


@contextmanager
def new_run(
    context: Context, request: RunRequest, benchmark_id: int | None = None, calling: bool = True
) -> Iterator[tuple[Tx, int]]:
    """A run, in the transaction that makes it. Without `calling` it is only estimated, so its judges need no keys.

    A nested path that the first block lacks may take the whole dataset to find, for which other writers must not wait.
    The run is then rolled back, and made again once the search has succeeded.
    """
    searches: list[Search] = []
    with context.db.write() as tx:
        run_id = _create(tx, context, request, benchmark_id, calling, searches)
        if not searches:
            yield tx, run_id
            return
        tx.rollback()
    for search in searches:
        search()
    with context.db.write() as tx:
        yield tx, _create(tx, context, request, benchmark_id, calling, [])


def _create(
    tx: Tx, context: Context, request: RunRequest, benchmark_id: int | None, calling: bool, searches: list[Search]
) -> int:
    check_spending(request.spending)
    if request.name is not None and check_name("A run's name", request.name).isdigit():
        raise InvalidInput(f"A run cannot be named {request.name!r}, which reads as a run's number. Add a letter.")
    if request.upload_id is not None:
        datasets.publish(tx, find_or_create(tx, request.dataset).id, blocks.datasource(tx, request.upload_id), None)
    dataset = datasets.get(tx, request.dataset)
    version, name = current_version(dataset), request.name
    if name is None and benchmark_id is not None:
        name = f"Run {runs.count(tx, dataset.id, benchmark_id) + 1}"
    run_id = runs.create(
        tx,
        dataset_id=dataset.id,
        version_id=version.id,
        benchmark_id=benchmark_id,
        spending=request.spending,
        name=name,
        selection=request.selection,
        rows=selections.size(request.selection, version.splits),
        folder=None if context.served else os.getcwd(),
        user_id=context.user_id,
        trial_of=request.trial_of,
    )
    spans = blocks.spans(tx, version.id, request.selection)
    fields = version.fields
    searches.extend(_check_units(tx, context.db, request, fields, spans))

    def check_inputs(name: str, definition: Definition, given: InputMapping) -> None:
        searches.extend(_check_inputs(tx, context.db, name, definition, given, fields, spans, request.selection))

    if request.task:
        code, task_mapping = tasks.planned(request.task, version, spans)
        if TASK not in context.held:
            check_stored("task", code, "Pass the callable to marksheet.run again.")
        check_inputs("task", code, task_mapping)
        runs.update(tx, run_id, input_version_id=version.id)
        names = dict.fromkeys(("name", "evaluator_name"), "task")
        values = {"fingerprint": _fingerprint(code), "definition": code, "mapping": task_mapping, "output": _SECONDS}
        runs.add_execution(tx, run_id=run_id, kind="TASK", confined=context.served, **names, **values)
        # The outputs do not exist yet, so only their fields' names can be checked.
        assert code.calling
        fields, spans = fields | dict.fromkeys((code.calling.field, LATENCY), Field(frozenset())), []
        for spec in request.evaluators:
            with _about(spec.name):
                mapping.refuse_field_names(spec.words, fields)
    for link in _links(tx, context, dataset, request):
        used, definition = definitions.version(tx, link.evaluator, request.version_name)
        if link.name not in context.held:
            check_stored(link.name, definition, "Pass the callable to marksheet.run again, or detach it.")
        check_inputs(link.name, definition, link.mapping)
        if isinstance(definition, Judge):
            with _about(link.name):
                check_callable(judges.connection_of(tx, definition), definition, request.spending, calling)
        runs.add_execution(
            tx,
            run_id=run_id,
            link_id=link.id,
            project_id=link.project_id,
            name=link.name,
            kind=link.evaluator.kind,
            evaluator_name=link.evaluator.name,
            version_name=used and used.name,
            evaluator_version_id=used and used.id,
            confined=definitions.confinement(context, used) is not None,
            fingerprint=_fingerprint(definition),
            definition=definition,
            usage=Usage() if isinstance(definition, Judge) else None,
            mapping=link.mapping,
            output=link.output,
        )
        labels.bind(tx, dataset.id, link.name, Asker(definition, link.mapping, link.output))
    return run_id


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{name}: {error}") from None


def _check_inputs(
    tx: Tx,
    db: Database,
    name: str,
    definition: Definition,
    given: InputMapping,
    fields: dict[str, Field],
    spans: list[blocks.Span],
    selection: Selection,
) -> list[Search]:
    """Returns what the first block leaves in doubt."""

    def search(load: Callable[[], Iterable[StoredBlock]]) -> None:
        with _about(name):
            mapping.check_supplied(given, inputs, fields, selections.selected(load(), selection))
            if isinstance(definition, Builtin) and (found := builtin.find(definition.name)):
                BuiltinScorer(found, given, fields).check(selections.selected(load(), selection))

    with _about(name):
        checked_mapping(definition, given, fields)
        inputs = mapped_inputs(signature_of(definition, mapping.known_names(given, fields)))
        names = mapping.needed_fields(given, inputs, fields)
    try:
        search(lambda: (blocks.load(tx, span, needs_wide(span, fields, names)) for span in spans[:1]))
    except InvalidInput:
        if len(spans) < 2:
            raise
        return [partial(search, partial(stored_blocks, db, spans, fields, names))]
    return []


def _check_units(
    tx: Tx, db: Database, request: RunRequest, fields: dict[str, Field], spans: list[blocks.Span]
) -> list[Search]:
    """Every row needs a unit of sampling. Returns the check of those past the first block."""
    if (trial_of := request.trial_of) is None or trial_of == INDEPENDENT:
        return []
    path = units.path_of(trial_of, fields)
    if request.task and {request.task.output_field or "output", LATENCY} & (path.fields or set()):
        raise InvalidInput(f"The rows cannot be trials of {trial_of!r}, which the task writes. Name another field.")

    def search(loaded: Iterable[StoredBlock]) -> None:
        for rows in selections.selected(loaded, request.selection):
            units.keys(rows, path, trial_of)

    search(blocks.load(tx, span, needs_wide(span, fields, path.fields)) for span in spans[:1])
    return [partial(search, stored_blocks(db, spans, fields, path.fields))] if len(spans) > 1 else []


def check_spending(spending: Spending) -> None:
    if spending.max_cost is not None and not 0 < spending.max_cost < 1e12:
        raise InvalidInput(f"The cap on cost must be a number of dollars above 0, not {spending.max_cost}.")
    if spending.max_calls is not None and spending.max_calls < 0:
        raise InvalidInput(f"The cap on calls must be 0 or more, not {spending.max_calls}.")


def check_callable(connection: Connection, judge: Judge, spending: Spending, needs_key: bool) -> None:
    if needs_key:
        providers.key_of(connection)
    if spending.max_cost is not None and prices.cost(connection, judge.model, Tokens(1, 1, 0)) is None:
        raise InvalidInput(
            f"The price of {judge.model} is unknown, so its cost cannot be capped. Use --max-calls, or give prices "
            f"with `marksheet connection set {connection.name} --input-price USD --output-price USD`."
        )


def _links(tx: Tx, context: Context, dataset: Dataset, request: RunRequest) -> list[Link]:
    for name, count in Counter(spec.name for spec in request.evaluators).items():
        if count > 1:
            raise InvalidInput(f"Two evaluators are named {name!r}. Give each a name of its own.")
    chosen = [links.get(tx, link_id) for link_id in request.link_ids]
    if stranger := next((link for link in chosen if link.dataset_id != dataset.id), None):
        raise InvalidInput(f"The evaluator {stranger.name!r} is attached to another dataset than {dataset.name!r}.")
    for spec in request.evaluators:
        with _about(spec.name):
            chosen.append(declare(tx, context, dataset, spec))
    if not (chosen := chosen or links.of_dataset(tx, dataset.id)):
        raise InvalidInput(f"The dataset {dataset.name!r} has no evaluators. Name one, as in -e exact_match.")
    return list({link.id: link for link in chosen}.values())


def _fingerprint(definition: Definition) -> str:
    """Equal for definitions that score alike, wherever their files were and whatever their limits."""
    meaning: object = definition
    if isinstance(definition, Code):
        meaning = definition.source, definition.function, [module.source for module in definition.modules.values()]
        meaning = (meaning, definition.live.digest) if definition.live and definition.live.unstored else meaning
    elif isinstance(definition, Judge):
        meaning = msgspec.structs.replace(definition, timeout=0)
    return hashlib.sha256(msgspec.json.encode(meaning)).hexdigest()[:16]
