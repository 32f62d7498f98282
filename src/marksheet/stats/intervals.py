"""95% intervals. SciPy has them all, but importing it would take longer than a small run does."""

import math
from functools import lru_cache

from marksheet.model.output_configs import OutputConfig

Z = 1.959963984540054
Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)


def bounds_of(output: OutputConfig) -> Bounds:
    """The lowest and highest score that an evaluator declares. One that it leaves open is infinite."""
    if possible := [choice.score for choice in output.values if choice.score is not None]:
        return min(possible), max(possible)
    return -math.inf if output.lower is None else output.lower, math.inf if output.upper is None else output.upper


def hull(*intervals: tuple[float, float]) -> tuple[float, float]:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def clipped(interval: tuple[float, float], bounds: Bounds) -> tuple[float, float]:
    return max(interval[0], bounds[0]), min(interval[1], bounds[1])


def unseen_share(n: int) -> float:
    """How common a kind of case can be, when a sample of n holds none of it."""
    return wilson(0, n)[1]


def wilson(k: float, n: float) -> tuple[float, float]:
    """The interval of a rate of k in n (Wilson 1927)."""
    centre = (k + Z * Z / 2) / (n + Z * Z)
    margin = Z * math.sqrt(k * (n - k) / n + Z * Z / 4) / (n + Z * Z)
    return (0.0 if k == 0 else centre - margin, 1.0 if k == n else centre + margin)


def t_interval(mean: float, squares: float, n: int) -> tuple[float, float]:
    """The interval of the mean of two or more values, whose squared deviations add up to `squares`."""
    margin = t_quantile(n - 1) * math.sqrt(squares / (n - 1) / n)
    return mean - margin, mean + margin


@lru_cache(maxsize=1024)
def t_quantile(df: int) -> float:
    """The 97.5% point of Student's t, to ten digits."""
    if df >= 200:
        # The Cornish-Fisher expansion in powers of 1/df.
        terms = (
            Z,
            (Z**3 + Z) / 4,
            (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
            (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
            (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
        )
        return sum(term / df**power for power, term in enumerate(terms))
    low, high = Z, 13.0
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if _within(middle, df) < 0.95 else (low, middle)
    return low


def _within(t: float, df: int) -> float:
    """P(|T| < t), which for whole degrees of freedom is a finite series in the cosine of an angle."""
    angle = math.atan(t / math.sqrt(df))
    cosine, odd = math.cos(angle), df % 2
    series, term = 0.0, cosine if odd else 1.0
    for power in range(odd, df - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return (angle + series) * 2 / math.pi if odd else series


def with_unseen(mean: float, bounds: Bounds, cases: int) -> tuple[float, float]:
    """Where the mean would be if cases that the sample happened to miss had the lowest score, or the highest."""
    share = unseen_share(cases)
    return mean - share * (mean - bounds[0]), mean + share * (bounds[1] - mean)
