"""Checks that ids are unique, in memory that barely grows with their number, and hashes them to find them again."""

import tempfile
import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows

_BUCKETS = 32
_BUCKET_BYTES_IN_MEMORY = 256 * 1024


def _hashes(ids: list[str]) -> Indexes:
    return np.fromiter(map(hash, ids), np.int64, len(ids))


def _checksums(ids: Iterable[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.uint32)


def id_hashes(rows: Rows) -> bytes:
    """Of one block whose ids are a field, with no prefix. Integers stand for themselves, which spares spelling them."""
    part = rows.parts[0]
    column = part.array(part.origin.id_field or "")
    is_integers = column is not None and column.type == pa.int64()
    return (
        np.sort(arrays.to_numpy(column).astype(np.uint32) if is_integers else _checksums(rows.ids))
        .astype("<u4")
        .tobytes()
    )


def as_integer(id_: str) -> int | None:
    """The integer of 64 bits that is spelled just so, if there is one."""
    if len(id_) <= 20 and id_.removeprefix("-").isdecimal() and str(number := int(id_)) == id_:
        return number if -(2**63) <= number < 2**63 else None
    return None


class Probe:
    """Some ids, in the forms in which blocks are searched for them."""

    def __init__(self, ids: list[str]) -> None:
        self.integers = np.sort(np.array([n for n in map(as_integer, ids) if n is not None], np.int64))
        self._hashes = np.sort(np.concatenate([_checksums(ids), self.integers.astype(np.uint32)]))

    def may_be_in(self, hashes: bytes) -> bool:
        few, many = sorted((self._hashes, np.frombuffer(hashes, "<u4")), key=len)
        return bool((many.take(np.searchsorted(many, few), mode="clip") == few).any())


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
