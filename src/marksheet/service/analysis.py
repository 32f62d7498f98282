"""Use cases that turn scores into decisions."""

from collections.abc import Iterator

import numpy as np

from marksheet.model import limits
from marksheet.model.analysis import Check, Comparison, Gate, Group, Report
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.service.agreement import Agreements
from marksheet.service.context import Ref, needs
from marksheet.service.pairing import Pairing, compared
from marksheet.service.views import Members, RunView
from marksheet.stats import gates as conditions
from marksheet.store import runs


def _listed(count: int, offset: int = 0) -> slice:
    return slice(max(offset, 0), max(offset, 0) + min(max(count, 0), limits.LISTED))


class Analysis(Agreements):
    @needs("viewer")
    def report(self, run: Ref, by: str | None = None, cluster: str | None = None) -> Report:
        """Each evaluator on all rows, each split, each slice, and each value of the field `by`.

        `cluster` takes the place of the run's `trial_of`: rows that share its value are not independent.
        """
        view = RunView(self._db, run, cluster)
        groups = [Members("all", "all", np.arange(view.run.rows)), *view.groups(by)]
        units = view.units()
        figures = []
        for execution in view.run.executions:
            scores = view.scores(execution, ("position", "score", "label", "error"))
            figures.append([scores.figures(scores.among(each.positions, view.run.rows), units) for each in groups])
        found = [Group(g.kind, g.name, len(g.positions), list(own)) for g, own in zip(groups, zip(*figures))]
        return Report(view.run.id, found, view.trial_of, list(view.slice_notes.values()))

    @needs("viewer")
    def compare(self, base: Ref, new: Ref, by: str | None = None, regressions: int = 10, offset: int = 0) -> Comparison:
        """The paired difference for each evaluator, overall and by group, and the rows that regressed, worst first."""
        pairing = Pairing(RunView(self._db, base), view := RunView(self._db, new))
        (shared, notes), groups = pairing.evaluators(), view.groups(by)
        each = [compared(pairing.rows(*pair), groups, view.run.rows, _listed(regressions, offset)) for pair in shared]
        return Comparison(pairing.base.run.id, view.run.id, each, [*notes, *view.slice_notes.values()])

    @needs("viewer")
    def check_gates(self, gates: list[Gate], evaluators: list[str], dataset: Ref | None = None) -> None:
        """Refuse gates that could not be checked on a run of these evaluators and this dataset."""
        for gate in gates:
            conditions.validate(gate)
            if gate.evaluator not in evaluators:
                raise InvalidInput(
                    f"A gate names {shown(gate.evaluator)}, which is no evaluator of the run. "
                    f"{choices(gate.evaluator, evaluators)}"
                )
            if gate.baseline is not None:
                with self._db.read() as tx:
                    runs.get(tx, gate.baseline, near=dataset).execution(gate.evaluator)

    @needs("viewer")
    def gates(self, run: Ref, gates: list[Gate]) -> list[Check]:
        """Check each condition of each gate."""
        view = RunView(self._db, run)
        self.check_gates(gates, [each.name for each in view.run.executions], view.run.dataset_id)
        return [check for gate in gates for check in self._checks(view, gate)]

    def _checks(self, view: RunView, gate: Gate) -> Iterator[Check]:
        if (execution := view.run.execution(gate.evaluator)).status != "completed":
            yield conditions.unfinished(gate, execution)
            return
        with self._db.read() as tx:
            numbers = runs.frozen(tx, view.run.id)[execution.id].totals.numbers
            # A name means the newest other run, since CI gives each run of a branch the same one, in each project.
            baseline = None if gate.baseline is None else runs.get(tx, gate.baseline, view.run.id, view.run.dataset_id)
        yield from conditions.limits(gate, execution, numbers)
        if baseline:
            pairing = Pairing(RunView(self._db, baseline.id), view)
            if (base := pairing.base.run.execution(gate.evaluator)).status != "completed":
                yield conditions.unfinished(gate, base)
                return
            pairs = pairing.rows(base, execution)
            scores = pairs.before[pairs.both], pairs.after[pairs.both], pairs.before[pairs.now_errors]
            yield conditions.against_baseline(gate, execution, *scores, pairs.is_rate)
