"""An explanation: the confirmed groups, with their figures and examples."""

from collections.abc import Collection
from itertools import chain

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.evaluators import paths
from marksheet.model.analysis import Matching
from marksheet.model.benchmarks import Rule
from marksheet.model.browsing import Row
from marksheet.model.explanations import Explanation, FailedRow, FailureGroup
from marksheet.model.remedies import remedy
from marksheet.model.runs import Series, split_name
from marksheet.service.browsing import with_results
from marksheet.service.context import Ref
from marksheet.service.explaining.groups import Search
from marksheet.service.explaining.outcomes import outcomes
from marksheet.service.explaining.traits import Steps
from marksheet.service.pairing.fields import names_question, outputs
from marksheet.service.pairing.lineup import task_of
from marksheet.service.pairing.runs import refuse_undeclared_trials
from marksheet.service.views import RunView
from marksheet.stats.gathering import Evidence
from marksheet.stats.scores import Mask
from marksheet.stats.units import Cases

_EXAMPLES = 3
_EXAMPLE_LENGTH = 240
_FEW = 200
_CASES = 15


def explained(view: RunView, series: Series, against: Ref | None, matching: Matching) -> Explanation:
    if against is None and view.trial_of is None:
        refuse_undeclared_trials(view)
    found = outcomes(view, series, against, matching)
    name = split_name(series.name)[0]
    hidden, unsure = outputs(view, view.run.execution(name), task_of(view), matching)
    if found.against is not None:
        # Two models' answers may lie side by side in a row.
        base, fields = RunView(view.db, found.against), view.version.fields
        earlier = chain(*outputs(base, base.run.execution(name), task_of(base), matching))
        hidden += [
            text
            for text in earlier
            if text not in (*hidden, *unsure) and fields.keys() & (paths.parse(text, fields).fields or ())
        ]
    notes, failed, groups = list(found.notes), int(found.failed.sum()), []
    if len(unsure) > 1:
        notes.append(
            f"Any of {', '.join(unsure)} may be the output, so none was searched. "
            f"Name it with {remedy('output_fields')}."
        )
    hidden += unsure
    if 0 < failed < len(found.failed):
        evidence = Evidence(found.failed, found.units)
        search = Search(view, found.positions, evidence, hidden, matching.case_fields)
        unseen = np.ones(len(found.failed), np.bool_)
        for rule, members in search.groups():
            groups.append(_group(view, series, found.positions, evidence, search.hidden, unseen, rule, members))
        notes += search.notes
        if search.results:
            notes.append(
                f"Not searched, as a grader's results: {', '.join(search.results)}. "
                f"To search one, name it with {remedy('case_fields')}."
            )
        if not groups and (count := evidence.count(np.ones_like(found.failed))) < _FEW:
            noun = "rows" if found.units is None else "cases"
            notes.append(f"With only {count:,} {noun}, a group must be large and fail far more often to be confirmed.")
    if against is None and view.cases and found.units is not None:
        notes[:0] = _always_failing(view.cases, found.units, found.failed)
    counts = view.size, len(found.failed), failed
    return Explanation(view.run.id, series.name, found.against, found.trial_of, *counts, groups, hidden, notes)


def _always_failing(cases: Cases, units: Indexes, failed: Mask) -> list[str]:
    trials, failures = np.bincount(units), np.bincount(units, failed)
    if not len(always := np.flatnonzero((trials > 1) & (failures == trials))):
        return []
    names = ", ".join(map(_short, cases.names(always[:_CASES]))) + (", …" if len(always) > _CASES else "")
    return [f"Cases that failed every trial, {len(always):,} of {np.count_nonzero(trials):,}: {names}."]


def _group(
    view: RunView,
    series: Series,
    positions: Indexes,
    evidence: Evidence,
    hidden: Collection[Steps],
    unseen: Mask,
    rule: Rule,
    members: Mask,
) -> FailureGroup:
    inside = members[positions]
    failing = np.flatnonzero(inside & evidence.failed)
    # Examples are of different cases, and where possible not those of an earlier group.
    firsts = failing if evidence.units is None else failing[np.unique(evidence.units[failing], return_index=True)[1]]
    shown = firsts[np.argsort(~unseen[firsts], kind="stable")[:_EXAMPLES]]
    unseen[shown] = False
    return FailureGroup(
        rule=rule.text,
        rows=int(members.sum()),
        counted=int(inside.sum()),
        failed=len(failing),
        rate=float(evidence.failed[inside].mean()),
        rest_rate=float(evidence.failed[~inside].mean()),
        cases=None if evidence.units is None else evidence.count(inside),
        examples=[_example(row, series, hidden) for row in with_results(view, positions[shown])],
    )


def _texts(value: object, path: Steps, hidden: Collection[Steps]) -> list[tuple[bool, int, str]]:
    if path in hidden:
        return []
    if isinstance(value, dict):
        return [text for key, each in value.items() for text in _texts(each, (*path, key), hidden)]
    if isinstance(value, list) and not any(each[: len(path)] == path for each in hidden):
        return [text for each in value[:2] for text in _texts(each, (*path, None), hidden)]
    return [(names_question(str(path[-1])), len(value), value)] if isinstance(value, str) else []


def _example(row: Row, series: Series, hidden: Collection[Steps]) -> FailedRow:
    """A row is shown by its question, or else by its longest text."""
    text = max(_texts(row.datapoint, (), hidden), default=(False, 0, ""))[2]
    result = row.results.get(series.name)
    reason = (result.error or result.rationale) if result else None
    return FailedRow(row.id, row.position, _short(text), reason and _short(reason))


def _short(text: str) -> str:
    return text if len(text) <= _EXAMPLE_LENGTH else f"{text[: _EXAMPLE_LENGTH - 1]}…"
