"""Turns a request into a plan, refusing whatever could not work. Estimate, preview and start share it.

Planning only reads the store. `starting.py` stores a plan as a run.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from marksheet.datasets import selection as selections
from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping
from marksheet.evaluators.code.live import TASK, check_stored
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import CallsModel
from marksheet.evaluators.scorer import Plan
from marksheet.llm import prices, protocols
from marksheet.llm.completions import Tokens
from marksheet.model.datasets import LATENCY, Dataset, DatasetVersion, Field, Selection
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.generation import StepDefinition
from marksheet.model.judges import Connection, Spending
from marksheet.model.links import Link, LinkSpec
from marksheet.model.names import check_name
from marksheet.model.output_configs import OutputConfig
from marksheet.model.remedies import remedy
from marksheet.model.runs import INDEPENDENT, RunRequest
from marksheet.service import definitions, selecting, tasks
from marksheet.service.context import Context
from marksheet.service.datasets import numbered_version
from marksheet.service.links import check_names_differ, foresee
from marksheet.store import blocks, datasets, judges, links, units, watches
from marksheet.store.database import Database, Tx
from marksheet.store.reading import stored_blocks

_SECONDS = OutputConfig("continuous", "MINIMIZE", lower=0.0)


class RunPlan(NamedTuple):
    """What a run would do: the rows that it reads, and a plan for each step.

    `evaluators` and the `connections` of those that call a model are by the link's name.
    """

    selection: Selection
    fields: dict[str, Field]
    spans: list[blocks.Span]
    trial_of: str | None
    task: Plan | None
    evaluators: dict[str, Plan]
    connections: dict[str, Connection]
    task_connection: Connection | None = None

    def rows(self, db: Database, names: set[str] | None = None) -> Iterator[Rows]:
        """The selected rows, a block at a time, with at least the fields `names`. None is all of them."""
        return selections.selected(stored_blocks(db, self.spans, self.fields, names), self.selection)


def plan(context: Context, request: RunRequest, needs_keys: bool = True) -> RunPlan:
    """The plan of a request, held against its rows."""
    request = selecting.settled(context.db, request)
    with context.db.read() as tx:
        planned = outline(tx, context, request, needs_keys)
    check_rows(context.db, planned)
    return planned


def plan_step(
    context: Context, found: definitions.Resolved, fields: dict[str, Field], words: Mapping[str, str] = {}
) -> Plan:
    typed = (kind := kind_of(found.definition)).typed_mapping(found.mapping, fields, words)
    return Plan(kind.planned(typed), typed, found.output, fields, definitions.confinement(context, found.version))


def outline(tx: Tx, context: Context, request: RunRequest, needs_keys: bool = True) -> RunPlan:
    """All of planning that reads no row, and so is quick whatever the dataset's size."""
    check_spending(request.spending)
    if request.spending.batch and request.until:
        raise InvalidInput(
            f"A run that stops once it is decided looks at each result before it pays for more, and a batch is paid "
            f"for at once. Leave out {remedy('batch')}, or score every row."
        )
    if request.name is not None and check_name("A run's name", request.name).isdigit():
        raise InvalidInput(f"A run cannot be named {request.name!r}, which reads as a run's number. Add a letter.")
    dataset, source, spans = _source(tx, request)
    selections.size(request.selection, source.splits)
    selection, spans, trial_of = selecting.with_trials(request, source.rows, spans)
    fields, task, task_connection = source.fields, None, None
    if request.task:
        code, given = tasks.planned(request.task, source, spans, trial_of not in (None, INDEPENDENT))
        if TASK not in context.held:
            check_stored("task", code, "Pass the callable to marksheet.run again.")
        task = Plan(code, given, _SECONDS, fields, definitions.confinement(context, None))
        written = request.task.output_field or "output", *kind_of(code).beside(), LATENCY
        with about("task"):
            task_connection = _usable(connection_for(tx, code, request.spending), needs_keys)
        _check_unit_is_given(trial_of, fields, written)
        # The outputs do not exist yet, so only their fields' names can be checked.
        fields = fields | dict.fromkeys(written, Field(frozenset()))
    evaluators, connections = {}, {}
    for name, (found, words) in _chosen(tx, dataset, request).items():
        if name not in context.held:
            check_stored(name, found.definition, "Pass the callable to marksheet.run again, or detach it.")
        with about(name):
            evaluators[name] = plan_step(context, found, fields, words)
            if connection := _usable(connection_for(tx, evaluators[name].definition, request.spending), needs_keys):
                connections[name] = connection
    if request.task and dataset and watches.find(tx, dataset.id):
        for name in (spec.name for spec in request.evaluators if links.named(tx, dataset.id, spec.name)):
            _check_stays_watchable(name, evaluators[name], source.fields)
    if request.until:
        from marksheet.service.deciding import check_until

        check_until(request.until, evaluators, task is not None)
    return RunPlan(selection, source.fields, spans, trial_of, task, evaluators, connections, task_connection)


def _check_stays_watchable(name: str, step: Plan, present: Collection[str]) -> None:
    """A run changes the attached evaluator of a name, and a watch would then fail on every new row."""
    needed = kind_of(step.definition).needed_fields(step.mapping, step.fields) or ()
    if lacking := [field for field in needed if field not in present]:
        raise InvalidInput(
            f"{name!r} is watched, and would then read {shown(lacking[0])}, which only this task writes. "
            "Have the task write the field that it reads now, or give this evaluator another name."
        )


