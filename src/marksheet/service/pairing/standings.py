"""Several runs in one table: each one's own figures, and its place among the others."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from marksheet.model.analysis import Figures, Matching
from marksheet.model.classes import MACRO_F1
from marksheet.model.errors import InvalidInput
from marksheet.model.remedies import remedy
from marksheet.model.runs import Run, Series, series_name
from marksheet.model.standings import Contender, Contest, Standing, Standings
from marksheet.model.totals import Summary
from marksheet.service.classes import Classified
from marksheet.service.pairing.lineup import Lineup, task_of
from marksheet.service.pairing.runs import mismatch
from marksheet.service.views import RunView
from marksheet.stats import ranking
from marksheet.stats.gates import extreme
from marksheet.stats.intervals import bounds_of
from marksheet.stats.ranking import Entrant, Place
from marksheet.stats.scores import Mask

# By the name of the series, and then by the run.
Places = dict[str, dict[int, Place]]


def _listed(ids: Sequence[int]) -> str:
    return f"run{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}"


def _whole(run: Run) -> list[Series]:
    """The series that went through every row. Others are no fair sample, least of all if their scores stopped them."""
    if run.status == "decided" or (run.task and run.task.status != "completed"):
        return []
    return [each for each in run.series if each.status == "completed"]


def _ranked(lineup: Lineup, series: list[Series], notes: list[str]) -> dict[int, Place]:
    name, output = series[0].name, series[0].output
    if reason := next(filter(None, (mismatch(*pair) for pair in combinations(series, 2))), None):
        notes.append(f"{reason} So no run is marked for it.")
        return {}
    if any(each.output.direction == "NONE" for each in series):
        notes.append(f"{name} does not say which way is better, so no run is marked for it.")
        return {}
    is_rate = all(each.summary.pass_rate for each in series if each.summary.numbers)
    lower_is_better = output.direction == "MINIMIZE"
    ends = [extreme(each, lower_is_better) for each in series if each.summary.numbers]
    known = [end for end in ends if end is not None]
    worst = (max if lower_is_better else min)(known) if known and len(known) == len(ends) else None
    bounds = min(bounds_of(each.output)[0] for each in series), max(bounds_of(each.output)[1] for each in series)

    def entrant(one: Series, changed: Mask | None = None) -> Entrant:
        side, units = lineup.side(one, changed), lineup.units(one.run_id)
        if worst is None:
            return Entrant(side.score, units, side.error)
        side.score[side.error] = worst
        return Entrant(side.score, units)

    def ranks(places: list[Place]) -> str:
        return str([each.rank for each in places])

    entrants = list(map(entrant, series))
    found = ranking.places(entrants, is_rate, output.direction, bounds)
    for index, one in enumerate(series):

        def given(changed: Mask, index: int = index) -> str:
            others = [*entrants[:index], entrant(series[index], changed), *entrants[index + 1 :]]
            return ranks(ranking.places(others, is_rate, output.direction, bounds))

        if one.run_id in lineup.pairings:
            lineup.pairings[one.run_id].cases.confirm(ranks(found), given)
    notes += _caveats(series, found, worst)
    return {one.run_id: place for one, place in zip(series, found)}


def _caveats(series: list[Series], places: list[Place], worst: float | None) -> Iterator[str]:
    name, first = series[0].name, series[0]
    if not any(each.rank for each in places):
        if any(each.summary.numbers for each in series):
            yield f"{name}: the runs scored different rows, and those do not show one run to be the best."
        return
    if any(each.summary.errors for each in series):
        counted = "have no worst score, and are left out" if worst is None else "count as the worst possible score"
        yield f"{name}: a mean leaves out errors. For the marks, they {counted}."
    fewest = min(each.paired for each in places if each.paired)
    if fewest < max(each.summary.done for each in series):
        yield f"{name}: each mark is from the rows that the run and the best both scored, as few as {fewest:,}."
    for what, differs in (
        ("evaluator version", lambda each: each.fingerprint != first.fingerprint),
        ("input mapping", lambda each: each.mapping != first.mapping),
        ("choice of labels, bounds or threshold", lambda each: each.output != first.output),
    ):
        if unlike := [each.run_id for each in filter(differs, series)]:
            yield f"{name}: {_listed(unlike)} used another {what} than run {first.run_id}."


def _places(lineup: Lineup, names: Sequence[str], notes: list[str]) -> Places:
    for run, pairing in lineup.pairings.items():
        notes += pairing.cases.notes
        if changed := int(pairing.cases.changed.sum()):
            notes.append(
                f"Rows of run {run} that count for no mark, because their question or reference is another in run "
                f"{lineup.anchor.run.id}: {changed:,}."
            )
    if lineup.pairings and all(len(lineup.series(name)) < 2 for name in names):
        raise InvalidInput("The runs share no evaluator. Score them with the same evaluator, under the same name.")
    whole = [each for view in lineup.views for each in _whole(view.run)]
    shared = {name: series for name in names if len(series := [each for each in whole if each.name == name]) > 1}
    return {name: _ranked(lineup, series, notes) for name, series in shared.items()}


def _withhold_best(views: Sequence[RunView], places: Places, notes: list[str]) -> None:
    """The best of the marked runs is not the table's best while one that stopped short leads it."""
    for name, placed in places.items():
        series = [each for view in views for each in view.run.series if each.name == name]
        sign = -1 if any(each.output.direction == "MINIMIZE" for each in series if each.run_id in placed) else 1
        means = {each.run_id: sign * each.summary.mean for each in series if each.summary.mean is not None}
        best = max((means[run] for run in means if placed.get(run, Place()).rank == "best"), default=np.inf)
        if ahead := [run for run in means if run not in placed and means[run] > best]:
            placed.update({run: Place() for run, place in placed.items() if place.rank != "behind"})
            notes.append(
                f"{name}: no run is marked best, since {_listed(ahead)} scored better so far. "
                f"Score the rest with {remedy('resume', ahead[0])}."
            )


