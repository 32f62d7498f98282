"""Planning the call of the application under test, and joining outputs that were made elsewhere."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import structs

from marksheet.datasets.rewriting import plain
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.text import field_named
from marksheet.engine.ingest import reaches, tables
from marksheet.engine.ingest.editing import same
from marksheet.engine.ingest.extending import extend
from marksheet.engine.ingest.outdating import Writings
from marksheet.engine.steps.outputs import written_by_tasks
from marksheet.evaluators.kinds import kind_of
from marksheet.model.datasets import LATENCY, DatasetVersion, Selection
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import USUAL_CONCURRENCY, Calling, Code
from marksheet.model.generation import Generation
from marksheet.model.links import InputMapping
from marksheet.model.names import check_name
from marksheet.model.remedies import remedy
from marksheet.model.runs import Application
from marksheet.store import blocks
from marksheet.store.database import Database
from marksheet.store.reading import rows_by_id, stored_blocks

_MOST_AT_ONCE, _MOST_CALLS_AT_ONCE = 256, 1_000


def _identifying(spans: list[blocks.Span]) -> set[str | None]:
    return {name for span in spans for name in (span.origin.id_field, span.origin.split_field)}


def planned(
    task: Application, version: DatasetVersion | blocks.Datasource, spans: list[blocks.Span], trials: bool = False
) -> tuple[Code | Generation, InputMapping]:
    """`trials` says that rows are trials of cases."""
    field = "output" if task.output_field is None else check_name("The output field", task.output_field)
    produced = {name for span in spans for name in span.origin.produced}
    if task.output_field is None and field in version.fields and field not in produced:
        raise InvalidInput(
            f"The data has a field {field!r} of its own. Name the field for the task's output with "
            f"{remedy('output_field')}: a new one, or {field!r} to replace it."
        )
    # A recorded output that is replaced by name takes its latency with it.
    replaces_recorded = task.output_field is not None and field in version.fields
    if LATENCY in version.fields and LATENCY not in produced and not replaces_recorded:
        raise InvalidInput(
            f"The data has a field {LATENCY!r} of its own, which the task would replace. Rename it or, to replace a "
            f"recorded output and its latency together, name that output with {remedy('output_field')}."
        )
    if field in {*_identifying(spans), LATENCY}:
        raise InvalidInput(
            f"The task's output cannot replace the field {field!r}. Choose another {remedy('output_field')}."
        )
    if isinstance(task.code, Generation):
        return _generation(task, task.code, field, version, spans, trials)
    code = structs.replace(task.code, calling=Calling(field, _at_once(task, _MOST_AT_ONCE) or USUAL_CONCURRENCY))
    (kind := kind_of(code)).check()
    mapping, required = task.mapping, [each for each in kind.signature().inputs if each.required]
    given = {*version.fields, *mapping.literal_mapping, *mapping.path_mapping, *task.words}
    if len(required) == 1 and required[0].type == "any" and field_named(required[0].name, given) not in given:
        mapping = InputMapping(mapping.literal_mapping, {**mapping.path_mapping, required[0].name: "$"})
    return code, kind.typed_mapping(mapping, version.fields, task.words)


def _at_once(task: Application, most: int) -> int | None:
    if task.concurrency is not None and not 1 <= task.concurrency <= most:
        raise InvalidInput(f"The task's concurrency must be 1 to {most}, not {task.concurrency}.")
    return task.concurrency


def _generation(
    task: Application,
    given: Generation,
    field: str,
    version: DatasetVersion | blocks.Datasource,
    spans: list[blocks.Span],
    trials: bool,
) -> tuple[Generation, InputMapping]:
    calling = Calling(field, _at_once(task, _MOST_CALLS_AT_ONCE) or 0)
    made = structs.replace(given, calling=calling, prefix=f"{field}_" if task.output_field else "", trials=trials)
    (kind := kind_of(made)).check()
    if own := [name for name in kind.beside() if name in version.fields and name not in written_by_tasks(spans, field)]:
        raise InvalidInput(
            f"The data has a field {own[0]!r} of its own, which the generation would replace. Name the output with "
            f"{remedy('output_field')}, and the fields beside it begin with that name."
        )
    return made, kind.typed_mapping(task.mapping, version.fields, task.words)


def joined(db: Database, version: DatasetVersion, upload: blocks.Datasource) -> blocks.Datasource:
    names, additions = joining(db, version, upload)
    return extend(db, version, "joined fields", names, additions, reads=names)


def joining(
    db: Database, version: DatasetVersion, upload: blocks.Datasource
) -> tuple[list[str], Callable[[blocks.Span, Rows], Iterator[dict[str, Any]]]]:
    """The fields that a join sets, and what gives their values for each row of a span."""
    if upload.origin.id_field is None:
        raise InvalidInput(
            f"{upload.filename} has no ids to join on. Give it a unique field `id`, or name one with "
            f"{remedy('id_field')}."
        )
    with db.read() as tx:
        theirs, spans = blocks.upload_spans(tx, upload.id), blocks.spans(tx, version.id, Selection())
    names = [name for name in upload.fields if name not in {*_identifying(spans), upload.origin.id_field}]
    with db.read() as tx:
        writings = Writings(tx, version)
        # For each span, the fields that were read for an output which the join would leave in place.
        questions = {
            span.first: [
                (name, each) for each in writings.of(span) if each.names[0] not in names for name in each.reads
            ]
            for span in spans
        }
    added: dict[str, dict[str, Any]] = {}
    for block in stored_blocks(db, theirs, upload.fields, None):
        (part,) = Rows.of([block]).parts
        objects = tables.objects(part, version.fields)
        added.update((id_, {name: row[name] for name in names if name in row}) for id_, row in zip(part.ids(), objects))
    # Ids may be given with or without the prefix that the SDK adds.
    prefixes = {"", *(span.origin.id_prefix for span in spans)}
    known = {
        id_ for rows in rows_by_id(db, version, {p + id_ for p in prefixes for id_ in added}, ()) for id_ in rows.ids
    }
    if strays := [id_ for id_ in added if not any(prefix + id_ in known for prefix in prefixes)]:
        raise InvalidInput(
            f"{upload.filename} has ids that the dataset lacks: {len(strays):,}, such as {shown(strays[0])}."
        )

    def additions(span: blocks.Span, rows: Rows) -> Iterator[dict[str, Any]]:
        held = {name: rows.values(name) for name in names if name in version.fields}
        spelled = {name: rows.values(name, as_typed=True) for name in held if name in span.origin.typed_cells}
        for index, id_ in enumerate(rows.ids):
            fields = added.get(id_, added.get(id_.removeprefix(span.origin.id_prefix)))
            # Keeping the old value would mix two sets of outputs, and dropping it would lose it unseen.
            if fields is None and (
                lost := [name for name, values in held.items() if values[index] not in (None, ABSENT)]
            ):
                raise InvalidInput(
                    f"{upload.filename} replaces the field {shown(lost[0])}, but lacks the row {shown(id_)}, which "
                    "has a value there. List every such row, with null if it has no output, or rename the field."
                )
            fields = dict(fields or {})
            for name in held.keys() & fields.keys():
                text = spelled[name][index] if name in spelled else None
                fields[name] = plain(tables.meant(fields[name], held[name][index], version.fields, name, id_, text))
                if fields[name] is ABSENT:
                    del fields[name]
            for name, writing in questions[span.first]:
                if name not in held:
                    continue
                old, new = None if held[name][index] is ABSENT else held[name][index], fields.get(name)
                if not same(old, new) and reaches.differs(writing, name, old, new):
                    raise InvalidInput(
                        f"{upload.filename} changes the field {shown(name)} of the row {shown(id_)}, from which a task "
                        f"made {shown(writing.names[0])}. Update the rows instead of joining, which takes their old "
                        "outputs away."
                    )
            yield fields

    return names, additions
