"""Several runs on the same cases. Each is paired with the largest, whose positions number the cases."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.evaluators.kinds import kind_of
from marksheet.model.analysis import Matching
from marksheet.model.classes import MACRO_F1
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.runs import Execution, Series, series_name
from marksheet.model.standings import SideBySide
from marksheet.service.browsing import with_results
from marksheet.service.context import Ref
from marksheet.service.pairing.results import RunResults, Side
from marksheet.service.pairing.runs import Pairing
from marksheet.service.views import RunView
from marksheet.stats.scores import Mask
from marksheet.store import runs
from marksheet.store.database import Database

MOST_RUNS = 100


def views_of(db: Database, refs: Sequence[Ref], trial_of: str | None) -> list[RunView]:
    """A name means the newest run that has it, first on the dataset of a run given by number, or else of the last."""
    if not 1 <= len(refs) <= MOST_RUNS:
        raise InvalidInput(f"A table takes 1 to {MOST_RUNS} runs, not {len(refs):,}.")
    with db.read() as tx:
        near = runs.get(tx, next((ref for ref in refs if str(ref).isdigit()), refs[-1])).dataset_id
        ids = [runs.called(tx, ref, 1, near)[0].id for ref in refs]
    if twice := [each for each in ids if ids.count(each) > 1]:
        raise InvalidInput(f"Run {twice[0]} is given twice. A name means the newest run that has it, so give numbers.")
    return [RunView(db, each, trial_of) for each in ids]


def task_of(view: RunView) -> Execution | None:
    """The task that made a run's outputs: its own, or that of the run whose outputs it scored again."""
    if view.run.task or (earlier := view.run.selection.outputs_of) is None:
        return view.run.task
    # That run may have been pruned.
    with view.db.read() as tx, suppress(NotFound):
        return runs.get(tx, earlier).task
    return None


class Lineup:
    """`views` are the runs that have any result. Runs whose rows do not correspond are refused."""

    def __init__(self, views: Sequence[RunView], matching: Matching) -> None:
        self.views = [view for view in views if any(each.summary.done for each in view.run.series)]
        self.anchor = anchor = max(self.views or views, key=lambda view: view.run.rows)
        results, others = RunResults(anchor), [view for view in self.views if view is not anchor]
        self.pairings = {view.run.id: Pairing(anchor, view, matching, base_results=results) for view in others}
        self._results = {run: each.cases.new_results for run, each in self.pairings.items()}
        self._results[anchor.run.id] = results

    @cached_property
    def trial_of(self) -> str | None:
        return next(filter(None, [each.unit[0] for each in self.pairings.values()]), None)

    def positions(self, run: int, changed: Mask | None = None) -> Indexes:
        """Where a run has each case, or -1. `changed` takes the place of the pairs known to be of another case."""
        if run == self.anchor.run.id:
            return np.arange(self.anchor.run.rows)
        found = np.full(self.anchor.run.rows, -1)
        if run in self.pairings:
            cases = self.pairings[run].cases
            found[cases.in_base] = np.where(cases.changed if changed is None else changed, -1, cases.in_new)
        return found

    def side(self, series: Series, changed: Mask | None = None) -> Side:
        positions = self.positions(series.run_id, changed)
        found = self._results[series.run_id].side(series, positions)
        found.score[positions < 0], found.error[positions < 0] = np.nan, False
        return found

    def units(self, run: int) -> Indexes | None:
        """The unit of sampling of each case, as the run's pairing has it."""
        if run not in self.pairings or (units := self.pairings[run].unit[1]) is None:
            return None
        found = np.zeros(self.anchor.run.rows, np.int64)
        found[self.pairings[run].cases.in_base] = units
        return found

    def series(self, name: str) -> list[Series]:
        return [each for view in self.views for each in view.run.series if each.name == name]

    def disputed(self, name: str) -> Indexes:
        """The cases on which the runs' scores differ, or which only some of them failed on."""
        series = [each for view in self.views for each in view.run.series]
        name = next(
            (each.name for each in series if each.classifies and series_name(each.name, MACRO_F1) == name), name
        )
        if not (sides := list(map(self.side, self.series(name)))):
            known = {each.name for each in series}
            raise NotFound(f"None of the runs has results of {shown(name)}. {choices(name, known)}")
        scores = [np.where(each.error, -np.inf, each.score) for each in sides]
        return np.flatnonzero(np.fmin.reduce(scores) < np.fmax.reduce(scores))


def side_by_side(views: Sequence[RunView], matching: Matching, offset: int, disputed: str | None) -> SideBySide:
    lineup = Lineup(views, matching)
    cases = np.arange(lineup.anchor.run.rows) if disputed is None else lineup.disputed(disputed)
    if not 0 <= offset < len(cases):
        return SideBySide(len(cases), [])
    places = (lineup.positions(view.run.id)[cases[offset : offset + 1]] for view in views)
    rows = [with_results(view, at)[0] if at[0] >= 0 else None for view, at in zip(views, places)]
    steps = list(filter(None, map(task_of, views)))
    with lineup.anchor.db.read() as tx:
        tasks = [runs.frozen(tx, step.run_id)[step.id].definition for step in steps]
    return SideBySide(len(cases), rows, sorted({each.field for task in tasks if (each := kind_of(task).calling())}))
