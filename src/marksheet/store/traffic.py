"""Which datasets traffic made, and the inbox of spans that are in no row yet."""

from collections.abc import Collection, Iterator
from itertools import chain, count
from typing import NamedTuple

import sqlalchemy as sa

from marksheet.model import limits
from marksheet.store import datasets
from marksheet.store.database import Tx, clock
from marksheet.store.tables import inbox, traffic

# What a parcel counts for beyond its bytes, so that the backlog also bounds their number.
_OVERHEAD = 4096


class Listed(NamedTuple):
    id: int
    received: float
    size: int
    aside: bool
    contents: bytes


def receivers(tx: Tx) -> dict[str, int]:
    """The id of each dataset of traffic, by the name that its spans are sent under."""
    return {row.sent_as: row.dataset_id for row in tx.execute(traffic.select())}


def is_traffic(tx: Tx, dataset_id: int) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(traffic.c.dataset_id == dataset_id))))


def create(tx: Tx, sent_as: str) -> int:
    """A new dataset for spans of this name. One that has the name already was made another way, and is left alone."""
    stem = sent_as[: limits.NAME_LENGTH - 20]
    names = chain([sent_as, f"{stem}-traffic"], (f"{stem}-traffic-{number}" for number in count(2)))
    made = datasets.create(tx, next(name for name in names if datasets.find(tx, name) is None))
    tx.execute(traffic.insert(), {"dataset_id": made.id, "sent_as": sent_as})
    return made.id


def backlog(tx: Tx) -> int:
    """The bytes that wait to become rows."""
    total = sa.func.sum(inbox.c.size + _OVERHEAD)
    return int(tx.scalar(sa.select(total).where(inbox.c.aside == sa.false())) or 0)


def add(tx: Tx, contents: bytes, data: bytes, aside: bool = False) -> None:
    values = {"size": len(data), "aside": aside, "contents": contents, "data": data}
    tx.execute(inbox.insert().values(received=clock(tx)), values)


def now(tx: Tx) -> float:
    return float(tx.execute(sa.select(clock(tx))).scalar_one())


def is_empty(tx: Tx) -> bool:
    return not tx.scalar(sa.select(sa.exists().select_from(inbox)))


def listed(tx: Tx) -> Iterator[Listed]:
    """Every parcel without its spans, oldest first."""
    return (Listed(*row) for row in tx.execute(sa.select(*inbox.c[Listed._fields]).order_by(inbox.c.id)))


def data(tx: Tx, ids: Collection[int]) -> Iterator[tuple[int, bytes]]:
    query = sa.select(inbox.c.id, inbox.c.data).where(inbox.c.id.in_(ids)).order_by(inbox.c.id)
    return ((row.id, row.data) for row in tx.execute(query.execution_options(yield_per=8)))


def sizes(tx: Tx, ids: Collection[int]) -> dict[int, int]:
    """A parcel only ever shrinks, so one of the same size is unchanged."""
    return {row.id: row.size for row in tx.execute(sa.select(inbox.c.id, inbox.c.size).where(inbox.c.id.in_(ids)))}


def shrink(tx: Tx, parcel_id: int, contents: bytes, data: bytes) -> None:
    tx.execute(inbox.update().where(inbox.c.id == parcel_id), {"size": len(data), "contents": contents, "data": data})


def delete(tx: Tx, ids: Collection[int]) -> None:
    tx.execute(inbox.delete().where(inbox.c.id.in_(ids)))


def bring_back(tx: Tx) -> None:
    """Have all that was put aside tried again."""
    tx.execute(inbox.update().where(inbox.c.aside), {"aside": False})
