from itertools import product

import pytest
from scipy import special

from marksheet.stats import beta

COUNTS = [1, 2, 7, 100, 5_000, 1_000_000]


def test_tails_and_quantiles_agree_with_scipy():
    for a, b in product([0.5, *COUNTS], repeat=2):
        for x in (0, 1e-9, 0.01, 0.5, a / (a + b), 0.999, 1):
            assert beta.below(a, b, x) == pytest.approx(special.betainc(a, b, x), rel=1e-7, abs=1e-300), (a, b, x)
    for a, b, share in product(COUNTS, COUNTS, (0.025, 0.975)):
        assert beta.quantile(a, b, share) == pytest.approx(special.betaincinv(a, b, share), rel=1e-7), (a, b)
