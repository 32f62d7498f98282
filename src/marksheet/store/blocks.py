"""Blocks, and the datasources that list them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec import UNSET, structs

from marksheet.datasets.blocks import Block
from marksheet.datasets.layers import Layer
from marksheet.datasets.rows import StoredBlock
from marksheet.datasets.selection import count_between, includes, limit
from marksheet.model.datasets import DatasourceFacts, Field, Selection, Trial, Writing
from marksheet.model.errors import NotFound, StoreError
from marksheet.store.columns import now
from marksheet.store.database import Database, Tx, add, insert_new, rows_among
from marksheet.store.tables import blocks, dataset_versions, datasource_blocks, datasources

_UPLOAD_LIFE = timedelta(days=1)


class Datasource(NamedTuple):
    id: int
    filename: str
    digest: str
    rows: int
    fields: dict[str, Field]
    splits: dict[str, int]
    origin: DatasourceFacts


class Span(NamedTuple):
    """What one block gives to a selection: `size` of its `rows`, at the positions from `start`.

    Each of its `layers` is the id of a block, and the names of the fields that it gives to these rows.
    """

    block_id: int
    origin: DatasourceFacts
    first: int
    rows: int
    start: int
    size: int
    splits: dict[str, int]
    layers: tuple[tuple[int, tuple[str, ...]], ...] = ()

    @property
    def is_repeat(self) -> bool:
        """Whether its rows are later trials of others."""
        return bool(self.origin.trial and self.origin.trial.number > 1)

    @property
    def block_ids(self) -> list[int]:
        return [self.block_id, *(block_id for block_id, _ in self.layers)]

    def reading(self, names: Collection[str] | None) -> "Span":
        """Without the layers that give none of these fields. None stands for all."""
        if names is None:
            return self
        return self._replace(layers=tuple(each for each in self.layers if any(name in names for name in each[1])))

    def moved(self, first: int) -> "Span":
        """At another place in a version, where its rows have the same ids."""
        origin = self.origin
        if origin.id_field is None and first != self.first:
            left = origin.survivors and structs.replace(origin.survivors, first=first)
            origin = structs.replace(origin, shift=(origin.shift or 0) + self.first - first or UNSET, survivors=left)
        return self._replace(origin=origin, first=first, start=first)

    def with_layer(self, block_id: int, writing: Writing) -> "Span":
        """Layers that the new one covers wholly are dropped, so a task that is run many times leaves one."""
        names = writing.names
        covered, layers = set(names), [(block_id, names)]
        for layer in reversed(self.layers):
            if not covered.issuperset(layer[1]):
                layers.insert(0, layer)
            covered.update(layer[1])
        # What stays beside a replaced output, such as its latency, answers no question.
        earlier = [
            Writing(left) if each.names[0] in names else structs.replace(each, names=left)
            for each in self.origin.writings or ()
            if (left := tuple(name for name in each.names if name not in names))
        ]
        origin = structs.replace(
            self.origin,
            typed_cells=tuple(name for name in self.origin.typed_cells if name not in names),
            produced=tuple(dict.fromkeys([*self.origin.produced, *names])),
            writings=(*earlier, writing),
        )
        return self._replace(origin=origin, layers=tuple(layers))


def begin_upload(tx: Tx, filename: str) -> int:
    return add(tx, datasources, filename=filename)


def keep(tx: Tx, block: Block) -> int:
    """Store a block unless it is there already. The same transaction must list it."""
    find = sa.select(blocks.c.id).where(blocks.c.digest == block.digest)
    if (block_id := tx.scalar(find)) is None:
        tx.execute(insert_new(tx, blocks), {"digest": block.digest, "narrow": block.narrow, "wide": block.wide})
        block_id = tx.scalar(find)
    assert block_id is not None
    return int(block_id)


def add_block(tx: Tx, datasource_id: int, position: int, block: Block, splits: dict[str, int]) -> int:
    block_id = keep(tx, block)
    entry = {"datasource_id": datasource_id, "position": position, "block_id": block_id, "splits": splits}
    tx.execute(datasource_blocks.insert(), entry)
    return block_id


def list_span(tx: Tx, datasource_id: int, position: int, span: Span) -> int:
    """List a stored block and its layers. Returns the next free position."""
    return list_spans(tx, datasource_id, position, [span])


def list_spans(tx: Tx, datasource_id: int, position: int, listed: Sequence[Span]) -> int:
    entries: list[dict[str, Any]] = []
    for span in listed:
        entries.append({"block_id": span.block_id, "splits": span.splits, "origin": span.origin, "layer": None})
        entries += ({"block_id": id_, "splits": {}, "origin": None, "layer": names} for id_, names in span.layers)
    placed = [{**entry, "datasource_id": datasource_id, "position": n} for n, entry in enumerate(entries, position)]
    if placed:
        tx.execute(datasource_blocks.insert(), placed)
    return position + len(entries)


def exchange(tx: Tx, upload_id: int, old_id: int, new_id: int) -> None:
    """Inside a `write` transaction, put another block of as many rows in the place of an upload's."""
    listed = datasource_blocks.c.block_id == old_id
    tx.execute(
        datasource_blocks.update().where(listed, datasource_blocks.c.datasource_id == upload_id).values(block_id=new_id)
    )
    tx.execute(blocks.delete().where(blocks.c.id == old_id, ~sa.exists().where(listed)))


