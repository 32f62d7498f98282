"""The difference that each series finds between two runs, overall and by group."""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Change, Comparison, Difference, EvaluatorComparison, GroupDifference
from marksheet.model.classes import MACRO_F1
from marksheet.model.runs import Series, series_name
from marksheet.service.pairing import stopped
from marksheet.service.pairing.macro import PairedAnswers
from marksheet.service.pairing.results import Side
from marksheet.service.pairing.runs import Pairing
from marksheet.service.views import Members
from marksheet.stats import means, paired
from marksheet.stats.gates import extreme
from marksheet.stats.intervals import bounds_of, hull
from marksheet.stats.scores import Floats, Mask


class _Scores:
    """The scores of one series on the pairs. A row that had a score and is now an error has the worst one possible."""

    def __init__(self, before: Side, after: Side, pairing: Pairing) -> None:
        self.before, self.after, self._units, self._pairing = before, after, pairing.unit[1], pairing
        self.name = after.series.name
        self.stopped_early = "decided" in (before.series.status, after.series.status)
        self.output, self.crashed = after.series.output, before.scored & after.error
        self.is_rate = before.series.summary.pass_rate and after.series.summary.pass_rate
        lower_is_better = self.output.direction == "MINIMIZE"
        self.worst = None if self.output.direction == "NONE" else extreme(after.series, lower_is_better)
        self._new = after.score if self.worst is None else np.where(self.crashed, self.worst, after.score)
        self.gain = before.score - self._new if lower_is_better else self._new - before.score
        if self.worst is None:
            self.gain[self.crashed] = -np.inf

    def _tested(self, old: Floats, pairs: Indexes) -> Difference:
        pairs = pairs[~np.isnan(old[pairs] - self._new[pairs])]
        units = None if self._units is None else self._units[pairs]
        scale = self.is_rate, self.output.direction, units, bounds_of(self.output)
        found = paired.difference(old[pairs], self._new[pairs], *scale)
        if not self.stopped_early:
            return found
        lowest, highest = hull(bounds_of(self.before.series.output), bounds_of(self.output))
        ci = stopped.interval(self._pairing, pairs, self._new[pairs] - old[pairs], highest - lowest)
        return structs.replace(found, ci=ci, p=None, verdict=paired.conclusion(ci, self.output.direction))

    def difference(self, pairs: Indexes) -> tuple[Difference, str | None]:
        """With the reason, if errors keep the interval from giving the verdict."""
        found, reason = self._tested(self.before.score, pairs), None
        crashed = int(self.crashed[pairs].sum())
        if crashed and self.worst is None:
            found = structs.replace(found, regressed=found.regressed + crashed)
            if found.verdict == "better":
                reason = "The new errors could have any score, so the run cannot be called better."
        elif crashed and found.verdict == "worse":
            # Errors that strike both runs at random would otherwise always count against the new one.
            old = np.where(self.before.error & self.after.scored, self.worst or 0.0, self.before.score)
            if self._tested(old, pairs).verdict != "worse":
                reason = (
                    "The base has errors too. With those also at their worst, the new run is not shown to be worse."
                )
        return structs.replace(found, verdict="inconclusive") if reason else found, reason


class _MacroF1(_Scores):
    """The rows are those of the classification's accuracy, and the figure is of them all together."""

    def __init__(self, before: Side, after: Side, pairing: Pairing) -> None:
        super().__init__(before, after, pairing)
        self.name, self.is_rate = series_name(self.name, MACRO_F1), False
        self._answers = PairedAnswers(pairing, before.series, after.series)

    def _tested(self, old: Floats, pairs: Indexes) -> Difference:
        return self._answers.difference(pairs[~np.isnan(old[pairs] - self._new[pairs])])


def _notes(base: Series, new: Series) -> Iterator[str]:
    if base.name != new.name:
        yield f"In the base run the evaluator is named {base.name}."
    if base.fingerprint != new.fingerprint:
        versions = [f"{each.evaluator_name} {each.version_name or ''}".strip() for each in (base, new)]
        yield f"The runs used different evaluator versions: {versions[0]}, then {versions[1]}."
    if base.mapping != new.mapping:
        yield "The runs used different input mappings."
    if base.output != new.output:
        yield "The runs used different labels, bounds, thresholds or directions."
    if new.output.direction == "NONE":
        yield "The evaluator does not say which way is better, so there is no verdict, and a rise counts as improved."
    yield from (
        f"Run {each.run_id} is {each.status}, so rows are missing."
        for each in (base, new)
        if each.status != "completed"
    )


