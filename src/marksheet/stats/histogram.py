"""Counts of scores in bounded space, and the bars that show them.

Scores are counted exactly until there are too many. Then they are rounded down to a power of ten below a hundredth of
their range. A range only grows, so that power divides the width of any later bin, and no score changes its bin.
"""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from marksheet.model.totals import Bar

MOST_VALUES = 1_100
_FEW = 12
_MOST_BINS = 10
# Without it, 0.3 / 0.1 would round down to 2.
_SLACK = 1e-9


def _magnitude(lowest: float, highest: float) -> int:
    """The range's power of ten. Halving first keeps the widest range finite."""
    return math.floor(math.log10(max(highest / 2 - lowest / 2, 1e-300)) + math.log10(2))


def counted(known: dict[float, int], scores: NDArray[np.float64]) -> dict[float, int]:
    """The known counts with some more scores."""
    values, counts = np.unique(scores + 0.0, return_counts=True)
    values = np.concatenate([np.fromiter(known, np.float64, len(known)), values])
    counts = np.concatenate([np.fromiter(known.values(), np.int64, len(known)), counts])
    distinct, slots = np.unique(values, return_inverse=True)
    if len(distinct) > MOST_VALUES:
        step = 10.0 ** (_magnitude(float(distinct[0]), float(distinct[-1])) - 2)
        # The lowest few stay as they are, so that rounded counts can never pass for a few exact values.
        with np.errstate(over="ignore"):
            rounded = np.maximum(np.floor(values / step + _SLACK) * step, distinct[_FEW])
        distinct, slots = np.unique(np.where(values <= distinct[_FEW], values, rounded), return_inverse=True)
    return dict(zip(distinct.tolist(), np.bincount(slots, counts).astype(np.int64).tolist()))


def bars(values: dict[float, int], highest: float | None) -> list[Bar]:
    """A bar for each of a few values, or else for bins with round edges, each of which includes its lower edge."""
    ordered = sorted(values)
    if len(ordered) <= _FEW:
        return [Bar(label, values[value]) for label, value in zip(_spelled(ordered, 4), ordered)]
    unit = 10.0 ** (_magnitude(ordered[0], ordered[-1]) - 1)
    for width in (unit, 2 * unit, 5 * unit, 10 * unit, 20 * unit):
        first, last = (math.floor(value / width + _SLACK) for value in (ordered[0], ordered[-1]))
        if last - first <= _MOST_BINS:
            break
    bins: Counter[int] = Counter()
    for value, count in values.items():
        bins[math.floor(value / width + _SLACK)] += count
    edges = _spelled([number * width for number in range(first, last + 2)], 12)
    labels = [f"{low} to <{high}" for low, high in pairwise(edges)]
    if highest == float(edges[-2]):
        # Perfect scores of 1 are not "1 to <1.1".
        labels[-1] = edges[-2]
    return [Bar(label, bins[number]) for number, label in enumerate(labels, first)]


def _spelled(numbers: list[float], digits: int) -> list[str]:
    """The numbers with at least so many significant digits, and enough to tell them apart."""
    while True:
        texts = [f"{n:.0f}" if n.is_integer() and abs(n) < 1e15 else f"{n:.{digits}g}" for n in numbers]
        if len(set(texts)) == len(texts) or digits >= 17:
            return texts
        digits += 1
