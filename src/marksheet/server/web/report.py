"""A run's report as one file, which has no script and loads nothing."""

import base64
import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup
from msgspec import structs

from marksheet.datasets.outputs import replacing
from marksheet.model.analysis import Agreement
from marksheet.model.browsing import RowPage, RowQuery
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Run, Series
from marksheet.server.web.rendering import render
from marksheet.service import Service

_WORST = 25
_ERRORS = 10
_FOLDER = Path(__file__).parent


class Examples(NamedTuple):
    """The first of some rows. `which` says what they all are, after their number."""

    title: str
    series: Series
    found: RowPage
    which: str


def _good_enough(service: Service, run: Run, series: Series, minimized: bool) -> tuple[float, str]:
    """The score from which a row has nothing to answer for, and the words for the rows that fall short of it."""
    output, side = series.output, "above" if minimized else "below"
    best = output.lower if minimized else output.upper
    if scores := [choice.score for choice in output.values if choice.score is not None]:
        best = min(scores) if minimized else max(scores)
    if output.threshold is not None:
        return output.threshold, f"{side} the threshold of {output.threshold:g}"
    if series.summary.pass_rate and best in (None, float(not minimized)):
        return float(not minimized), "that scored 0" if output.direction == "NONE" else "that failed"
    if best is not None:
        return best, f"{side} the best possible score, {best:g}"
    (top,) = service.browsing.page(run.id, RowQuery(series.name, sort="lowest" if minimized else "highest"), 0, 1).rows
    best = top.results[series.name].score or 0.0
    return best, f"{side} the run's best score, {best:g}"


def _worst(service: Service, run: Run, series: Series) -> Examples:
    query, title, which = RowQuery(series.name, outcome="scored"), "First rows", "with a label"
    if series.summary.mean is not None:
        minimized = series.output.direction == "MINIMIZE"
        enough, which = _good_enough(service, run, series, minimized)
        if minimized:
            query = structs.replace(query, sort="highest", min_score=math.nextafter(enough, math.inf))
        else:
            query = structs.replace(query, sort="lowest", max_score=math.nextafter(enough, -math.inf))
        title = f"{query.sort.capitalize()} scores"
    return Examples(f"{title} of {series.name}", series, service.browsing.page(run.id, query, 0, _WORST), which)


def _examples(service: Service, run: Run) -> Iterator[Examples]:
    for step in run.executions:
        # The series of a step share its errors.
        if (first := step.series[0]).summary.errors:
            errors = service.browsing.page(run.id, RowQuery(first.name, outcome="error"), 0, _ERRORS)
            yield Examples(f"Errors of {step.name}", first, errors, "in error")
        # The rows that fail a threshold are already the worst of the series that has it.
        own = (each for each in step.series if each.key is None or not step.output.derives(each.key))
        yield from (_worst(service, run, each) for each in own if each.summary.scored)


def _corrected(service: Service, run: Run) -> list[Agreement]:
    """Measuring reads every id, so it is done only where a sample was drawn."""
    found: list[Agreement] = []
    for series in run.series:
        # Some series cannot be measured against labels.
        with suppress(InvalidInput):
            if service.analysis.sample(run.id, series.name):
                found += service.analysis.agreement(run.id, evaluator=series.name, disputes=0)
    return [each for each in found if each.corrected]


def _style() -> str:
    """The sheets that every page has."""
    frame = (_FOLDER / "templates" / "base.html").read_text(encoding="utf-8")
    return "".join((_FOLDER / name).read_text(encoding="utf-8") for name in re.findall(r"static/\w+\.css", frame))


def write(service: Service, run: Run, path: Path, by: str | None = None) -> None:
    """The scores, what gave them, their breakdown by split, slice and the field `by`, and the worst rows."""
    style = _style()
    with replacing(path, "report") as file:
        page = render(
            "report.html",
            visit=None,
            run=run,
            report=service.analysis.report(run.id, by),
            by=by,
            descriptions=service.analysis.descriptions(run.id),
            corrected=_corrected(service, run),
            examples=[each for each in _examples(service, run) if each.found.rows],
            style=Markup(style),
            digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        )
        file.write(page)
