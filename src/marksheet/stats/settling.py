"""A gate's conditions on the rows that a run has drawn so far, with an error that holds however often it looks."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Check, Gate, Interval
from marksheet.model.errors import InvalidInput
from marksheet.model.output_configs import OutputConfig
from marksheet.model.remedies import remedy
from marksheet.model.runs import Series
from marksheet.stats import gates
from marksheet.stats.betting import RISK, Draws
from marksheet.stats.intervals import bounds_of
from marksheet.stats.scores import Floats, Mask
from marksheet.stats.wording import figure, span

_SHARE = (0.0, 1.0)


class Sample:
    """The rows of the first `drawn` turns. `turns` has the turn of each position."""

    def __init__(self, turns: Indexes, drawn: int) -> None:
        self.turns, self.drawn, self.sizes = turns, drawn, np.bincount(turns)

    @cached_property
    def rows(self) -> Mask:
        return self.turns < self.drawn

    def draws(self, values: Floats | Mask, bounds: Interval) -> Draws:
        """`values` has one for each position, or NaN for a row that does not count."""
        counted = self.rows & ~np.isnan(values)
        turns = self.turns[counted]
        sums, sizes = np.bincount(turns, values[counted], self.drawn), np.bincount(turns, minlength=self.drawn)
        return Draws(
            np.asarray(sums, np.float64), sizes.astype(np.float64), bounds, len(self.sizes), int(self.sizes.max())
        )


class Column(NamedTuple):
    """What a series has at each position. A `score` is NaN where there is none."""

    score: Floats
    error: Mask
    abstained: Mask


class Claim(NamedTuple):
    """A condition, as a limit on a mean. `known` is its outcome where that needs no statistics."""

    condition: str
    draws: Draws
    limit: float
    is_most: bool
    is_rate: bool
    told: str
    known: bool | None = None
    # One that the gate does not state is shown only if it is in the way, and fails only when that is certain.
    implied: bool = False

    def _upward(self) -> tuple[Draws, float]:
        return (self.draws.mirrored(), -self.limit) if self.is_most else (self.draws, self.limit)

    def holds(self, risk: float) -> bool | None:
        if self.known is not None:
            return self.known
        draws, limit = self._upward()
        found = draws.reaches(limit, risk)
        return None if self.implied and not found else found

    def soonest(self, risk: float) -> int:
        draws, limit = self._upward()
        return draws.soonest(limit, risk)

    def check(self, gate: Gate, holds: bool | None, risk: float, run_id: int) -> Check:
        message = self.told
        if self.known is None:
            level = f"{100 * (1 - risk):.4g}%"
            message += f" Its {level} interval, allowing for the early stop, is "
            message += f"{span(self.draws.interval(risk), self.is_rate)}."
        if holds is not None:
            return Check(gate.evaluator, self.condition, "pass" if holds else "fail", holds, message)
        # The rest of the rows can still tell, so this is never a pass.
        message += f" The rows so far do not settle it. Score the rest with {remedy('resume', run_id)}."
        return Check(gate.evaluator, self.condition, "inconclusive", False, message)


def risk_of(stated: Sequence[Gate]) -> float:
    """The risk of each condition. Any that fails by chance fails the run, so they share the whole."""
    limits = (limit for gate in stated for limit in (gate.min, gate.max, gate.tolerance))
    # Against an allowance of none, one row is proof.
    allowances = sum(bool(limit) for gate in stated for limit in (gate.max_errors, gate.max_abstained))
    return RISK / max(sum(limit is not None for limit in limits) + allowances, 1)


def check_scale(gate: Gate, output: OutputConfig) -> None:
    """Refuse a gate on the mean of scores that have no bounds, since one more row could move it anywhere."""
    if not (limits := [limit for limit in (gate.min, gate.max, gate.tolerance) if limit is not None]):
        return
    lowest, highest = bounds_of(output)
    if not math.isfinite(highest - lowest):
        raise InvalidInput(
            f"The gate on {gate.evaluator!r} cannot be settled early, since its scores have no bounds: the next row "
            "could have any. Give the evaluator min and max, which are 0 and 1 for a check that passes or fails, or "
            "labels with scores."
        )
    if (lowest, highest) == _SHARE and (max(limits) > 1 or gate.tolerance == 1):
        raise InvalidInput(
            f"The gate on {gate.evaluator!r} has a limit of {max(limits):g}, and its scores run from 0 to 1, so that "
            f"checks nothing. For {max(limits):g}%, write {max(limits) / 100:g}."
        )


def limits(gate: Gate, series: Series, column: Column, sample: Sample) -> Iterator[Claim]:
    bounds, is_rate = bounds_of(series.output), series.summary.pass_rate
    errors = int((column.error & sample.rows).sum()) if gate.errors == "fail" else 0
    for limit, is_most in ((gate.min, False), (gate.max, True)):
        if limit is not None:
            draws = sample.draws(
                np.where(column.error, bounds[is_most], column.score) if errors else column.score, bounds
            )
            told = _mean("mean", draws, is_rate, f", with the {errors:,} in error at their worst" if errors else "")
            yield Claim(gates.limit_condition(limit, is_most, is_rate), draws, limit, is_most, is_rate, told)
    if gate.max_errors is not None:
        yield _at_most("errors", gate.max_errors, column.error, sample, "are errors")
    if gate.max_abstained is not None:
        yield _at_most("abstained", gate.max_abstained, column.abstained, sample, "abstained")
    elif (gate.min, gate.max, gate.baseline) != (None,) * 3:
        yield _at_most("abstained", gates.USUAL_ABSTAINED, column.abstained, sample, "abstained")._replace(implied=True)


def _mean(what: str, draws: Draws, is_rate: bool, counted: str) -> str:
    if draws.mean is None:
        return "No row has a score yet."
    return f"The {what} is {figure(draws.mean, is_rate)} over {int(draws.sizes.sum()):,} rows{counted}."


def _at_most(what: str, budget: float, marked: Mask, sample: Sample, told: str) -> Claim:
    count, seen, rows = int((marked & sample.rows).sum()), int(sample.rows.sum()), len(marked)
    sure = gates.within(budget, count, rows), gates.within(budget, count + rows - seen, rows)
    share = budget if 0 < budget < 1 else int(budget) / rows
    draws, told = sample.draws(marked, _SHARE), f"{count:,} of {seen:,} rows {told}."
    return Claim(
        gates.budget_condition(what, budget), draws, share, True, True, told, sure[0] if sure[0] == sure[1] else None
    )


def against_baseline(
    gate: Gate, series: Series, column: Column, sample: Sample, base: Floats, covered: Mask, is_rate: bool
) -> Iterator[Claim]:
    """`base` has the baseline's score at each position. `covered` are the rows that it has answered."""
    (lowest, highest), tolerance = bounds_of(series.output), gate.tolerance or 0.0
    is_most = gates.direction_of(gate, series) == "MINIMIZE"
    crashed = int((column.error & sample.rows & ~np.isnan(base)).sum()) if gate.errors == "fail" else 0
    new = np.where(column.error, highest if is_most else lowest, column.score) if crashed else column.score
    # The baseline's scores are all known, and may have been given on another scale.
    known = base[~np.isnan(base)]
    draws = sample.draws(new - base, (lowest - known.max(initial=highest), highest - known.min(initial=lowest)))
    told = _mean("difference", draws, is_rate, f", with {crashed:,} new errors at their worst" if crashed else "")
    condition = gates.baseline_condition(gate, is_rate)
    yield Claim(condition, draws, tolerance if is_most else -tolerance, is_most, is_rate, told)

    # Only rows that do not abstain need cover, and which those are is known only for the rows drawn.
    counted, gaps = ~column.abstained, int((~covered & ~column.abstained).sum())
    least, most = int((covered & counted & sample.rows).sum()), int((covered & counted).sum())
    missed = int((~covered & counted & sample.rows).sum())
    sure = least >= gate.min_coverage * (least + gaps), most >= gate.min_coverage * (most + missed)
    yield Claim(
        f"{gate.baseline} covers at least {figure(gate.min_coverage, True)}",
        sample.draws(np.where(counted, covered, np.nan), _SHARE),
        gate.min_coverage,
        False,
        True,
        f"The baseline covers {least:,} of {least + missed:,} rows.",
        sure[0] if sure[0] == sure[1] else None,
        implied=True,
    )


class Finding(NamedTuple):
    """What the rows so far say of a gate."""

    gate: Gate
    claims: list[Claim]
    outcomes: list[bool | None]
    risk: float

    @classmethod
    def of(cls, gate: Gate, claims: list[Claim], risk: float) -> "Finding":
        return cls(gate, claims, [claim.holds(risk) for claim in claims], risk)

    @property
    def passes(self) -> bool | None:
        return False if False in self.outcomes else None if None in self.outcomes else True

    def soonest(self) -> int:
        """Any one condition could settle it, by failing."""
        return min(claim.soonest(self.risk) for claim, holds in zip(self.claims, self.outcomes) if holds is None)

    def checks(self, run_id: int) -> list[Check]:
        return [
            claim.check(self.gate, holds, self.risk, run_id)
            for claim, holds in zip(self.claims, self.outcomes)
            if not claim.implied or (not holds and holds == self.passes)
        ]
