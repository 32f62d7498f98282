"""One task may read the output of another. When that output is made again, what was made from the old one goes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.selection import selected
from marksheet.engine.ingest.editing import same
from marksheet.engine.ingest.outdating import Outdating, Writings
from marksheet.model.datasets import LATENCY, DatasetVersion, Selection, Writing
from marksheet.store import blocks
from marksheet.store.database import Database, Tx
from marksheet.store.reading import stored_blocks


class Left(NamedTuple):
    """What each row keeps of the chain's fields. If any lost some, `writings` are the chain's, with those noted."""

    rows: list[dict[str, Any]]
    writings: list[Writing]


class Chain:
    """The fields, `names`, that tasks made from the `replaced` ones, directly or through others."""

    def __init__(
        self, tx: Tx, version: DatasetVersion, spans: Iterable[blocks.Span], replaced: Collection[str]
    ) -> None:
        writings = Writings(tx, version)
        self._replaced = [name for name in replaced if name != LATENCY]
        self._after = {span.first: _after(writings.of(span), replaced) for span in spans}
        found = [each for own in self._after.values() for each in own]
        self.names = tuple(dict.fromkeys(name for each in found for name in each.names if name in version.fields))
        self.reads = {name for each in found for name in (*each.names, *each.reads) if name in version.fields}

    def left(self, span: blocks.Span, rows: Rows, outputs: Sequence[Mapping[str, Any]]) -> Left:
        """`rows` have the fields `reads`. A row whose new output equals its old one keeps all."""
        outdating, kept = Outdating(self._after[span.first]), []
        columns = {name: rows.values(name) for name in self.reads}
        for index, (id_, new) in enumerate(zip(rows.ids, outputs)):
            row = {name: own[index] for name, own in columns.items() if own[index] is not ABSENT}
            values = {name: new.get(name, ABSENT) for name in self._replaced}
            changes = {name: value for name, value in values.items() if not same(row.get(name, ABSENT), value)}
            outdating.settle(id_, row, changes, from_file=False, by_task=True)
            kept.append({name: row[name] for name in self.names if name in row and name not in changes})
        return Left(kept, outdating.writings if outdating.rows else [])


def carried(
    db: Database,
    version: DatasetVersion,
    spans: list[blocks.Span],
    selection: Selection,
    names: tuple[str, ...],
    outputs: dict[int, dict[str, Any]],
) -> tuple[tuple[str, ...], dict[int, dict[str, Any]]]:
    """`names` and `outputs`, by position, with what is left of the chain added. They are to be laid over the rows."""
    with db.read() as tx:
        chain = Chain(tx, version, spans, names)
    if not chain.names:
        return names, outputs
    kept: list[dict[str, Any]] = []
    for span, rows in zip(spans, selected(stored_blocks(db, spans, version.fields, chain.reads), selection)):
        kept += chain.left(span, rows, [outputs.get(len(kept) + index, {}) for index in range(len(rows))]).rows
    return (*chain.names, *names), {position: kept[position] | own for position, own in outputs.items()}


def _after(writings: list[Writing], replaced: Collection[str]) -> list[Writing]:
    waiting = [
        structs.replace(each, names=tuple(name for name in each.names if name not in replaced))
        for each in writings
        if each.names[0] not in replaced
    ]
    changed, found = set(replaced), []
    while due := [each for each in waiting if not changed.isdisjoint(each.sources)]:
        waiting = [each for each in waiting if each not in due]
        changed.update(name for each in due for name in each.names)
        found += due
    return found
