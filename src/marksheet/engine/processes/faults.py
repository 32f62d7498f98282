"""Finds the rows at fault when a frame function's call on the whole selection raises, hangs or crashes.

The function may look at other rows, so failing alone proves nothing: the row may only lack company. A row is at fault
if the call succeeds without it, and fails in the same way with that row added as on that row alone.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from marksheet.datasets.arrays import Indexes
from marksheet.model.remedies import remedy

# Each round of narrowing down a hang costs a whole time limit, so the rounds are few and wide.
GROUPS = 128
_HOPELESS_ROWS, _HOPELESS_SECONDS = 100, 5.0
_GROWTH, _MOST_ROWS, _MOST_SUSPECTS = 8, 4096, 10_000
# How many times longer than its parts a call may take, and how many such calls are always worth making.
_SLACK, _CHECKS = 4, 20

_REMEDY = f"If each score depends on its own row alone, {remedy('scope_rows')}."
_NOT_ROWS = f"The function was given all the rows in one call, and no particular rows are at fault. {_REMEDY}"
_EVERYWHERE = "It failed on every row that was tried, so it was stopped."
_TOO_MANY = f"The function was given all the rows in one call, and too many fail to check each one. {_REMEDY}"


class Attempt(NamedTuple):
    """One call. It has either `results` or a `failure`."""

    results: pa.Table | None
    failure: str
    timed_out: bool
    seconds: float
    log: str


class Unpinned(Exception):
    """Says why the failure is not that of particular rows."""


def looks_hopeless(passed: int, failed: int, seconds: float) -> bool:
    return not passed and (failed >= _HOPELESS_ROWS or (failed >= 2 and seconds >= _HOPELESS_SECONDS))


@dataclass
class Search:
    """`call` takes rows and a time limit. `reset` gives the next call a process that has seen no rows.

    `timeout` is the limit of a call on a few rows, and `limit` that of the call on `every` row, which gave `first`.
    If it `stretches`, that limit grows to suit the time that batches take.
    """

    call: Callable[[Indexes, float], Attempt]
    reset: Callable[[], None]
    timeout: float
    limit: float
    stretches: bool
    every: Indexes
    first: Attempt

    def run(self) -> tuple[Attempt, dict[int, str]]:
        """The call on the remaining rows, and the error of each row at fault."""
        suspects, seconds = self._scan()
        needed = _SLACK * seconds if self.stretches else 0
        if not suspects and not (self.first.timed_out and needed > self.limit):
            raise Unpinned(_NOT_ROWS)
        self.limit = max(self.limit, needed)
        # Rows that only lacked company go back, which changes the company of the others.
        for _ in range(2):
            rest = np.setdiff1d(self.every, list(suspects))
            if not len(rest):
                raise Unpinned(_EVERYWHERE)
            if (last := self._afresh(rest, self.limit)).failure:
                break
            if (guilty := self._confirmed(suspects, rest, last.seconds)) == suspects:
                if len(guilty) > 1 and self._needs_company(rest):
                    break
                return last, guilty
            suspects = guilty
        raise Unpinned(_NOT_ROWS)

    def _afresh(self, rows: Indexes, seconds: float) -> Attempt:
        self.reset()
        return self.call(rows, seconds)

    def _scan(self) -> tuple[dict[int, str], float]:
        """The rows that fail alone, and the time that the others took. Batches grow while they stay quick."""
        self.reset()
        suspects: dict[int, str] = {}
        waiting: list[Indexes] = []
        start, size, worked, wasted, works = 0, 1, 0.0, 0.0, False
        while waiting or start < len(self.every):
            group = waiting.pop() if waiting else self.every[start : start + size]
            start = max(start, int(group[-1]) + 1)
            attempt = self.call(group, self.timeout)
            if not attempt.failure:
                works, worked = True, worked + attempt.seconds
                quick = int(len(group) * self.timeout / _SLACK / max(attempt.seconds, 1e-6))
                size = max(1, min(len(group) * _GROWTH, quick, _MOST_ROWS))
            elif len(group) > 1:
                waiting += np.array_split(group, min(len(group), GROUPS if attempt.timed_out else 2))[::-1]
            else:
                suspects[int(group[0])], wasted = attempt.failure, wasted + attempt.seconds
                # Two rows may do where one does not, but each wider call that hangs costs another time limit.
                size = size if attempt.timed_out else max(size, _GROWTH)
            if len(suspects) > _MOST_SUSPECTS:
                raise Unpinned(_TOO_MANY)
            if looks_hopeless(works, len(suspects), wasted) and not (works := self._works_later(start, attempt)):
                raise Unpinned(_EVERYWHERE)
        return suspects, worked

    def _works_later(self, start: int, failed: Attempt) -> bool:
        """Bad rows may merely come first."""
        later = self.every[start:]
        step = max(1, len(later) // (3 if failed.seconds > 0.1 else _HOPELESS_ROWS))
        return any(not self.call(row, self.timeout).failure for row in later[::-step, None])

    def _confirmed(self, suspects: dict[int, str], rest: Indexes, seconds: float) -> dict[int, str]:
        """The suspects that also fail among the rest, whose call takes `seconds`."""
        if len(suspects) > _CHECKS and len(suspects) * seconds > _SLACK * self.timeout:
            raise Unpinned(_TOO_MANY)
        guilty = {}
        for row, alone in suspects.items():
            among = self.first
            if len(suspects) > 1 or _kind(among.failure) != _kind(alone):
                among = self._afresh(np.insert(rest, np.searchsorted(rest, row), row), _SLACK * seconds + self.timeout)
            if among.failure:
                if _kind(among.failure) != _kind(alone):
                    raise Unpinned(_NOT_ROWS)
                guilty[row] = alone
        return guilty

    def _needs_company(self, rest: Indexes) -> bool:
        """Rows that need each other, such as the two of a pair, would each seem at fault without the other."""
        halves = np.array_split(np.random.default_rng(0).permutation(rest), min(2, len(rest)))
        return any(self._afresh(np.sort(half), self.limit).failure for half in halves)


def _kind(failure: str) -> str:
    """An error without the positions, sizes and addresses that differ between calls."""
    return re.sub(r"0x[0-9a-f]+|\d[\d,.]*", "", failure)
