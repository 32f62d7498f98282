"""Checks that ids are unique, in eight bytes a row."""

from collections.abc import Iterable

import numpy as np

from marksheet.datasets.arrays import Indexes


class IdCheck:
    """Collects the hashes of ids. Only ids whose hashes collide are then compared."""

    def __init__(self) -> None:
        self._hashes: list[Indexes] = []

    def add(self, ids: list[str]) -> None:
        self._hashes.append(np.fromiter(map(hash, ids), np.int64, len(ids)))

    def repeat(self, again: Iterable[list[str]]) -> tuple[str, int, int] | None:
        """The first id that stands twice, with its two row numbers. `again` gives the same ids once more."""
        hashes = np.concatenate(self._hashes)
        self._hashes = []
        hashes.sort()
        suspects = hashes[1:][hashes[1:] == hashes[:-1]]
        seen: dict[str, int] = {}
        first = 0
        for ids in again if len(suspects) else ():
            own = np.fromiter(map(hash, ids), np.int64, len(ids))
            nearest = suspects[np.searchsorted(suspects, own).clip(max=len(suspects) - 1)]
            for index in np.flatnonzero(nearest == own).tolist():
                if seen.setdefault(ids[index], first + index) != first + index:
                    return ids[index], seen[ids[index]], first + index
            first += len(ids)
        return None