def sizes(tx: Tx, block_ids: Sequence[int]) -> dict[int, int]:
    size = sa.func.length(blocks.c.narrow) + sa.func.length(blocks.c.wide)
    query = sa.select(blocks.c.id, size.label("size"))
    return {row.id: row.size for row in rows_among(tx, query, blocks.c.id, block_ids)}


def finish_upload(tx: Tx, source: Datasource) -> None:
    tx.execute(datasources.update().where(datasources.c.id == source.id), source._asdict())


def datasource(tx: Tx, datasource_id: int) -> Datasource:
    query = sa.select(*datasources.c[Datasource._fields]).where(datasources.c.id == datasource_id)
    row = tx.execute(query.where(datasources.c.digest.is_not(None))).first()
    if row is None:
        raise NotFound(f"There is no upload {datasource_id}. Upload the file again.")
    return Datasource(*row)


def release(tx: Tx, datasource_ids: Sequence[int]) -> None:
    """Delete those datasources that no version uses, uploads that were abandoned, and the blocks left over."""
    unused = sa.and_(
        *(~sa.exists().where(key == datasources.c.id) for key in dataset_versions.c["datasource_id", "merged_id"])
    )
    wanted = datasources.c.id.in_(datasource_ids) | (datasources.c.created_at < now() - _UPLOAD_LIFE)
    if tx.execute(datasources.delete().where(wanted, unused)).rowcount:
        tx.execute(blocks.delete().where(~sa.exists().where(datasource_blocks.c.block_id == blocks.c.id)))


def _replaced_in(dataset_id: int) -> str:
    """No file has such a name."""
    return f"\0replaced in dataset {dataset_id}"


def keep_awhile(tx: Tx, dataset_id: int, block_ids: Collection[int], life: timedelta) -> None:
    """List blocks that a dataset no longer has, as an upload that counts as abandoned once `life` has passed."""
    source_id = add(tx, datasources, filename=_replaced_in(dataset_id), created_at=now() - _UPLOAD_LIFE + life)
    entries = [{"position": position, "block_id": id_} for position, id_ in enumerate(block_ids)]
    tx.execute(datasource_blocks.insert().values(datasource_id=source_id, splits={}), entries)


def kept_awhile(tx: Tx, dataset_id: int) -> list[int]:
    return list(tx.scalars(sa.select(datasources.c.id).where(datasources.c.filename == _replaced_in(dataset_id))))


@contextmanager
def discarding(db: Database, upload_id: int | None) -> Iterator[None]:
    """Work that fails takes its upload with it."""
    try:
        yield
    except BaseException:
        if upload_id is not None:
            with suppress(StoreError), db.write() as tx:
                release(tx, [upload_id])
        raise


