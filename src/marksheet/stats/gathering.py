"""Finds the groups of rows in which failures gather, and tests them on rows that had no part in finding them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from marksheet.datasets.arrays import Indexes
from marksheet.stats.exact import fisher
from marksheet.stats.scores import Floats, Mask

# The chance that noise gives any group at all.
ALPHA = 0.04
MOST_GROUPS = 8
_FEWEST_UNITS = 3
_SEEDS = 60
# In standard errors: what makes a group worth testing, and what it must add to another to be worth telling apart.
_PROMISING, _ADDS = 2.0, 3.0
_NEAR_COPY = 0.7


class Trait(NamedTuple):
    """The rows that meet one condition. `about` names the quantities that it bounds, or else the condition itself."""

    mask: Mask
    about: frozenset[object]


def _excess(failed: Any, size: Any, all_failed: Any, total: Any) -> tuple[Any, Any]:
    """A group's failures beyond its share, and the variance of that under chance."""
    rate = all_failed / np.maximum(total, 1e-9)
    return failed - size * rate, size * (1 - size / np.maximum(total, 1e-9)) * rate * (1 - rate)


def _z(failed: Any, size: Any, all_failed: Any, total: Any) -> Any:
    excess, variance = _excess(failed, size, all_failed, total)
    return excess / np.sqrt(np.maximum(variance, 1e-9))


def _weights(failed: Mask, units: Indexes) -> Floats:
    """What each row is worth beside an independent one: one over its unit's design effect (Rao and Scott 1992).

    The correlation within units is taken at an upper bound, since a few units say little about it.
    """
    sizes, rate = np.bincount(units), failed.mean()
    if sizes.max() == 1 or rate in (0, 1):
        return np.ones(len(units))
    spread = ((np.bincount(units, failed) - sizes * rate) ** 2).sum() / (rate * (1 - rate))
    # The 10% point of chi-squared over its degrees of freedom, by Wilson and Hilferty.
    ninth = 2 / (9 * max(sizes.sum() ** 2 / (sizes**2).sum() - 1, 1))
    spread /= (1 - ninth - 1.28 * math.sqrt(ninth)) ** 3
    correlation = min(max((spread - len(units)) / (sizes * (sizes - 1)).sum(), 0), 1)
    weights: Floats = (1 / (1 + (sizes - 1) * correlation))[units]
    return weights