def _by_group(pairing: Pairing, scores: _Scores, same: Indexes, groups: list[Members]) -> list[GroupDifference]:
    if not groups:
        return []
    slot = np.full(pairing.new.run.rows, -1)
    slot[pairing.cases.in_new[same]] = same
    parts = (slot[group.positions] for group in groups)
    each = [scores.difference(part[part >= 0])[0] for part in parts]
    return [
        structs.replace(
            GroupDifference(**structs.asdict(one), kind=group.kind, name=group.name),
            p=p,
            verdict=one.verdict if p is not None and p < 0.05 else "inconclusive",
        )
        for group, one, p in zip(groups, each, paired.holm([one.p for one in each]))
    ]


def _compared(pairing: Pairing, scores: _Scores, groups: list[Members], listed: slice) -> EvaluatorComparison:
    cases, base, new = pairing.cases, scores.before.series, scores.after.series
    same = np.flatnonzero(~cases.changed)
    overall, reason = scores.difference(same)
    cases.confirm(overall.verdict, lambda changed: scores.difference(np.flatnonzero(~changed))[0].verdict)
    worse = np.flatnonzero((scores.gain < 0) & ~cases.changed)
    worst = worse[np.lexsort((~scores.crashed[worse], scores.gain[worse]))][listed]
    regressions = [
        Change(
            id_,
            float(scores.before.score[pair]),
            None if scores.crashed[pair] else float(scores.after.score[pair]),
            int(cases.in_base[pair]),
            int(cases.in_new[pair]),
        )
        for id_, pair in zip(cases.ids(worst), worst)
    ]
    notes, crashed = [*_notes(base, new), *filter(None, [reason])], int(scores.crashed[same].sum())
    if crashed:
        counted = "They count as regressed" if scores.worst is None else "They count with the worst possible score"
        notes.insert(0, f"Rows that had a score and are now errors: {crashed:,}. {counted}.")
    if scores.stopped_early:
        notes.append(means.ANYTIME if overall.ci else means.STOPPED_EARLY)
    elif not overall.ci:
        notes.append("The rows that have a score in both runs are too few, or too alike, for an interval.")
    changed = len(cases.changed) - len(same)
    # Several trials may be paired with one row of the base.
    alone = pairing.base.run.rows - np.count_nonzero(np.bincount(cases.in_base))
    return EvaluatorComparison(
        **structs.asdict(overall),
        name=scores.name,
        base_execution=base.execution_id,
        new_execution=new.execution_id,
        direction=new.output.direction,
        pass_rate=scores.is_rate,
        unpaired=int(alone) + pairing.new.run.rows - changed - overall.paired,
        new_errors=crashed,
        notes=notes,
        regressions=regressions,
        groups=_by_group(pairing, scores, same, groups),
    )


def regressed(pairing: Pairing, series: Series) -> tuple[Mask, Mask, int]:
    """Of the pairs, those that could have got worse and those that did, and how many got better."""
    scores, same = _Scores(*pairing.sides(pairing.counterpart(series), series), pairing), ~pairing.cases.changed
    worse = same & (scores.gain < 0)
    could = same & ~np.isnan(scores.gain) & (scores.before.score != scores.worst)
    return could | worse, worse, int((same & (scores.gain > 0)).sum())


def comparison(pairing: Pairing, by: str | None, regressions: slice, changes: slice) -> Comparison:
    """The slices choose among the rows that regressed, and among those that are no longer the same case."""
    (shared, notes), groups, cases = pairing.shared(), pairing.new.groups(by), pairing.cases
    return Comparison(
        base=pairing.base.run.id,
        new=pairing.new.run.id,
        evaluators=[
            _compared(pairing, kind(*pairing.sides(base, new), pairing), groups, regressions)
            for base, new in shared
            for kind in ((_Scores, _MacroF1) if new.classifies else (_Scores,))
        ],
        notes=[*notes, *cases.notes, *pairing.new.slice_notes.values()],
        changed=int(cases.changed.sum()),
        changes=cases.changes(changes),
        trial_of=pairing.unit[0],
    )
