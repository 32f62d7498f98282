"""The beta distribution, which gives the binomial's and Student's tails. Importing SciPy for it takes 0.25 s."""

import math
from functools import lru_cache
from itertools import count


def _kernel(a: float, b: float, x: float) -> float:
    """The density, times x(1 - x)."""
    return math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x))


def below(a: float, b: float, x: float) -> float:
    """P(X <= x), by the continued fraction of the incomplete beta function, evaluated by Lentz's method."""
    if not 0 < x < 1:
        return float(x >= 1)
    # The fraction converges quickly only on the lower side of the mean.
    flipped = x > (a + 1) / (a + b + 2)
    kernel = _kernel(a, b, x)
    if flipped:
        a, b, x = b, a, 1 - x
    fraction, upper, lower = 1.0, 1.0, 0.0
    for m in count():
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        before = fraction
        for term in (odd, even):
            upper, lower = 1 + term / upper or 1e-300, 1 / (1 + term * lower or 1e-300)
            fraction *= upper * lower
        if not abs(fraction / before - 1) > 1e-14:
            break
    tail = kernel / a / fraction
    return 1 - tail if flipped else tail


@lru_cache(maxsize=4096)
def quantile(a: float, b: float, share: float) -> float:
    """By Newton's method, with a bisection wherever a step would leave what is known to hold the answer."""
    low, high, x = 0.0, 1.0, a / (a + b)
    for _ in range(100):
        excess = below(a, b, x) - share
        low, high = (low, x) if excess > 0 else (x, high)
        step = excess * x * (1 - x) / (_kernel(a, b, x) or 1e-300)
        if abs(step) < 1e-7 * min(x, 1 - x):
            return x - step
        x = x - step if low < x - step < high else (low + high) / 2
    return x


def t_test_p(t: float, df: float) -> float:
    """The two-sided p of Student's t."""
    return below(df / 2, 0.5, df / (df + t * t)) if t else 1.0
