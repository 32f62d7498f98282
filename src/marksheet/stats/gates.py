"""Whether a run may ship."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import structs

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Check, Difference, Gate
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.output_configs import Direction
from marksheet.model.remedies import remedy
from marksheet.model.runs import Execution, Series, split_name
from marksheet.model.totals import Summary
from marksheet.stats.intervals import bounds_of
from marksheet.stats.paired import difference
from marksheet.stats.scores import Floats
from marksheet.stats.wording import figure, span

_RETRY = f'Retry them with {remedy("retry_errors")}, or set errors = "ignore".'
# A mean leaves out the rows that abstain, so an evaluator that mostly does could pass on a handful.
USUAL_ABSTAINED = 0.5


def validate(gate: Gate, evaluators: Collection[str]) -> None:
    """Refuse a gate that could not be checked on a run of these evaluators."""
    place, allowances = f"The gate on {gate.evaluator!r}", (gate.max_errors, gate.max_abstained, gate.tolerance)
    numbers = (gate.min, gate.max, *allowances)
    if not all(number is None or math.isfinite(number) for number in numbers):
        raise InvalidInput(f"{place} has a limit that is not a finite number.")
    if (gate.baseline is None) != (gate.tolerance is None):
        raise InvalidInput(
            f"{place} needs both a baseline and a tolerance, or neither. The tolerance is the largest drop that you "
            "accept, such as 0.02: no number of rows can show that there was no drop at all."
        )
    if all(number is None for number in numbers):
        raise InvalidInput(f"{place} checks nothing. Give it min, max, max_errors or a baseline.")
    if any((number or 0) < 0 for number in allowances):
        raise InvalidInput(f"{place} has a negative max_errors, max_abstained or tolerance. Make it 0 or more.")
    if not 0 <= gate.min_coverage <= 1:
        raise InvalidInput(
            f"{place} has a min_coverage of {gate.min_coverage:g}. Give a share from 0 to 1, such as 0.9."
        )
    if gate.min is not None and gate.max is not None and gate.min > gate.max:
        raise InvalidInput(f"{place} has a min of {gate.min:g}, above its max of {gate.max:g}.")
    if (name := split_name(gate.evaluator)[0]) not in evaluators:
        raise InvalidInput(
            f"A gate names {shown(gate.evaluator)}, which is no evaluator of the run. {choices(name, evaluators)}"
        )


def extreme(series: Series, highest: bool) -> float | None:
    """The lowest or highest score that a row could have had."""
    if math.isfinite(bound := bounds_of(series.output)[highest]):
        return bound
    return float(highest) if series.summary.pass_rate else None


def direction_of(gate: Gate, series: Series) -> Direction:
    if series.output.direction == "NONE":
        raise InvalidInput(
            f"{gate.evaluator!r} does not say which way is better. Give it a direction, or use min and max."
        )
    return series.output.direction


def limit_condition(limit: float, is_most: bool, is_rate: bool) -> str:
    return f"at {'most' if is_most else 'least'} {figure(limit, is_rate)}"


def budget_condition(what: str, budget: float) -> str:
    return f"{what} at most {figure(budget, True) if 0 < budget < 1 else f'{int(budget):,}'}"


def baseline_condition(gate: Gate, is_rate: bool) -> str:
    return f"no worse than {gate.baseline} by more than {figure(gate.tolerance or 0.0, is_rate)}"


def _check(gate: Gate, condition: str, holds: bool | None, message: str) -> Check:
    outcome: Literal["pass", "fail", "inconclusive"] = "inconclusive" if holds is None else "pass" if holds else "fail"
    return Check(gate.evaluator, condition, outcome, gate.inconclusive == "pass" if holds is None else holds, message)


def _not_a_share(limit: float, series: Series) -> str:
    # Without labels, scores of 0 and 1 may be counts that happen to be low.
    counts = "" if series.output.values else " If the scores are counts, give the evaluator min = 0."
    return f"A pass rate runs from 0 to 1, so {limit:g} checks nothing. For {limit:g}%, write {limit / 100:g}.{counts}"


def check_share(gate: Gate) -> None:
    """Refuse limits that macro F1 could not fail, or could not meet."""
    if (limit := max(gate.min or 0, gate.max or 0, gate.tolerance or 0)) > 1 or gate.tolerance == 1:
        raise InvalidInput(
            f"{gate.evaluator!r} runs from 0 to 1, so {limit:g} checks nothing. For {limit:g}%, write {limit / 100:g}."
        )


def unfinished(gate: Gate, step: Execution | Series) -> Check:
    return _check(gate, "completed", False, f"Run {step.run_id} is {step.status}. {step.reason or ''}".strip())


def absent(gate: Gate, reason: str) -> Check:
    """Which series an evaluator gives is known only once it has run, so a gate on one that it did not give fails."""
    return _check(gate, "has scores", False, reason)


def limits(gate: Gate, series: Series, what: str = "The mean") -> Iterator[Check]:
    summary, numbers = series.summary, series.summary.numbers
    for limit, is_most in ((gate.min, False), (gate.max, True)):
        if limit is None:
            continue
        condition = limit_condition(limit, is_most, summary.pass_rate)
        if (mean := summary.mean) is None:
            yield _check(gate, condition, False, summary.note or "")
            continue
        if limit > 1 and summary.pass_rate and extreme(series, True) == 1:
            yield _check(gate, condition, False, _not_a_share(limit, series))
            continue
        message = f"{what} is {figure(mean, summary.pass_rate)} over {numbers:,} rows."
        if summary.abstained:
            message += f" It leaves out {summary.abstained:,} that abstained."
        if summary.errors and gate.errors == "fail":
            if (worst := extreme(series, is_most)) is None:
                yield _check(
                    gate,
                    condition,
                    False,
                    f"{message} Rows in error, which could have any score: {summary.errors:,}. {_RETRY}",
                )
                continue
            mean = (mean * numbers + worst * summary.errors) / (numbers + summary.errors)
            message += f" With the {summary.errors:,} in error at their worst, it is {figure(mean, summary.pass_rate)}."
        yield _check(gate, condition, math.isclose(mean, limit, rel_tol=1e-12) or (mean < limit) == is_most, message)
    if gate.max_errors is not None:
        yield _at_most(gate, "errors", gate.max_errors, summary.errors, summary.done, "are errors.")
    if gate.max_abstained is not None:
        yield _at_most(gate, "abstained", gate.max_abstained, summary.abstained, summary.done, "abstained.")
    elif summary.abstained > USUAL_ABSTAINED * summary.done and (gate.min, gate.max, gate.baseline) != (None,) * 3:
        told = "abstained, so the mean says little of the run. If that is expected, set max_abstained."
        yield _at_most(gate, "abstained", USUAL_ABSTAINED, summary.abstained, summary.done, told)


def _at_most(gate: Gate, what: str, budget: float, count: int, rows: int, told: str) -> Check:
    return _check(
        gate, budget_condition(what, budget), within(budget, count, rows), f"{count:,} of {rows:,} rows {told}"
    )


def within(budget: float, count: int, rows: int) -> bool:
    return (count / rows if 0 < budget < 1 else count) <= budget


def may_abstain(gate: Gate, summary: Summary) -> bool:
    """Whether no more rows abstained than the gate allows."""
    budget = USUAL_ABSTAINED if gate.max_abstained is None else gate.max_abstained
    return within(budget, summary.abstained, summary.done)


def covering(
    check: Check, gate: Gate, baseline: int, rows: int, gaps: Mapping[str, int], changed: Sequence[str]
) -> Check:
    """A check against a baseline, which fails if the baseline says too little of the run's `rows`.

    `gaps` counts those that it does not cover, by reason. `changed` are some ids of cases that have changed.
    """
    if not (missing := sum(gaps.values())):
        return check
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in gaps.items() if count)
    told = f"The baseline, run {baseline}, covers {rows - missing:,} of {rows:,} rows: {reasons}."
    told += f" Changed cases include {', '.join(map(shown, changed))}." if changed else ""
    if (rows - missing) / rows >= gate.min_coverage:
        return structs.replace(check, message=f"{check.message} {told}")
    remedy = (
        f"It must cover {figure(gate.min_coverage, True)}. Score the baseline on these cases, or lower min_coverage."
    )
    return _check(gate, check.condition, False, f"{told} {remedy}")


def against_baseline(
    gate: Gate,
    series: Series,
    base: Floats,
    new: Floats,
    now_errors: Floats,
    is_rate: bool,
    units: Indexes | None = None,
) -> Check:
    """`now_errors` are the baseline's scores on the rows that the new run has as errors.

    If rows are trials, `units` gives the unit of sampling of each pair, and then of each of those errors.
    """
    tolerance, direction = gate.tolerance or 0.0, direction_of(gate, series)
    condition = baseline_condition(gate, is_rate)
    if is_rate and tolerance >= 1 and extreme(series, True) == 1:
        return _check(gate, condition, False, _not_a_share(tolerance, series))
    if len(now_errors) and gate.errors == "fail":
        if (worst := extreme(series, direction == "MINIMIZE")) is None:
            return _check(
                gate, condition, False, f"New errors, which could have any score: {len(now_errors):,}. {_RETRY}"
            )
        base, new = np.append(base, now_errors), np.append(new, np.full(len(now_errors), worst))
    units = None if units is None else units[: len(base)]
    found = difference(base, new, is_rate, direction, units, bounds_of(series.output))
    return within_tolerance(gate, found, is_rate, direction, units, len(now_errors) * (gate.errors == "fail"))


def within_tolerance(
    gate: Gate, found: Difference, is_rate: bool, direction: Direction, units: Indexes | None, errors: int
) -> Check:
    """`errors` of the pairs are new errors."""
    tolerance, condition = gate.tolerance or 0.0, baseline_condition(gate, is_rate)
    cases = found.paired if units is None else len(np.unique(units))
    trials = f" ({cases:,} cases)" if cases < found.paired else ""
    counted = f", with {errors:,} new errors at their worst" if errors else ""
    if found.ci is None or found.difference is None:
        return _check(
            gate,
            condition,
            None if found.paired else False,
            f"{found.paired} paired rows{trials} are too few to compare.",
        )
    sign = 1 if direction == "MAXIMIZE" else -1
    low, high = sorted(sign * bound + tolerance for bound in found.ci)
    message = f"The difference is {figure(found.difference, is_rate)} ({span(found.ci, is_rate)})"
    message += f" over {found.paired:,} rows{trials}{counted}."
    if low >= 0 or high < 0:
        return _check(gate, condition, low >= 0, message)
    if room := sign * found.difference + tolerance:
        reach = room - low if room > 0 else high - room
        # The margin shrinks with the root of the rows, or with the rows themselves while none has changed.
        needed = cases * (reach / abs(room)) ** (2 if found.improved + found.regressed else 1)
        message += f" If it held, about {math.ceil(needed):,} {'cases' if trials else 'rows'} would settle it."
    return _check(gate, condition, None, message)
