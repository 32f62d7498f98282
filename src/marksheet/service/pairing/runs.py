"""Two runs side by side: the series that they share, and each one's scores on the same cases."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.evaluators.kinds import KINDS
from marksheet.evaluators.paths import Singular
from marksheet.model.analysis import Matching
from marksheet.model.datasets import TRIAL_NUMBER, TRIAL_WORDS
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.remedies import remedy
from marksheet.model.runs import INDEPENDENT, Execution, Series
from marksheet.service.pairing import values
from marksheet.service.pairing.cases import Cases
from marksheet.service.pairing.results import RunResults, Side
from marksheet.service.views import RunView


def mismatch(base: Series, new: Series) -> str | None:
    """Why two series are not on one scale, if they are not."""
    used = f"{base.name} in run {base.run_id} and {new.name} in run {new.run_id}"
    # One that has versions may be revised or renamed, so only its kind must be the same.
    old, now = (KINDS[each.kind].noun if each.version_name else each.evaluator_name for each in (base, new))
    if base.kind != new.kind or old != now:
        return f"{used} are different evaluators: {old}, then {now}."
    if {base.output.direction, new.output.direction} == {"MAXIMIZE", "MINIMIZE"}:
        return f"{used} disagree on which way is better."
    return None


def _is_renamed(base: Execution, new: Execution) -> bool:
    return base.fingerprint == new.fingerprint and base.mapping.literal_mapping == new.mapping.literal_mapping


class Pairing:
    def __init__(
        self,
        base: RunView,
        new: RunView,
        matching: Matching,
        needs_proof: bool = False,
        base_results: RunResults | None = None,
    ) -> None:
        """Refuses runs whose rows do not correspond. Pairings of one base can share its `base_results`."""
        self.base, self.new, self._matching = base, new, matching
        before, after = ({each.name: each for each in view.run.executions} for view in (base, new))
        steps = [(before[name], each) for name, each in after.items() if name in before]
        if len(before) == len(after) == 1 and _is_renamed(*before.values(), *after.values()):
            steps = list(zip(before.values(), after.values()))
        self._pairs = [
            (one, other) for old, now in steps for other in now.series for one in old.series if one.key == other.key
        ]
        compared = {other.execution_id for one, other in self._pairs if not mismatch(one, other)}
        evaluators = [(old, now) for old, now in steps if now.id in compared]
        self.cases = Cases(base, new, evaluators, matching, needs_proof, base_results)

    def shared(self) -> tuple[list[tuple[Series, Series]], list[str]]:
        """The series that both runs have, and notes on the rest."""
        runs, paired = (self.base.run, self.new.run), {each.name for pair in self._pairs for each in pair}
        unlike = [reason for pair in self._pairs if (reason := mismatch(*pair))]
        if shared := [pair for pair in self._pairs if not mismatch(*pair)]:
            alone = (each for run in runs for each in run.series if each.name not in paired)
            return shared, [*unlike, *(f"{each.name} is only in run {each.run_id}." for each in alone)]
        has = (f"run {run.id} has {', '.join(each.name for each in run.series)}" for run in runs)
        raise InvalidInput(
            f"The runs share no evaluator: {' '.join(unlike) or ', and '.join(has) + '.'} "
            "Score both with the same evaluator, under the same name."
        )

    def counterpart(self, series: Series) -> Series:
        """The base's series of the same name, which must be of the same evaluator."""
        base = self.base.run.series_named(series.name)
        if reason := mismatch(base, series):
            raise InvalidInput(f"{reason} Score the baseline again with this run's evaluator.")
        return base

    def sides(self, base: Series, new: Series) -> tuple[Side, Side]:
        cases = self.cases
        return cases.base_results.side(base, cases.in_base), cases.new_results.side(new, cases.in_new)

    @cached_property
    def unit(self) -> tuple[str | None, Indexes | None]:
        """The field that trials of one case share, and each pair's unit of sampling. Both are None for plain rows."""
        sides = [(self.new, self.cases.in_new), (self.base, self.cases.in_base)]
        if (given := self._matching.trial_of) is not None:
            sides = [(RunView(self.new.db, self.new.run.id, given), self.cases.in_new)]
        if all(view.trial_of is None for view, _ in sides):
            for view, _ in sides:
                refuse_undeclared_trials(view)
        found = [
            (view.trial_of, units[positions])
            for view, positions in sides
            if view.trial_of not in (None, INDEPENDENT) and (units := view.units()) is not None
        ]
        if len(found) == 2 and not _same_groups(found[0][1], found[1][1]):
            raise InvalidInput(
                f"Run {self.base.run.id} has trials of {shown(found[1][0])} and run {self.new.run.id} of "
                f"{shown(found[0][0])}, which group the rows differently. Choose with {remedy('trial_of')}."
            )
        return found[0] if found else (None, None)


def _same_groups(one: Indexes, other: Indexes) -> bool:
    def decides(first: Indexes, second: Indexes) -> bool:
        seen = np.zeros(first.max() + 1, np.int64)
        seen[first] = second
        return bool((seen[first] == second).all())

    return decides(one, other) and decides(other, one)


def _names(view: RunView) -> Iterator[tuple[str, ...]]:
    """The rows' fields, and those keys of their metadata that may number trials."""
    for name in view.version.fields:
        yield (name,)
        if name.lower() in ("meta", "metadata"):
            parts = (part for rows in view.batches([name]) for part in rows.parts if part.may_spell(name, TRIAL_WORDS))
            cells = (value for part in parts for value in part.values(name, None, as_typed=False))
            keys = {key for value in cells if type(value) is dict for key in value}
            yield from ((name, key) for key in sorted(keys))


def refuse_undeclared_trials(view: RunView) -> None:
    for steps in _names(view):
        if TRIAL_NUMBER.fullmatch(steps[-1]) and values.varies(view, Singular(steps)):
            name = ".".join(steps)
            raise InvalidInput(
                f"Run {view.run.id} has a field {shown(name)}, so its rows may be repeated trials, which are not "
                f"independent. Name the field that the trials of one case share with {remedy('trial_of')}, "
                f"or say {remedy('trial_of', INDEPENDENT)}. To store it with the run: "
                f"{remedy('store_trial_of', view.run.id)}."
            )
