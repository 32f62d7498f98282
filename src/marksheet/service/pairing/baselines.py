"""Which run a baseline's name means, and a gate's check against it."""

import numpy as np

from marksheet.model.analysis import Check, Gate, Matching
from marksheet.model.errors import NotFound, shown
from marksheet.model.runs import Run, Series
from marksheet.service.context import Ref
from marksheet.service.pairing.cases import Unrelated
from marksheet.service.pairing.macro import PairedAnswers
from marksheet.service.pairing.runs import Pairing
from marksheet.service.views import RunView
from marksheet.stats import gates as conditions
from marksheet.stats.scores import Mask
from marksheet.store import runs
from marksheet.store.database import Tx

_MOST_TRIED = 50


def candidates(tx: Tx, base: Ref, dataset: Ref | None) -> list[Run]:
    return runs.called(tx, base, _MOST_TRIED, dataset)


def paired_with(new: RunView, base: Ref, matching: Matching, other_than: int = 0) -> Pairing:
    """A name means the newest run that has it and is of the same cases, first among those on the same dataset.

    CI gives each run of a branch the same name, in each project, so the name alone proves nothing.
    """
    with new.db.read() as tx:
        found = [run for run in candidates(tx, base, new.run.dataset_id) if run.id != other_than or run.name != base]
    if not found:
        raise NotFound(f"Run {other_than} is the only one named {shown(base)}, so it has no baseline yet.")
    refusals = []
    for run in found:
        is_stranger = run.name == base and run.dataset_id != new.run.dataset_id
        try:
            return Pairing(RunView(new.db, run.id), new, matching, needs_proof=is_stranger and other_than > 0)
        except Unrelated as refusal:
            refusals.append(refusal)
    if len(refusals) == 1:
        raise refusals[0]
    raise Unrelated(
        f"None of the {len(refusals)} runs named {shown(base)} is of run {new.run.id}'s cases. {refusals[0].message}"
    )


def check_against_baseline(gate: Gate, series: Series, pairing: Pairing) -> Check:
    if (base := pairing.counterpart(series)).status != "completed":
        return conditions.unfinished(gate, base)
    cases, (before, after), (_, units) = pairing.cases, pairing.sides(base, series), pairing.unit
    is_rate = base.summary.pass_rate and series.summary.pass_rate

    # Rows that abstain are held to `max_abstained`: the run's by that check, and the baseline's here.
    answered = ~before.error if conditions.may_abstain(gate, base.summary) else before.scored
    counted = after.scored | after.error
    rows = series.summary.done - series.summary.abstained
    answers = None if gate.evaluator == series.name else PairedAnswers(pairing, base, series)

    def check(changed: Mask) -> Check:
        both, crashed = ~changed & before.scored & after.scored, ~changed & before.scored & after.error
        if answers:
            crashed &= gate.errors == "fail"
            pairs = np.flatnonzero(both | crashed)
            own = None if units is None else units[pairs]
            found = conditions.within_tolerance(
                gate, answers.difference(pairs), False, "MAXIMIZE", own, int(crashed.sum())
            )
        else:
            own = None if units is None else np.append(units[both], units[crashed])
            scores = before.score[both], after.score[both], before.score[crashed]
            found = conditions.against_baseline(gate, series, *scores, is_rate, own)
        gaps = {
            "not in it": rows - int(counted.sum()),
            "with another question or reference": int((counted & changed).sum()),
            "with no score there": int((counted & ~changed & ~answered).sum()),
        }
        return conditions.covering(found, gate, base.run_id, rows, gaps, cases.ids(np.flatnonzero(changed)[:3]))

    found = check(cases.changed)
    cases.confirm(found.outcome, lambda changed: check(changed).outcome)
    return found