class Evidence:
    """Which rows failed, and the unit of sampling of each, or None if that is the row."""

    def __init__(self, failed: Mask, units: Indexes | None) -> None:
        self.failed = failed
        self.units = None if units is None else np.unique(units, return_inverse=True)[1]
        self._weights = None if self.units is None else _weights(failed, self.units)

    def of(self, indexes: Indexes) -> "Evidence":
        return Evidence(self.failed[indexes], None if self.units is None else self.units[indexes])

    def count(self, mask: Mask) -> int:
        """The units that have a row in a group."""
        return int(np.count_nonzero(mask if self.units is None else np.bincount(self.units[mask])))

    def halves(self) -> tuple[Indexes, Indexes]:
        """The rows in two parts that share no unit and have as many failures. The same rows give the same parts."""
        units = np.arange(len(self.failed)) if self.units is None else self.units
        rates = np.bincount(units, self.failed) / np.bincount(units)
        order = np.random.default_rng(0).permutation(len(rates))
        order = order[np.argsort((rates[order] * 255).astype(np.uint8), kind="stable")]
        first = np.zeros(len(rates), np.bool_)
        first[order[::2]] = True
        return np.flatnonzero(first[units]), np.flatnonzero(~first[units])

    def _worth(self, mask: Mask) -> float:
        return float(np.count_nonzero(mask) if self._weights is None else self._weights[mask].sum())

    def _table(self, mask: Mask, among: Mask) -> tuple[float, float, float, float]:
        inside = mask & among
        worth = self._worth
        return worth(inside & self.failed), worth(inside), worth(among & self.failed), worth(among)

    def z(self, mask: Mask, given: Mask | None = None) -> float:
        """How far a group's failures exceed its share, within `given` and outside it (Cochran 1954)."""
        strata = [np.ones_like(mask)] if given is None else [given, ~given]
        excess, variance = np.sum([_excess(*self._table(mask, each)) for each in strata], axis=0)
        return float(excess / math.sqrt(max(variance, 1e-9)))

    def p(self, mask: Mask, among: Mask) -> float:
        failed, size, all_failed, total = self._table(mask, among)
        cells = failed, size - failed, all_failed - failed, total - size - all_failed + failed
        return fisher(*map(round, cells))

    def confirms(self, parts: Sequence[Mask], rank: int, searches: int) -> bool:
        """Whether the rows that meet all `parts` fail more than the rest, and than those that meet only one.

        A search's share of ALPHA is divided among its groups by `rank`, from 1. The shares add up to less than one.
        """
        mask = np.logical_and.reduce(parts)
        if self.p(mask, np.ones_like(mask)) > ALPHA / searches / (rank * (rank + 1)):
            return False
        return len(parts) == 1 or all(self.p(mask, each) <= 0.05 for each in parts)

    def distinct(self, groups: Sequence[Trait], least: float = _ADDS) -> Iterator[int]:
        """Of groups, strongest first, those that are neither near-copies of earlier ones nor explained by them."""
        kept: list[Trait] = []
        for index, group in enumerate(groups):
            if any(_is_near_copy(group, other) for other in kept) or self.count(group.mask) < _FEWEST_UNITS:
                continue
            given = [each.mask for each in kept]
            given += [np.logical_or.reduce(given)] if len(given) > 1 else []
            if all(self.z(group.mask, each) >= least for each in given):
                kept.append(group)
                yield index
            if len(kept) == MOST_GROUPS:
                return

    def search(self, traits: Sequence[Trait]) -> list[tuple[int, ...]]:
        """The traits, and pairs of them, that most deserve a test, strongest first."""
        if not traits:
            return []
        bits, failing = np.array([_packed(each.mask) for each in traits]), _packed(self.failed)
        total, all_failed = len(self.failed), int(self.failed.sum())
        scale = math.sqrt(self._worth(np.ones(total, np.bool_)) / total)
        sizes, failed = _ones(bits), _ones(bits & failing)
        alone = _z(failed, sizes, all_failed, total) * scale
        order = np.argsort(-alone, kind="stable").tolist()
        found: dict[tuple[int, ...], float] = {(one,): alone[one] for one in order[:300] if alone[one] >= _PROMISING}
        for one in _varied(order, traits):
            both = bits & bits[one]
            size, own = _ones(both), _ones(both & failing)
            adds = np.minimum(_z(own, size, failed[one], sizes[one]), _z(own, size, failed, sizes)) * scale
            # Two traits that each matter without the other are two groups.
            apart = np.minimum(
                _z(failed - own, sizes - size, all_failed - failed[one], total - sizes[one]),
                _z(failed[one] - own, sizes[one] - size, all_failed - failed, total - sizes),
            )
            adds[apart * scale >= _PROMISING] = 0
            # The best of many pairs looks better than it is, so a pair must beat a single trait by a margin.
            strength = np.where(adds >= _ADDS, _z(own, size, all_failed, total) * scale - 1, 0)
            for other in np.argsort(-strength, kind="stable")[:3].tolist():
                if strength[other] >= _PROMISING:
                    found[min(one, other), max(one, other)] = strength[other]
        ranked = sorted(found, key=lambda key: -found[key])
        groups = [joined([traits[each] for each in key]) for key in ranked]
        chosen = [ranked[index] for index in self.distinct(groups, _PROMISING + 0.5)]
        # If a pair does not hold, its stronger half may.
        halves = [(max(key, key=lambda each: alone[each]),) for key in chosen[:2] if len(key) == 2]
        return list(dict.fromkeys([*chosen[:1], *halves[:1], *chosen[1:], *halves[1:]]))


def joined(parts: Sequence[Trait]) -> Trait:
    about = frozenset(name for each in parts for name in each.about)
    return Trait(np.logical_and.reduce([each.mask for each in parts]), about)


def _is_near_copy(one: Trait, other: Trait) -> bool:
    shared = np.count_nonzero(one.mask & other.mask)
    if one.about & other.about and 2 * shared > min(np.count_nonzero(one.mask), np.count_nonzero(other.mask)):
        return True
    return bool(shared >= _NEAR_COPY * np.count_nonzero(one.mask | other.mask))


def _varied(order: list[int], traits: Sequence[Trait]) -> list[int]:
    """The first traits, with at most three ranges of any one quantity."""
    families: dict[object, list[int]] = {}
    for index in order:
        if len(families) < _SEEDS:
            families.setdefault(traits[index].about, []).append(index)
    return [index for own in families.values() for index in own[:3]]


def _packed(mask: Mask) -> NDArray[np.uint64]:
    return np.frombuffer(np.packbits(mask).tobytes() + bytes(-((len(mask) + 7) // 8) % 8), np.uint64)


def _ones(bits: NDArray[np.uint64]) -> Floats:
    counts: Floats = np.bitwise_count(bits).sum(axis=1, dtype=np.int64).astype(np.float64)
    return counts