def _errors(view: RunView) -> int:
    failing = [each for each in view.run.everything if each.summary.errors]
    if len(failing) < 2:
        return sum(each.summary.errors for each in failing)
    failed = np.zeros(view.run.rows, np.bool_)
    for step in failing:
        scores = view.scores(step.series[0], ("position", "error"))
        failed[scores.position[scores.error]] = True
    return int(failed.sum())


def _own(view: RunView, series: Series) -> Summary | Figures:
    if view.trial_of == view.run.trial_of:
        return series.summary
    scores = view.scores(series, ("position", "score", "label", "error"))
    return scores.figures(np.arange(len(scores.table)), view.units())


def _contender(view: RunView, places: Places) -> Contender:
    run, scores = view.run, []
    for series in run.series:
        own, place = _own(view, series), places.get(series.name, {}).get(run.id, Place())
        scores.append(
            Standing(
                series.name,
                own.scored,
                own.abstained,
                own.errors,
                own.mean,
                own.ci,
                own.pass_rate,
                *place,
                **own.reliability(),
            )
        )
        if series.classifies:
            macro, counts = (
                Classified(view, series).macro_f1(np.arange(run.rows)),
                (own.scored, own.abstained, own.errors),
            )
            scores.append(Standing(series_name(series.name, MACRO_F1), *counts, macro.mean, macro.ci, False))
    paid = [each.usage for each in run.everything if each.usage]
    # Outputs that were scored again cost what they did, but a part of them has no figures of its own.
    made = task.summary if (task := task_of(view)) and (task is run.task or task.summary.done == run.rows) else None
    return Contender(
        run=run.id,
        name=run.name,
        status=run.status,
        rows=run.rows,
        errors=_errors(view),
        cost=made.cost if made else None,
        cost_per_row=made.cost / made.done if made and made.cost is not None and made.done else None,
        spent=None if any(each.unpriced for each in paid) else sum((each.known_cost for each in paid), 0.0),
        latency=made.latency if made else None,
        scores=scores,
    )


def standings(views: Sequence[RunView], matching: Matching, must_pair: bool) -> Standings:
    directions = {each.name: each.output.direction for view in views for each in view.run.series}
    notes: list[str] = []
    trial_of, places = None, Places()
    try:
        if whole := [view for view in views if _whole(view.run)]:
            lineup = Lineup(whole, matching)
            trial_of, places = lineup.trial_of, _places(lineup, list(directions), notes)
            _withhold_best(views, places, notes)
    except InvalidInput as refusal:
        if must_pair:
            raise
        notes = [f"No run is marked. {refusal.message}"]
    if unfinished := [view.run.id for view in views if view.run.status != "completed"]:
        notes.insert(0, f"Only scores of all a run's rows are marked, and {_listed(unfinished)} did not complete.")
    classified = {each.name for view in views for each in view.run.series if each.classifies}
    contests = []
    for name, direction in directions.items():
        contests.append(Contest(name, direction))
        contests += [Contest(series_name(name, MACRO_F1), "MAXIMIZE")] if name in classified else []
    if classified and len(views) > 1:
        notes.append("Macro F1 is not marked. To test a difference in it, compare two runs.")
    return Standings([_contender(view, places) for view in views], contests, notes, trial_of)
