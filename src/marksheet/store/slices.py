"""Slices and their members."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from marksheet.datasets import arrays
from marksheet.model.benchmarks import Slice
from marksheet.model.errors import NotFound
from marksheet.store.database import Tx, add
from marksheet.store.tables import slices


def matching(tx: Tx, *where: Any) -> list[Slice]:
    query = sa.select(*slices.c[Slice.__struct_fields__]).where(*where)
    return [Slice(*row) for row in tx.execute(query.order_by(slices.c.id))]


def get(tx: Tx, slice_id: int) -> Slice:
    if not (found := matching(tx, slices.c.id == slice_id)):
        raise NotFound(f"There is no slice {slice_id}.")
    return found[0]


def of_dataset(tx: Tx, dataset_id: int) -> list[Slice]:
    return matching(tx, slices.c.dataset_id == dataset_id)


def create(tx: Tx, **values: Any) -> Slice:
    return get(tx, add(tx, slices, **values))


def delete(tx: Tx, slice_id: int) -> None:
    tx.execute(slices.delete().where(slices.c.id == slice_id))


def members(tx: Tx, slice_id: int) -> pa.Array:
    data = tx.scalar(sa.select(slices.c.members).where(slices.c.id == slice_id))
    return arrays.texts([]) if data is None else arrays.whole(arrays.load(data)["id"])


def set_members(tx: Tx, slice_id: int, ids: Collection[str]) -> None:
    data = arrays.dump(pa.Table.from_arrays([arrays.texts(sorted(ids))], ["id"]))
    tx.execute(slices.update().where(slices.c.id == slice_id), {"members": data})