def _usable(connection: Connection | None, needs_key: bool) -> Connection | None:
    if connection and needs_key:
        from marksheet.llm.protocols.provider import key_of

        key_of(connection)
    return connection


def _source(
    tx: Tx, request: RunRequest
) -> tuple[Dataset | None, DatasetVersion | blocks.Datasource, list[blocks.Span]]:
    """The dataset, which an upload may be about to make, and the rows that the run would read."""
    if request.upload_id is None:
        version = numbered_version(tx, dataset := datasets.get(tx, request.dataset), request.dataset_version)
        return dataset, version, blocks.spans(tx, version.id, request.selection)
    if request.dataset_version is not None:
        raise InvalidInput("New rows make a version of their own. To score an earlier one, name the stored dataset.")
    found = datasets.destination(tx, request.dataset)
    upload = blocks.datasource(tx, request.upload_id)
    datasets.check_unclaimed(tx, upload.id, found.id if found else None)
    return (
        found,
        upload,
        blocks.upload_spans(tx, upload.id, request.selection),
    )


def _chosen(
    tx: Tx, dataset: Dataset | None, request: RunRequest
) -> dict[str, tuple[definitions.Resolved, Mapping[str, str]]]:
    """The run's evaluators by name, each with the words that are still to be typed into its mapping."""
    check_names_differ(request.evaluators)
    called = dataset.name if dataset else request.dataset
    attached = [links.get(tx, link_id) for link_id in request.link_ids]
    if stranger := next((link for link in attached if not dataset or link.dataset_id != dataset.id), None):
        raise InvalidInput(f"The evaluator {stranger.name!r} is attached to another dataset than {called!r}.")
    if dataset and not attached and not request.evaluators:
        attached = [link for link in links.of_dataset(tx, dataset.id) if not link.on_request]
    wanted: dict[str, Link | LinkSpec] = {link.name: link for link in attached}
    wanted |= {spec.name: spec for spec in request.evaluators}
    if not wanted:
        raise InvalidInput(f"The dataset {called!r} has no evaluators. {remedy('name_evaluator')}.")
    if strays := [name for name in request.evaluator_versions if name not in wanted]:
        raise NotFound(
            f"A version is named for {shown(strays[0])}, which is not in the run. {choices(strays[0], wanted)}"
        )
    chosen: dict[str, tuple[definitions.Resolved, Mapping[str, str]]] = {}
    for name, each in wanted.items():
        if isinstance(each, LinkSpec):
            with about(name):
                chosen[name] = foresee(tx, dataset, each, request.version_of(name)), each.words
        else:
            chosen[name] = definitions.of_link(tx, each, request.version_of(name)), {}
    return chosen


def _check_unit_is_given(trial_of: str | None, fields: dict[str, Field], written: tuple[str, ...]) -> None:
    if trial_of and trial_of != INDEPENDENT and set(written) & (units.path_of(trial_of, fields).fields or set()):
        raise InvalidInput(f"The rows cannot be trials of {trial_of!r}, which the task writes. Name another field.")


def check_rows(db: Database, planned: RunPlan) -> None:
    """The part of planning that reads rows. It may read them all, so it holds no transaction open."""
    if (trial_of := planned.trial_of) is not None and trial_of != INDEPENDENT:
        path = units.path_of(trial_of, planned.fields)
        for rows in planned.rows(db, None if path.fields is None else set(path.fields)):
            units.keys(rows, path, trial_of)
    if planned.task:
        _check_step(db, planned, "task", planned.task)
        # What the evaluators read does not exist yet.
        planned = planned._replace(spans=[])
    for name, step in planned.evaluators.items():
        _check_step(db, planned, name, step)


def _check_step(db: Database, planned: RunPlan, name: str, step: Plan) -> None:
    kind = kind_of(step.definition)
    with about(name):
        inputs = kind.signature(mapping.known_names(step.mapping, step.fields)).mapped
        kind.check_rows(step, partial(planned.rows, db, mapping.needed_fields(step.mapping, inputs, step.fields)))


@contextmanager
def about(name: str) -> Iterator[None]:
    """Names the step in a refusal."""
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{name}: {error.message}") from None


def check_spending(spending: Spending) -> None:
    if spending.max_cost is not None and not 0 < spending.max_cost < 1e12:
        raise InvalidInput(f"The cap on cost must be a number of dollars above 0, not {spending.max_cost}.")
    if spending.max_calls is not None and spending.max_calls < 0:
        raise InvalidInput(f"The cap on calls must be 0 or more, not {spending.max_calls}.")


def connection_for(tx: Tx, definition: StepDefinition, spending: Spending = Spending()) -> Connection | None:
    """The connection of a step that calls a model. Refuses one that cannot take its parameters, or keep its cap."""
    if not isinstance(calls := kind_of(definition).start(), CallsModel):
        return None
    connection = judges.connection_of(tx, calls.model)
    protocols.check_parameters(connection, calls.parameters, calls.embeds)
    if spending.max_cost is not None and prices.cost(connection, calls.model, Tokens(1, 1, 0)) is None:
        raise InvalidInput(
            f"The price of {calls.model} is unknown, so its cost cannot be capped. Use {remedy('max_calls')}, or give "
            f"prices with {remedy('set_prices', connection.name)}."
        )
    return connection
