"""pass@k, pass^k and flaky cases.

Of a case's n scored trials, c passed. The chance that k drawn without replacement all pass is C(c, k) / C(n, k), which
estimates pass^k without bias (Yao et al., tau-bench). pass@k is one less that chance for failures (Chen et al., Codex).
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from marksheet.datasets.arrays import Indexes
from marksheet.model.trials import MOST_K, FlakyCase, Passes, Reliability
from marksheet.stats.wording import figure

# Gives the names of the cases with these numbers.
Naming = Callable[[Indexes], list[str]]


def counted(
    trials: NDArray[Any], scored: NDArray[Any], ones: NDArray[Any], naming: Naming, listed: int | None
) -> Passes:
    """From three counts for each case. The first `listed` flaky cases are named, or with None all."""
    counts = np.array([trials, scored, ones], np.int64)
    if (base := int(counts.max(initial=0)) + 1) ** 3 < 2**63:
        # Sorting numbers is many times faster than sorting rows.
        codes, cases = np.unique(np.ravel_multi_index(tuple(counts), (base,) * 3), return_counts=True)
        kinds = np.array(np.unravel_index(codes, (base,) * 3))
    else:
        kinds, cases = np.unique(counts, axis=1, return_counts=True)
    mixed = np.flatnonzero((ones > 0) & (ones < scored))[:listed]
    flaky = list(map(FlakyCase, naming(mixed), counts[2, mixed].tolist(), counts[1, mixed].tolist()))
    return Passes([kind for kind in zip(*kinds.tolist(), cases.tolist()) if kind[0]], flaky)


def of_scores(scores: NDArray[np.float64], units: Indexes, naming: Naming, listed: int | None) -> Passes:
    """`scores` are 0, 1 or NaN, and `units` gives the case of each."""
    if units.max() > 8 * len(units):
        # A small group of a large run should not pay for all of the run's cases.
        present, units = np.unique(units, return_inverse=True)
    else:
        present = np.arange(units.max() + 1)
    trials, scored, ones = (np.bincount(units, each) for each in (None, ~np.isnan(scores), scores == 1))
    return counted(trials, scored, ones, lambda found: naming(present[found]), listed)


def of(passes: Passes | None, lower_is_better: bool, has_errors: bool) -> Reliability:
    if passes is None or not any(scored for _, scored, _, _ in passes.kinds):
        return Reliability()
    trials, scored, ones, cases = np.array(passes.kinds).T
    passed, flaky, most = ones, passes.flaky, min(int(scored.max()), MOST_K)
    if lower_is_better:
        passed, flaky = scored - ones, [structs.replace(each, passed=each.trials - each.passed) for each in flaky]
    low, high = (_all_of(each, trials, cases, most)[-1] for each in (passed, passed + trials - scored))
    return Reliability(
        pass_any=[_tidy(1 - each) for each in _all_of(scored - passed, scored, cases, most)],
        pass_all=list(map(_tidy, _all_of(passed, scored, cases, most))),
        pass_cases=(cases @ (scored[:, None] > np.arange(most))).tolist(),
        pass_all_possible=(_tidy(low), _tidy(high)) if has_errors else None,
        flaky_count=int(cases[(passed > 0) & (passed < scored)].sum()),
        flaky=flaky,
    )


def shown(found: Reliability) -> list[tuple[int, float, float, int]]:
    """k, pass@k, pass^k and the cases, for a table. Past 10 it has only round values of k, and the last."""
    rows = list(zip(range(1, MOST_K + 1), found.pass_any or (), found.pass_all or (), found.pass_cases or ()))
    wanted = {*range(1, 11), 16, 20, 32, 50, 64, 100, 128, 256, 512, len(rows)}
    return [row for row in rows if row[0] in wanted] if len(rows) > 1 else []


def notes(found: Reliability, lower_is_better: bool) -> Iterator[str]:
    cases = found.pass_cases or []
    if lower_is_better:
        yield "Lower is better, so a trial passes if it scores 0."
    if len(set(cases)) > 1:
        yield "Each k is over the cases that have at least k scored trials."
    if possible := found.pass_all_possible:
        low, high = (figure(each, True) for each in possible)
        yield f"Counting the trials without a score, pass^{len(cases)} is {low} as failures, or {high} as passes."


def _all_of(some: Indexes, among: Indexes, cases: Indexes, most: int) -> list[float]:
    """For each k, the chance that k trials are all of `some`, as a mean over the cases that have k to draw from."""
    drawn = np.arange(most)
    left = among[:, None] - drawn
    chances = np.cumprod(np.maximum(some[:, None] - drawn, 0) / np.maximum(left, 1), axis=1)
    return list((cases @ chances / (cases @ (left > 0))).tolist())


def _tidy(chance: float) -> float:
    """Without the last bits' noise, by which pass@1 would differ from pass^1."""
    return float(f"{chance:.12g}")
