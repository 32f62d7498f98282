"""Slices and their members."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from marksheet.datasets import arrays
from marksheet.model.benchmarks import Rule, Slice
from marksheet.model.datasets import DatasetVersion
from marksheet.model.errors import NotFound
from marksheet.store import datasets
from marksheet.store.database import Tx, add
from marksheet.store.tables import dataset_versions, runs, slices

# The ids of a slice's members, by the id of the version in which they were chosen.
Chosen = dict[int, pa.Array]


def matching(tx: Tx, *where: Any) -> list[Slice]:
    query = sa.select(*slices.c[Slice.__struct_fields__]).where(*where)
    return [Slice(*row) for row in tx.execute(query.order_by(slices.c.id))]


def get(tx: Tx, slice_id: int) -> Slice:
    if not (found := matching(tx, slices.c.id == slice_id)):
        raise NotFound(f"There is no slice {slice_id}.")
    return found[0]


def of_dataset(tx: Tx, dataset_id: int) -> list[Slice]:
    return matching(tx, slices.c.dataset_id == dataset_id)


def create(tx: Tx, dataset_id: int, name: str, description: str, rule: Rule | None) -> Slice:
    return get(tx, add(tx, slices, dataset_id=dataset_id, name=name, description=description, rule=rule))


def delete(tx: Tx, slice_id: int) -> None:
    tx.execute(slices.delete().where(slices.c.id == slice_id))


def _stored(tx: Tx, slice_id: int) -> pa.Table | None:
    data = tx.scalar(sa.select(slices.c.members).where(slices.c.id == slice_id))
    return None if data is None else arrays.load(data)


def members(tx: Tx, slice_: Slice) -> Chosen:
    if not (table := _stored(tx, slice_.id)):
        return {}
    if "version" not in table.column_names:
        return _dated(tx, slice_, table["id"].to_pylist())
    versions, starts, counts = np.unique(arrays.to_numpy(table["version"]), return_index=True, return_counts=True)
    ids = arrays.whole(table["id"])
    return {int(version): ids.slice(start, count) for version, start, count in zip(versions, starts, counts)}


def _dated(tx: Tx, slice_: Slice, ids: list[str]) -> Chosen:
    """Format 1 kept no versions. An id goes to the one in use when the slice was made, or the next that had its row."""
    versions = datasets.versions(tx, slice_.dataset_id)
    ran = sa.select(runs.c.created_at, runs.c.version_id).where(runs.c.dataset_id == slice_.dataset_id)
    uses = [*((each.created_at, each.id) for each in versions), *map(tuple, tx.execute(ran))]
    in_use = max((use for use in uses if use[0] <= slice_.created_at), default=(None, 0))[1]
    versions = [each for each in versions if each.id >= in_use]
    found = defaultdict[int, list[str]](list)
    for id_ in ids:
        number = int(digits[0]) if (digits := re.search("[0-9]{1,18}$", id_)) else 0
        found[next((v for v in versions if not v.numbered or number < v.rows), versions[0]).id].append(id_)
    return {version: arrays.texts(own) for version, own in found.items()}


def set_members(tx: Tx, slice_id: int, chosen: Mapping[int, Collection[str]]) -> None:
    ids = arrays.texts([id_ for own in chosen.values() for id_ in sorted(own)])
    versions = np.repeat(np.array(list(chosen), np.int64), list(map(len, chosen.values())))
    data = arrays.dump(pa.Table.from_arrays([ids, arrays.from_numpy(versions)], ["id", "version"]))
    tx.execute(slices.update().where(slices.c.id == slice_id), {"members": data})


def pin_versions(tx: Tx) -> set[int]:
    """The versions in which members were chosen. Slices of format 1 get theirs written down, while the runs last."""
    pinned = set[int]()
    for each in matching(tx, slices.c.members.is_not(None)):
        pinned.update(chosen := members(tx, each))
        if (table := _stored(tx, each.id)) and "version" not in table.column_names:
            set_members(tx, each.id, {version: ids.to_pylist() for version, ids in chosen.items()})
    return pinned


def share_ids(tx: Tx, one: DatasetVersion, other: DatasetVersion) -> bool:
    """Whether an id means the same row in both versions.

    Row numbers do only if appends, edits and tasks, which change no row's id, are known to lead from one to the other.
    """
    if one.id == other.id or not (one.numbered or other.numbered):
        return True
    v, steps = dataset_versions, defaultdict[int, set[int]](set)
    tasks = sa.select(runs.c.input_version_id, runs.c.version_id).where(runs.c.input_version_id.is_not(None))
    both_ways = [(given, made) for given, made in tx.execute(tasks.where(runs.c.dataset_id == one.dataset_id))]
    links = sa.select(v.c.id, v.c.parent_id, v.c.edit_of).where(v.c.dataset_id == one.dataset_id)
    for child, parent, edit_of in tx.execute(links):
        steps[parent].add(child)
        both_ways += [(edit_of, child)] if edit_of else []
    for given, made in both_ways:
        steps[given].add(made)
        steps[made].add(given)

    def reached(start: int) -> set[int]:
        found, waiting = {start}, [start]
        while waiting:
            waiting += (new := steps[waiting.pop()] - found)
            found |= new
        return found

    shorter, longer = sorted((one, other), key=lambda each: each.rows)
    edited = datasets.next_number(tx, one.dataset_id) is not None
    return longer.id in reached(shorter.id) or (edited and shorter.id in reached(longer.id))
