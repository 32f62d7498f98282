"""Use cases that turn scores into decisions."""

from functools import cache

import numpy as np

from marksheet.model.analysis import Check, Comparison, Gate, Group, Matching, Report
from marksheet.model.classes import Classes
from marksheet.model.descriptions import Description
from marksheet.model.errors import NotFound
from marksheet.model.explanations import Explanation
from marksheet.model.runs import Run, split_name
from marksheet.model.standings import SideBySide, Standings
from marksheet.service.agreement import Agreements
from marksheet.service.classes import Classified
from marksheet.service.context import Ref, needs
from marksheet.service.deciding import Referee
from marksheet.service.descriptions import described
from marksheet.service.pairing import baselines
from marksheet.service.pairing.differences import comparison
from marksheet.service.pairing.lineup import side_by_side, views_of
from marksheet.service.pairing.runs import Pairing
from marksheet.service.pairing.standings import standings
from marksheet.service.views import Members, RunView, window
from marksheet.stats import gates as conditions
from marksheet.store import runs


def _has(run: Run, name: str) -> bool:
    try:
        return bool(run.series_behind(name))
    except NotFound:
        return False


class Analysis(Agreements):
    @needs("viewer")
    def report(self, run: Ref, by: str | None = None, cluster: str | None = None) -> Report:
        """Each series on all rows, each split, each slice, and each value of the field `by`.

        `cluster` takes the place of the run's `trial_of`: rows that share its value are not independent.
        """
        view = RunView(self._db, run, cluster)
        groups = [Members("all", "all", np.arange(view.run.rows)), *view.groups(by)]
        units = view.units()
        figures, classes = [], list[Classes]()
        for series in view.run.series:
            scores = view.scores(series, ("position", "score", "label", "error"))
            figures.append([scores.figures(scores.among(each.positions, view.run.rows), units) for each in groups])
            if series.classifies:
                answers = Classified(view, series)
                figures.append([answers.beside(one, each.positions) for one, each in zip(figures[-1], groups)])
                classes += filter(None, [answers.figures()])
        found = [Group(g.kind, g.name, len(g.positions), list(own)) for g, own in zip(groups, zip(*figures))]
        return Report(view.run.id, found, view.trial_of, list(view.slice_notes.values()), classes)

    @needs("viewer")
    def classes(self, run: Ref) -> list[Classes]:
        """For each classification that has scored a row: its figures by class, macro F1 and confusion matrix."""
        view = RunView(self._db, run)
        return list(filter(None, (Classified(view, each).figures() for each in view.run.series if each.classifies)))

    @needs("viewer")
    def descriptions(self, run: Ref) -> list[Description]:
        """What each of a run's evaluators was when the run began."""
        with self._db.read() as tx:
            return described(tx, runs.get(tx, run))

    @needs("viewer")
    def compare(
        self,
        base: Ref,
        new: Ref,
        by: str | None = None,
        regressions: int = 10,
        offset: int = 0,
        matching: Matching = Matching(),
        as_gate: bool = False,
    ) -> Comparison:
        """The paired difference for each series, overall and by group, and the rows that regressed, worst first.

        Up to `regressions` of the cases that changed are listed too. With `as_gate`, the name `base` means the run
        that a gate would take, which is never `new` itself.
        """
        view = RunView(self._db, new)
        pairing = baselines.paired_with(view, base, matching, other_than=view.run.id if as_gate else 0)
        return comparison(pairing, by, window(regressions, offset), window(regressions))

    @needs("viewer")
    def explain(
        self, run: Ref, evaluator: str | None = None, against: Ref | None = None, matching: Matching = Matching()
    ) -> Explanation:
        """The groups of rows in which a series' failures gather, or its regressions since the run `against`."""
        from marksheet.service.explaining.explanations import explained

        view = RunView(self._db, run, matching.trial_of)
        return explained(view, view.run.series_named(evaluator), against, matching)

    @needs("viewer")
    def standings(self, runs: list[Ref], matching: Matching = Matching(), must_pair: bool = True) -> Standings:
        """Each run's scores, errors, cost and latency, with the best marked and those that cannot be told from it.

        Runs whose rows do not correspond are refused. Without `must_pair`, they have no marks, and a note says why.
        """
        return standings(views_of(self._db, runs, matching.trial_of), matching, must_pair)

    @needs("viewer")
    def side_by_side(
        self, runs: list[Ref], offset: int = 0, disputed: str | None = None, matching: Matching = Matching()
    ) -> SideBySide:
        """One case as each run has it. `disputed` keeps the cases on which the runs differ in that series."""
        return side_by_side(views_of(self._db, runs, matching.trial_of), matching, offset, disputed)

    @needs("viewer")
    def check_gates(self, gates: list[Gate], evaluators: list[str], dataset: Ref | None = None) -> None:
        """Refuse gates that could not be checked on a run of these evaluators and this dataset."""
        for gate in gates:
            conditions.validate(gate, evaluators)
            if gate.baseline is not None:
                with self._db.read() as tx:
                    found = baselines.candidates(tx, gate.baseline, dataset)
                if not any(_has(run, gate.evaluator) for run in found):
                    found[0].series_behind(gate.evaluator)

    @needs("viewer")
    def gates(self, run: Ref, gates: list[Gate]) -> list[Check]:
        """Check each condition of each gate."""
        view = RunView(self._db, run)
        self.check_gates(gates, [each.name for each in view.run.executions], view.run.dataset_id)
        if view.run.status == "decided":
            return Referee(self._db, view.run.id).checks(gates)

        @cache
        def paired(baseline: Ref, matching: Matching) -> Pairing:
            return baselines.paired_with(view, baseline, matching, other_than=view.run.id)

        checks: list[Check] = []
        for gate in gates:
            if (step := view.run.execution(split_name(gate.evaluator)[0])).status != "completed":
                checks.append(conditions.unfinished(gate, step))
                continue
            try:
                series = view.run.series_behind(gate.evaluator)
            except NotFound as error:
                checks.append(conditions.absent(gate, error.message))
                continue
            if series.name == gate.evaluator:
                checks += conditions.limits(gate, series)
            else:
                conditions.check_share(gate)
                checks += Classified(view, series).limits(gate)
            if gate.baseline is not None:
                checks.append(baselines.check_against_baseline(gate, series, paired(gate.baseline, gate.matching)))
        return checks
