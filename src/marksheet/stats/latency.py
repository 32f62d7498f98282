"""Percentiles of latency, from counts whose size does not grow with the rows."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from marksheet.model.totals import Latency


def counted(known: dict[float, int], seconds: NDArray[np.float64]) -> dict[float, int]:
    """The known counts with more calls, each to three significant digits: at most 900 values for a power of ten."""
    return dict(Counter(known) + Counter(float(f"{each:.3g}") for each in seconds.tolist()))


def of(counts: dict[float, int]) -> Latency | None:
    return Latency(percentile(counts, 0.5), percentile(counts, 0.95)) if counts else None


def percentile(counts: dict[float, int], share: float) -> float:
    """Interpolated between the two nearest calls, as NumPy and spreadsheets do (Hyndman and Fan's type 7)."""
    values = sorted(counts)
    reached = np.cumsum([counts[value] for value in values])
    rank = share * (int(reached[-1]) - 1)
    low, high = (values[int(np.searchsorted(reached, each, "right"))] for each in (np.floor(rank), np.ceil(rank)))
    return round(low + (high - low) * (rank % 1), 6)
