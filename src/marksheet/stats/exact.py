"""Fisher's exact test."""

import math


def fisher(failed: int, passed: int, rest_failed: int, rest_passed: int) -> float:
    """The chance of so many failures in a group or more, which is the one-sided p."""
    if not (failed and rest_passed):
        return 1.0
    if failed * rest_passed < passed * rest_failed:
        # Only away from the mean do the terms shrink, so that the sum can end early.
        return 1 - fisher(passed + 1, failed - 1, rest_passed - 1, rest_failed + 1)
    cells = failed, passed, rest_failed, rest_passed
    margins = failed + passed, rest_failed + rest_passed, failed + rest_failed, passed + rest_passed
    first = sum(math.lgamma(n + 1) for n in margins) - sum(math.lgamma(n + 1) for n in (*cells, sum(cells)))
    tail = term = math.exp(first)
    for k in range(min(passed, rest_failed)):
        term *= (passed - k) * (rest_failed - k) / ((failed + k + 1) * (rest_passed + k + 1))
        if term <= tail * 1e-16:
            break
        tail += term
    return min(tail, 1.0)
