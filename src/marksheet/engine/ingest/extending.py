"""A new dataset version with the same rows, ids and splits as another, and some fields replaced."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import structs

from marksheet.datasets.blocks import check_width, from_rows, merge_fields
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.engine.ingest.chaining import Chain, Left
from marksheet.engine.ingest.editing import same
from marksheet.engine.ingest.outdating import Writings, with_inherited
from marksheet.model.datasets import LATENCY, DatasetVersion, DatasourceFacts, Field, Reach, Selection, Writing
from marksheet.store import blocks
from marksheet.store.database import Database, Tx
from marksheet.store.reading import stored_blocks

# Gives the new fields of each row of a block.
Additions = Callable[[blocks.Span, Rows], Iterable[Mapping[str, Any]]]


def extend(
    db: Database,
    version: DatasetVersion,
    what: str,
    names: Collection[str],
    additions: Additions,
    reads: Collection[str] = (),
    made_from: tuple[str, ...] | None = None,
    within: Mapping[str, tuple[Reach, ...]] = {},
) -> blocks.Datasource:
    """Stage the version's blocks, each with a layer that replaces the fields `names`.

    A row with no addition loses them, so none is left stale. `additions` sees ids, splits and the fields `reads`.
    `what` names the additions in the list of versions. `made_from` are the fields that a task made them from.
    A row in which a task changes them loses what other tasks made from the old values. A row in which a join
    changes a task's output loses what was written beside that. `within` is as in `Writing`.
    """
    filename = f"version {version.number} with {what}"
    with db.append() as tx:
        spans, source_id = blocks.spans(tx, version.id, Selection()), blocks.begin_upload(tx, filename)
    with db.read() as tx:
        chain = Chain(tx, version, () if made_from is None else spans, names)
        writings = Writings(tx, version)
        earlier = {span.first: writings.of(span) if made_from else [] for span in spans}
    fed_back = tuple(name for name in made_from or () if name in chain.names)
    writing = Writing(tuple(names), made_from or (), fed_back=fed_back, within=dict(within))
    fields = {name: field for name, field in version.fields.items() if name not in names}
    digest, added, position = hashlib.sha256(), list[dict[str, Field]](), 0
    replaced = {span.first: _replaced(span, names) if made_from is None else [] for span in spans}
    beside = {
        name for own in replaced.values() for each in own for name in (*each.names, LATENCY) if name in version.fields
    }
    with blocks.discarding(db, source_id):
        for span, stored in zip(spans, stored_blocks(db, spans, version.fields, {*reads, *chain.reads, *beside})):
            new = list(additions(span, rows := Rows.of([stored])))
            block, left = from_rows(new), chain.left(span, rows, new) if chain.names else Left([], [])
            added = [merge_fields([*added, block.fields])]
            with db.append() as tx:
                layered = _with_only(tx, version, span, left, fields) if left.writings else span
                for each in replaced[span.first]:
                    layered = _without_stale(tx, layered, each, replaced[span.first], rows, new, fields)
                layered = layered.with_layer(blocks.keep(tx, block), with_inherited(writing, earlier[span.first]))
                position = blocks.list_span(tx, source_id, position, layered)
            # Blocks are stored once for each digest, so their ids stand for their content.
            digest.update(msgspec.json.encode([layered.block_id, layered.layers, layered.origin]))
        fields |= added[0]
        check_width(len(fields))
        origin = DatasourceFacts(id_field=None if version.numbered else spans[0].origin.id_field)
        source = blocks.Datasource(
            source_id, filename, digest.hexdigest(), version.rows, fields, version.splits, origin
        )
        with db.append() as tx:
            blocks.finish_upload(tx, source)
        return source


def _replaced(span: blocks.Span, names: Collection[str]) -> list[Writing]:
    """The tasks of which `names` has the output, and not all that was written beside it."""
    tasks = (each for each in span.origin.writings or () if each.reads)
    return [each for each in tasks if each.names[0] in names and not set(each.names) <= set(names)]


def _without_stale(
    tx: Tx,
    span: blocks.Span,
    task: Writing,
    replaced: list[Writing],
    rows: Rows,
    new: list[Mapping[str, Any]],
    fields: dict[str, Field],
) -> blocks.Span:
    """The span with what a task wrote beside its output only where `new` repeats the output."""
    # A latency marks a layer as a task's, so the layer has it even where it is another task's.
    names = tuple(dict.fromkeys([*task.names, LATENCY]))
    kept: list[dict[str, Any]] = [{} for _ in new]
    for name in (name for name in names if name in fields):
        output = next((each.names[0] for each in replaced if name in each.names), None)
        for index, value in enumerate(rows.values(name)):
            if value is not ABSENT and (not output or same(rows.values(output)[index], new[index].get(output, ABSENT))):
                kept[index][name] = value
    block = from_rows(kept)
    fields |= merge_fields([{name: fields[name] for name in names if name in fields}, block.fields])
    return span.with_layer(blocks.keep(tx, block), Writing(names))._replace(origin=span.origin)


def _with_only(tx: Tx, version: DatasetVersion, span: blocks.Span, left: Left, fields: dict[str, Field]) -> blocks.Span:
    """The span with only what is left of its chained outputs. Their `fields` are brought up to date."""
    settled = {each.names[0]: each for each in left.writings}
    writings = tuple(settled.get(each.names[0], each) for each in Writings(tx, version).of(span))
    origin = structs.replace(span.origin, writings=writings)
    for each in left.writings:
        block = from_rows([{name: row[name] for name in each.names if name in row} for row in left.rows])
        fields |= merge_fields([{name: fields[name] for name in each.names if name in fields}, block.fields])
        # A latency marks a layer as a task's. The new output's layer, which goes on top, gives the values.
        span = span.with_layer(blocks.keep(tx, block), Writing((*each.names, LATENCY)))
    return span._replace(origin=origin)