@contextmanager
def used_once(db: Database, upload_id: int | None) -> Iterator[None]:
    """The upload is released afterwards, however the work ends."""
    try:
        yield
    finally:
        if upload_id is not None:
            with db.write() as tx:
                release(tx, [upload_id])


def spans(tx: Tx, version_id: int, selection: Selection) -> list[Span]:
    """The blocks of a version that hold selected rows, in order."""
    return _spans(tx, _of_version(), version_id, selection)


@cache
def _of_version() -> Any:
    v = dataset_versions
    parent = sa.case((v.c.merged_id.is_(None), v.c.parent_id)).label("parent_id")
    step = sa.select(parent, sa.func.coalesce(v.c.merged_id, v.c.datasource_id).label("datasource_id"), v.c.number)
    line = step.where(v.c.id == sa.bindparam("id")).cte(recursive=True)
    line = line.union_all(step.join(line, v.c.id == line.c.parent_id))
    entries = _entries().join(line, line.c.datasource_id == datasources.c.id)
    return entries.order_by(line.c.number, datasource_blocks.c.position)


def upload_spans(tx: Tx, datasource_id: int, selection: Selection = Selection()) -> list[Span]:
    entries = _entries().where(datasources.c.id == sa.bindparam("id")).order_by(datasource_blocks.c.position)
    return _spans(tx, entries, datasource_id, selection)


def _entries() -> Any:
    columns = (
        datasource_blocks.c.block_id,
        sa.func.coalesce(datasource_blocks.c.origin, datasources.c.origin),
        datasource_blocks.c.splits,
        datasource_blocks.c.layer,
    )
    return sa.select(*columns).join_from(datasource_blocks, datasources)


def _spans(tx: Tx, entries: Any, id_: int, selection: Selection) -> list[Span]:
    found: list[Span] = []
    first = 0
    for block_id, origin, splits, layer in tx.execute(entries, {"id": id_}):
        if layer is not None:
            found[-1] = found[-1]._replace(layers=(*found[-1].layers, (block_id, layer)))
            continue
        rows = sum(splits.values())
        found.append(Span(block_id, origin, first, rows, first, rows, splits))
        first += rows
    return narrowed(found, selection)


def narrowed(whole: Sequence[Span], selection: Selection) -> list[Span]:
    """Of all the spans of a version, what a selection takes."""
    found, start, most = [], 0, limit(selection)
    for span in whole:
        if selection.numbers is not None:
            size = count_between(selection.numbers, span.first, span.first + span.rows)
        else:
            size = sum(count for split, count in span.splits.items() if includes(selection, split))
        if size := size if most is None else min(size, most - start):
            found.append(span._replace(start=start, size=size))
        start += size
    return found


def repeated(spans: Sequence[Span], rows: int, trials: int) -> list[Span]:
    """Spans of a version of so many `rows`, once for each trial. The blocks are shared, so trials take no room."""
    size = sum(span.size for span in spans)
    return [
        span._replace(
            origin=structs.replace(span.origin, trial=Trial(before + 1, rows)),
            first=before * rows + span.first,
            start=before * size + span.start,
        )
        for before in range(trials)
        for span in spans
    ]


_NARROW = sa.select(blocks.c.narrow, sa.null()).where(blocks.c.id == sa.bindparam("id"))
_BOTH = sa.select(blocks.c.narrow, blocks.c.wide).where(blocks.c.id == sa.bindparam("id"))


def load(tx: Tx, span: Span, wide: bool) -> StoredBlock:
    layers = tuple(Layer(names, *parts(tx, block_id, wide)) for block_id, names in span.layers)
    return StoredBlock(*parts(tx, span.block_id, wide), span.origin, span.first, layers)


def parts(tx: Tx, block_id: int, wide: bool) -> tuple[bytes, bytes | None]:
    row = tx.execute(_BOTH if wide else _NARROW, {"id": block_id}).first()
    if row is None:
        raise NotFound("The dataset was deleted while it was being read.")
    return row[0], row[1]
