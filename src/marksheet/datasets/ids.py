"""Checks that ids are unique, in memory that barely grows with their number."""

import tempfile
from collections.abc import Iterable

import numpy as np

from marksheet.datasets.arrays import Indexes

_BUCKETS = 32
_BUCKET_BYTES_IN_MEMORY = 256 * 1024


def _hashes(ids: list[str]) -> Indexes:
    return np.fromiter(map(hash, ids), np.int64, len(ids))


class IdCheck:
    """Collects the hashes of ids in buckets, which spill to disk. Only ids whose hashes collide are compared."""

    def __init__(self) -> None:
        self._buckets = [tempfile.SpooledTemporaryFile(_BUCKET_BYTES_IN_MEMORY) for _ in range(_BUCKETS)]  # noqa: SIM115

    def add(self, ids: list[str]) -> None:
        hashes = np.sort(_hashes(ids).view(np.uint64))
        starts = np.searchsorted(hashes, np.arange(1, _BUCKETS, dtype=np.uint64) * np.uint64(2**64 // _BUCKETS))
        for bucket, part in zip(self._buckets, np.split(hashes, starts)):
            bucket.write(part.tobytes())

    def _collisions(self) -> Indexes:
        found = []
        for bucket in self._buckets:
            bucket.seek(0)
            hashes = np.sort(np.frombuffer(bucket.read(), np.int64))
            found.append(hashes[1:][hashes[1:] == hashes[:-1]])
        return np.sort(np.concatenate(found))

    def repeat(self, again: Iterable[list[str]]) -> tuple[str, int, int] | None:
        """The first id that stands twice, with its two row numbers. `again` gives the same ids once more."""
        suspects, seen, first = self._collisions(), dict[str, int](), 0
        for ids in again if len(suspects) else ():
            own = _hashes(ids)
            nearest = suspects[np.searchsorted(suspects, own).clip(max=len(suspects) - 1)]
            for index in np.flatnonzero(nearest == own).tolist():
                if seen.setdefault(ids[index], first + index) != first + index:
                    return ids[index], seen[ids[index]], first + index
            first += len(ids)
        return None

    def close(self) -> None:
        for bucket in self._buckets:
            bucket.close()
