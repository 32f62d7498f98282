"""The page that shows several runs in one table, with score against cost, and one row as each run has it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from starlette.responses import Response

from marksheet.client import standings as words
from marksheet.model.browsing import Row
from marksheet.model.datasets import LATENCY, UID
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.standings import Contender, SideBySide, Standing, Standings
from marksheet.server.web.charts import place
from marksheet.server.web.compare import OFFERED, Paired
from marksheet.server.web.pages import Visit, page, redirect
from marksheet.server.web.runs import Id
from marksheet.server.web.transcripts import holds_conversation
from marksheet.stats.wording import dollars, figure

PATH = "/compare/table"
_TICKS = (0.0, 0.5, 1.0)
# Costs that differ by more than this factor would crowd all but the dearest into one corner.
_LOG_FROM = 20


class Asked(Paired):
    """The runs are `runs`, as numbers with commas between, or the ticked ones, or those of the run `group`'s group."""

    runs: str = ""
    run: list[Id] = []
    group: Id | None = None
    dataset: Id | None = None
    rows: Literal["disputed", "all"] = "disputed"

    @property
    def ids(self) -> list[int | str]:
        parts = [each.strip() for each in self.runs.split(",") if each.strip()]
        if not all(each.isascii() and each.isdigit() and len(each) < 10 for each in parts):
            raise InvalidInput(f"The runs cannot be {shown(self.runs)}. Give their numbers, with commas between.")
        return list(dict.fromkeys(map(int, parts)))


class Dot(NamedTuple):
    run: Contender
    score: Standing
    across: str
    x: float
    y: float
    top: float
    bottom: float


class Plot(NamedTuple):
    """`xs` name the left, middle and right, and `ys` the top, middle and bottom."""

    across: str
    xs: list[str]
    ys: list[str]
    dots: list[Dot]


def plot(found: Standings, evaluator: str) -> Plot | None:
    """Score against cost or, without prices, against latency. Cost is by row, since runs may differ in size."""
    scored = [(run, own, own.mean) for run in found.runs if (own := run.score(evaluator)) and own.mean is not None]
    points = [(run, own, mean, 1000 * run.cost_per_row) for run, own, mean in scored if run.cost_per_row is not None]
    title, text = "Cost of 1,000 rows", dollars if points else words.duration
    if not points:
        title = "Median latency"
        points = [(run, own, mean, run.latency.median) for run, own, mean in scored if run.latency]
    if not points:
        return None
    least, most = min(x for *_, x in points), max(x for *_, x in points)
    is_log = least > 0 and most > _LOG_FROM * least
    left, right = (math.log(least / 1.5), math.log(most * 1.5)) if is_log else (0.0, most * 1.1 or 1.0)
    ends = [end for _, own, mean, _ in points for end in own.ci or (mean,)]
    low, high = min(ends), max(ends)
    dots = []
    for run, own, mean, x in points:
        heights = (100 - place(y, low, high) for y in (mean, *reversed(own.ci or (mean, mean))))
        dots.append(Dot(run, own, text(x), place(math.log(x) if is_log else x, left, right), *heights))
    xs = (left + (right - left) * share for share in _TICKS)
    is_rate = all(dot.score.pass_rate for dot in dots)
    return Plot(
        title + " (log scale)" * is_log,
        [text(math.exp(x) if is_log else x) for x in xs],
        [figure(high * (1 - share) + low * share, is_rate) for share in _TICKS],
        dots,
    )


def split(rows: Sequence[Row | None], outputs: set[str]) -> tuple[dict[str, Any], list[str]]:
    """The fields that are the same in every run, and the names of the rest, outputs and other texts first."""
    points = [row.datapoint for row in rows if row]
    names = [name for name in dict.fromkeys(name for each in points for name in each) if name not in ("id", UID)]
    same = {
        name: points[0][name]
        for name in names
        if name not in outputs and all(name in each and each[name] == points[0].get(name) for each in points)
    }

    def is_text(name: str) -> bool:
        return any(isinstance(each.get(name), str) or holds_conversation(each.get(name)) for each in points)

    return same, sorted((name for name in names if name not in same), key=lambda n: (n not in outputs, not is_text(n)))


def measure(name: str, value: float) -> str:
    if name == LATENCY:
        return words.duration(value)
    return np.format_float_positional(value, 4, fractional=False, trim="-") if abs(value) < 1 else str(value)


def _case(visit: Visit, asked: Asked, evaluator: str) -> tuple[SideBySide | None, bool]:
    """With whether only the rows in dispute are counted. The table's notes say why runs cannot be paired."""
    with suppress(InvalidInput):
        for disputed in [evaluator, None][asked.rows == "all" :]:
            if (case := visit.service.analysis.side_by_side(asked.ids, asked.offset, disputed, asked.matching)).total:
                return case, disputed is not None
    return None, False


def show(visit: Visit) -> Response:
    service, asked = visit.service, visit.query(Asked)
    if picked := asked.run or [run.id for run in (service.variants.of_run(asked.group) if asked.group else ())]:
        changes = {"runs": ",".join(map(str, sorted(picked))), "run": None, "group": None}
        return redirect(PATH, **{**visit.request.query_params, **changes})
    found = service.analysis.standings(asked.ids, asked.matching, must_pair=False) if asked.ids else None
    runs = [service.runs.get(each) for each in asked.ids]
    listed = service.runs.list(OFFERED, runs[0].dataset_id if runs else asked.dataset)
    offered = {run.id: run for run in (*listed, *runs)}
    values: dict[str, Any] = {"asked": asked, "found": found, "runs": runs, "offered": offered.values()}
    if found and found.evaluators:
        chosen = next((each for each in found.evaluators if each.name == asked.evaluator), found.evaluators[0])
        has_results = any(own.scored + own.errors for run in found.runs if (own := run.score(chosen.name)))
        is_ready = has_results and all(run.status != "running" for run in runs)
        case, disputed = _case(visit, asked, chosen.name) if is_ready else (None, False)
        values |= {"chosen": chosen, "plot": plot(found, chosen.name), "case": case, "disputed": disputed}
        if case and case.rows:
            values["same"], values["own"] = split(case.rows, set(case.outputs))
    return visit.render("standings.html", say=words, measure=measure, **values)


ROUTES = [page(PATH, show)]
