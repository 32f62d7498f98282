"""Which rows a run should take next to settle its gates, and what the rows so far say of them.

All of it follows from what is stored and from the seed, so it is the same after a crash, and in any process.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import structs

from marksheet.engine.runs.batching import batching_of, check_in_parts
from marksheet.engine.steps import outputs
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.scorer import Plan
from marksheet.model.analysis import Check, Gate, Interval
from marksheet.model.classes import CLASSIFICATION, MACRO_F1
from marksheet.model.datasets import Field
from marksheet.model.errors import InvalidInput, NotFound, shown
from marksheet.model.evaluators import Builtin
from marksheet.model.remedies import remedy
from marksheet.model.runs import Series, Until, split_name
from marksheet.service.pairing import baselines, stopped
from marksheet.service.pairing.runs import Pairing
from marksheet.service.views import RunView
from marksheet.stats import gates as conditions
from marksheet.stats import settling
from marksheet.stats.intervals import bounds_of
from marksheet.stats.scores import Mask
from marksheet.stats.settling import Column, Finding, Sample
from marksheet.store import runs
from marksheet.store.database import Database

# A round waits for its slowest call, so it is worth a few rows even where one might be enough.
_FIRST_ROWS, _LEAST_ROWS, _LEAST_GROWTH = 16, 8, 0.05


def check_until(until: Until, evaluators: Mapping[str, Plan], has_task: bool) -> None:
    """Refuse a run that could not stop early."""
    if not until.gates:
        raise InvalidInput(
            "A run can stop when it is decided only if it has gates. Give a config with [[gate]] tables."
        )
    for gate in until.gates:
        conditions.validate(gate, evaluators)
        name, key = split_name(gate.evaluator)
        definition = evaluators[name].definition
        if key == MACRO_F1 and isinstance(definition, Builtin) and definition.name == CLASSIFICATION:
            raise InvalidInput(
                f"The gate on {gate.evaluator!r} cannot be settled early, since macro F1 is no mean of rows. "
                f"Score every row, or gate the accuracy, {name!r}."
            )
        settling.check_scale(gate, evaluators[name].output.of(key))
    for name, plan in evaluators.items():
        # How a frame function may be called depends on the types of its fields, which a task has yet to write.
        if not (has_task and kind_of(plan.definition).signature().frame):
            check_in_parts(name, batching_of(plan))


class Referee:
    """What `engine/runs/rounds.py` asks between rounds, and what checks the gates of a run that was decided."""

    def __init__(self, db: Database, run_id: int) -> None:
        self._db, self._view = db, RunView(db, run_id)
        assert self._view.run.until
        self._gates, self._turns = self._view.run.until.gates, stopped.turns_of(self._view)
        self._pairings: dict[tuple[object, ...], Pairing] = {}
        self._look()

    def _look(self) -> None:
        """Only turns that are whole, with all before them, count. Rows that answer sooner may well score otherwise."""
        self._view = view = RunView(self._db, self._view.run.id)
        self._columns: dict[str, Column] = {}
        done = np.zeros(view.run.rows, np.int64)
        for execution in view.run.executions:
            done[view.scores(execution.series[0], ["position"]).position] += 1
        waiting = self._turns[done < len(view.run.executions)]
        self._sample = Sample(self._turns, int(waiting.min(initial=self._turns.max() + 1)))
        self._begun = int(self._turns[done > 0].max(initial=-1)) + 1

    def next_rows(self, round_end: int) -> Mask | None:
        """The positions that should have results at the next look. None if every gate is settled.

        `round_end` counts those of the latest round. If that was cut short, it is finished first.
        """
        self._look()
        drawn, size = self._sample.drawn, self._sample.sizes.mean()
        findings = [self._finding(gate, settling.risk_of(self._gates)) for gate in self._gates]
        if (begun := max(self._begun, int((self._sample.sizes.cumsum() <= round_end).sum()))) > drawn:
            return self._turns < begun
        if not drawn:
            return self._turns < max(_FIRST_ROWS // size, 1)
        if not (
            more := [each.soonest() if each else drawn // 2 for each in findings if not each or each.passes is None]
        ):
            return None
        return self._turns < drawn + int(max(*more, _LEAST_ROWS // size, _LEAST_GROWTH * drawn, 1))

    def interval(self, series: Series) -> Interval | None:
        if not np.isfinite(bounds := bounds_of(series.output)).all():
            return None
        return self._sample.draws(self._column(series).score, bounds).interval()

    def checks(self, gates: Sequence[Gate]) -> list[Check]:
        """They need not be the gates that the run stopped for."""
        checks = []
        for gate in gates:
            if finding := self._finding(gate, settling.risk_of(gates)):
                checks += finding.checks(self._view.run.id)
            else:
                checks.append(conditions.absent(gate, f"The rows so far have no series {shown(gate.evaluator)}."))
        return checks

    def _column(self, series: Series) -> Column:
        if series.name not in self._columns:
            found, rows = self._view.scores(series, ("position", "score", "label", "error")), self._view.run.rows
            column = Column(np.full(rows, np.nan), np.zeros(rows, np.bool_), np.zeros(rows, np.bool_))
            for own, values in zip(column, (found.score, found.error, ~found.scored & ~found.error)):
                own[found.position] = values
            self._columns[series.name] = column
        return self._columns[series.name]

    def _finding(self, gate: Gate, risk: float) -> Finding | None:
        """None while no row has given the gate's series."""
        try:
            series = self._view.run.series_named(gate.evaluator)
        except NotFound:
            return None
        settling.check_scale(gate, series.output)
        column, sample = self._column(series), self._sample
        claims = list(settling.limits(gate, series, column, sample))
        if gate.baseline is None:
            return Finding.of(gate, claims, risk)
        pairing = self._pairing(gate, gate.baseline)
        if (base := pairing.counterpart(series)).status != "completed":
            raise InvalidInput(
                f"The baseline, run {base.run_id}, is {base.status}. Finish it with {remedy('resume', base.run_id)}."
            )
        cases = pairing.cases
        before = cases.base_results.side(base, cases.in_base)
        answered = ~before.error if conditions.may_abstain(gate, base.summary) else before.scored
        is_rate = base.summary.pass_rate and series.summary.pass_rate

        def given(changed: Mask) -> Finding:
            scores, covered = np.full(len(sample.turns), np.nan), np.zeros(len(sample.turns), np.bool_)
            scores[cases.in_new[~changed]], covered[cases.in_new] = before.score[~changed], answered & ~changed
            paired = settling.against_baseline(gate, series, column, sample, scores, covered, is_rate)
            return Finding.of(gate, [*claims, *paired], risk)

        found = given(cases.changed)
        try:
            cases.confirm(str(found.passes), lambda changed: str(given(changed).passes))
        except InvalidInput:
            # More rows may give the same outcome either way. If none do, the finished run's gate says what to declare.
            return found._replace(outcomes=[None] * len(found.outcomes))
        return found

    def _pairing(self, gate: Gate, baseline: str | int) -> Pairing:
        run = self._view.run
        if (key := (baseline, gate.matching, *(each.name for each in run.series))) in self._pairings:
            return self._pairings[key]
        view = RunView(self._db, run.id)
        if run.task:
            with self._db.read() as tx:
                written = outputs.names(kind_of(runs.frozen(tx, run.id)[run.task.id].definition))
            # No version has the outputs yet. Their names are enough, since cases are told apart by the other fields.
            view.version = structs.replace(
                view.version, fields=dict.fromkeys(written, Field(frozenset())) | view.version.fields
            )
        pairing = baselines.paired_with(view, baseline, gate.matching, other_than=run.id)
        name, units = pairing.unit
        if name and not stopped.draws_whole(self._turns[pairing.cases.in_new], units):
            raise InvalidInput(
                f"The gate on {gate.evaluator!r} counts trials of {shown(name)}, so the run must draw those cases "
                f"whole. Start it with {remedy('trial_of', name)}."
            )
        return self._pairings.setdefault(key, pairing)
