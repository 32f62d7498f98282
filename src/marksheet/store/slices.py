"""Slices and their members."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from marksheet.model.benchmarks import Slice
from marksheet.model.errors import NotFound
from marksheet.store.database import Tx, add, insert_new
from marksheet.store.tables import slice_members, slices


def _select(tx: Tx, *where: Any) -> list[Slice]:
    query = sa.select(*slices.c[Slice.__struct_fields__]).where(*where)
    return [Slice(*row) for row in tx.execute(query.order_by(slices.c.id))]


def get(tx: Tx, slice_id: int) -> Slice:
    if not (found := _select(tx, slices.c.id == slice_id)):
        raise NotFound(f"There is no slice {slice_id}.")
    return found[0]


def of_dataset(tx: Tx, dataset_id: int) -> list[Slice]:
    return _select(tx, slices.c.dataset_id == dataset_id)


def create(tx: Tx, **values: Any) -> Slice:
    return get(tx, add(tx, slices, **values))


def delete(tx: Tx, slice_id: int) -> None:
    tx.execute(slices.delete().where(slices.c.id == slice_id))


def add_members(tx: Tx, slice_id: int, ids: Collection[str]) -> None:
    if ids:
        tx.execute(insert_new(tx, slice_members), [{"slice_id": slice_id, "datapoint_id": id_} for id_ in ids])


def remove_members(tx: Tx, slice_id: int, ids: Collection[str]) -> None:
    if ids:
        member = (slice_members.c.slice_id == slice_id) & (slice_members.c.datapoint_id == sa.bindparam("id"))
        tx.execute(slice_members.delete().where(member), [{"id": id_} for id_ in ids])


def members(tx: Tx, slice_id: int) -> list[str]:
    return sorted(tx.scalars(sa.select(slice_members.c.datapoint_id).where(slice_members.c.slice_id == slice_id)))
