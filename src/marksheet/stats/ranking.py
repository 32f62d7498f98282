"""The best of several runs on the same rows, and those that the rows cannot tell from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.output_configs import Direction
from marksheet.model.standings import Rank
from marksheet.stats import paired
from marksheet.stats.intervals import UNBOUNDED, Bounds
from marksheet.stats.scores import Floats, Mask


@dataclass
class Entrant:
    """A run's score on each case, or NaN. `unknown` marks errors for which no worst score could stand in."""

    score: Floats
    units: Indexes | None = None
    unknown: Mask | None = None

    @cached_property
    def scored(self) -> Mask:
        return ~np.isnan(self.score)

    @cached_property
    def is_whole(self) -> bool:
        return bool(self.scored.all())

    @cached_property
    def mean(self) -> float:
        return float(self.score.mean())


class Place(NamedTuple):
    rank: Rank | None = None
    paired: int | None = None
    difference: float | None = None
    p: float | None = None


def _lead(one: Entrant, other: Entrant) -> float:
    """How much higher one scores on the cases that both have. It is NaN if there are none."""
    if one.is_whole and other.is_whole:
        return one.mean - other.mean
    both = one.scored & other.scored
    return float((one.score[both] - other.score[both]).mean()) if both.any() else np.nan


def _best(entrants: Sequence[Entrant], direction: Direction) -> int | None:
    """The one whose worst result against any other is best. On the same cases, that is the one of the best mean."""
    leads = np.full((len(entrants),) * 2, np.nan)
    for one, other in combinations(range(len(entrants)), 2):
        leads[one, other] = _lead(entrants[one], entrants[other]) * (-1 if direction == "MINIMIZE" else 1)
        leads[other, one] = -leads[one, other]
    return None if np.isnan(leads).all() else int(np.nanargmax(np.fmin.reduce(leads, axis=1)))


def places(entrants: Sequence[Entrant], is_rate: bool, direction: Direction, bounds: Bounds = UNBOUNDED) -> list[Place]:
    """Among equal runs, the chance that any is `behind` is at most 5%.

    The best is picked from the same scores, so any pair could have been the one tested. Holm's method is therefore
    applied to all pairs, with those that leave out the best taken as showing nothing.
    """
    if direction == "NONE" or (first := _best(entrants, direction)) is None:
        return [Place()] * len(entrants)
    best, others = entrants[first], [index for index in range(len(entrants)) if index != first]
    tests = []
    for each in (entrants[index] for index in others):
        both = slice(None) if best.is_whole and each.is_whole else best.scored & each.scored
        units = best.units if each.units is None else each.units
        own = None if units is None else units[both]
        tests.append(paired.difference(best.score[both], each.score[both], is_rate, direction, own, bounds))
    adjusted = paired.holm([1.0 if one.p is None else one.p for one in tests] + [1.0] * comb(len(others), 2))
    found = {first: Place("best")}
    for index, test, p in zip(others, tests, adjusted):
        is_clear = p is not None and p < 0.05
        if is_clear and test.verdict == "better":
            # Runs of different cases can beat one another in a ring.
            return [Place()] * len(entrants)
        may_hide = best.unknown is not None and (best.unknown & entrants[index].scored).any()
        rank: Rank = "behind" if is_clear and test.verdict == "worse" and not may_hide else "tied"
        if test.paired:
            rank = "best" if test.difference == 0 else rank
            found[index] = Place(rank, test.paired, test.difference, None if test.p is None else p)
    return [found.get(index, Place()) for index in range(len(entrants))]
