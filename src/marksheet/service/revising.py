"""What is checked before a link is saved, and what a new version does to the other datasets that share it."""

from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping, paths
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import CallsModel
from marksheet.model.datasets import LATENCY, Dataset, Selection
from marksheet.model.errors import Conflict, InvalidInput
from marksheet.model.evaluators import Definition
from marksheet.model.links import Checking, InputMapping, Link, Revision
from marksheet.model.output_configs import OutputConfig
from marksheet.model.remedies import remedy
from marksheet.store import blocks, datasets, evaluators, judges, links
from marksheet.store.database import Database, Tx
from marksheet.store.reading import stored_blocks


def check_current(tx: Tx, link: Link, based_on: Revision | None) -> None:
    if based_on is not None:
        version, _ = evaluators.definition(tx, link.evaluator)
        now = Revision(link.name, link.mapping, link.output, link.description, version.id if version else None)
        if based_on != now:
            raise Conflict(f"{link.name!r} was changed after you began to edit it, so nothing was saved.")


def check_paths(db: Database, dataset: Dataset, given: InputMapping, was: InputMapping, checking: Checking) -> None:
    """Refuse a new path that no row has. It may read every row, so it holds no transaction open."""
    if (version := dataset.version) is None or checking == "nothing":
        return
    with db.read() as tx:
        spans = blocks.spans(tx, version.id, Selection())
    fields = version.fields
    # A task may yet write these, in any shape.
    written = {name for span in spans for name in span.origin.produced} | ({"output", LATENCY} - fields.keys())

    def is_settled(path: paths.Path) -> bool:
        read = set(path.fields or ())
        return read.isdisjoint(written) and (checking == "everything" or read <= fields.keys())

    new = InputMapping(
        path_mapping={
            each.input.name: each.text
            for each in mapping.sources(given, (), fields)
            if each.text != was.path_mapping.get(each.input.name) and is_settled(each.path)
        }
    )
    stored = stored_blocks(db, spans, fields, mapping.needed_fields(new, (), fields))
    mapping.check_supplied(new, (), fields, (Rows.of([block]) for block in stored))


def _model(definition: Definition | None) -> str | None:
    start = definition and kind_of(definition).start()
    return start.model if isinstance(start, CallsModel) else None


def check_connection(tx: Tx, definition: Definition, was: Definition | None, checking: Checking) -> None:
    if checking != "nothing" and (model := _model(definition)) and model != _model(was):
        judges.connection_of(tx, model)


def others(tx: Tx, link: Link) -> list[Link]:
    return [each for each in links.of_evaluators(tx, [link.evaluator.id]) if each.id != link.id]


def _inputs(definition: Definition, given: InputMapping, dataset: Dataset) -> tuple[set[str], dict[str, bool]]:
    """The inputs that a dataset supplies, and the rest, each with whether it is required."""
    fields = dataset.version.fields if dataset.version else {}
    inputs = kind_of(definition).signature(mapping.known_names(given, fields)).mapped
    supplied = {*given.literal_mapping, *given.path_mapping, *mapping.by_name(given, inputs, fields)}
    names = {each.name: each.required for each in inputs}
    return supplied & names.keys(), {name: required for name, required in names.items() if name not in supplied}


def _harm(link: Link, dataset: Dataset, was: Definition, now: Definition) -> str | None:
    """How a new version would stop a link from running, or from reading what it reads."""
    (had, lacked), (has, lacks) = (_inputs(each, link.mapping, dataset) for each in (was, now))
    try:
        kind_of(now).typed_mapping(link.mapping, dataset.version.fields if dataset.version else {})
    except InvalidInput as error:
        return f"Its mapping would no longer fit. {error.message}"
    for name, required in lacks.items():
        # An optional input that comes as another goes may be that one under a new name.
        if (required and not lacked.get(name)) or (name not in lacked and had - has):
            return f"It has nothing for the input {name!r}."
    return None


def check_harmless(tx: Tx, link: Link, was: Definition, now: Definition) -> None:
    harms = []
    for other in others(tx, link):
        dataset = datasets.get(tx, other.dataset_id)
        if harm := _harm(other, dataset, was, now):
            harms.append(f"This version would break {other.name!r} on the dataset {dataset.name!r}. {harm}")
    if harms:
        raise Conflict(f"{' '.join(harms)} Keep the inputs as they were, or {remedy('reach')}.")


def pass_on(tx: Tx, link: Link, output: OutputConfig) -> None:
    """Labels that come with a new version go where it goes, except to a link that chose others."""
    for other in others(tx, link):
        follows = other.output == link.output and other.criteria_id is None
        links.update(tx, other.id, output_config=None if follows else other.output)
    evaluators.update(tx, link.evaluator.id, output_config=output)
