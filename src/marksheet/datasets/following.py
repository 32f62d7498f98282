"""Finding the rows of one version in another by their content, since a row's number says nothing of what it is."""

from collections.abc import Collection, Iterable
from typing import Final

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.datasets.text import as_text

GONE: Final = -1
UNKNOWN: Final = -2


class Contents:
    """The ids of a version's rows, whether each is more than a number, and a hash of each value of some fields."""

    def __init__(self, batches: Iterable[Rows], names: Collection[str]) -> None:
        self.ids: list[str] = []
        self.named: list[bool] = []
        parts: dict[str, list[Indexes]] = {name: [] for name in names}
        for rows in batches:
            self.ids += rows.ids
            for part in rows.parts:
                self.named += [part.origin.id_field is not None] * len(part.numbers)
            for name, own in parts.items():
                values = rows.values(name, None, as_typed=True)
                own.append(np.fromiter(map(hash, values if rows.is_text(name) else map(as_text, values)), np.int64))
        self.columns = {name: np.concatenate(own) for name, own in parts.items()}
        self.whole = np.zeros(len(self.ids), np.int64)
        for column in self.columns.values():
            self.whole = self.whole * np.int64(1_000_003) + column


def _places(old: Indexes, new: Indexes) -> Indexes:
    """Where each old value is among the new. One that stands twice on either side has no known place."""
    distinct, first, counts = np.unique(new, return_index=True, return_counts=True)
    _, codes, repeats = np.unique(old, return_inverse=True, return_counts=True)
    nearest = np.searchsorted(distinct, old).clip(max=len(distinct) - 1)
    alone = (counts[nearest] == 1) & (repeats[codes] == 1)
    return np.where(distinct[nearest] != old, GONE, np.where(alone, first[nearest], UNKNOWN))


def places(old: Contents, new: Contents, texts: Collection[str], complete: bool) -> Indexes:
    """Each old row's position among the new, or GONE, or UNKNOWN.

    A row is found by all of its values, or else by the one field among `texts` that tells the most rows apart in both
    versions, such as a question. `complete` says that no field of the old rows was dropped.
    """
    shared = min(len(old.ids), len(new.ids))
    if complete and old.columns and np.array_equal(old.whole[:shared], new.whole[:shared]):
        return np.concatenate([np.arange(shared), np.full(len(old.ids) - shared, GONE)])
    found = _places(old.whole, new.whole) if complete else np.full(len(old.ids), UNKNOWN)
    each_field = (_places(old.columns[name], new.columns[name]) for name in texts)
    if keys := [each for each in each_field if 2 * (each >= 0).sum() > shared]:
        best = max(keys, key=lambda each: int((each >= 0).sum()))
        # A field such as "row 3" may only be a position, which shows where another field finds the row elsewhere.
        disputed = np.zeros(len(best), np.bool_)
        for other in keys:
            elsewhere = (other >= 0) & (other != best)
            disputed |= (best >= 0) & (elsewhere | np.isin(best, other[elsewhere]))
        return np.where(found >= 0, found, np.where(disputed, UNKNOWN, best))
    # With nothing to tell rows by, one that is not found may only have changed, unless every new row is an old one.
    if complete and np.isin(new.whole, old.whole).all():
        return found
    return np.where(found == GONE, UNKNOWN, found)
