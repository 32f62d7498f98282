"""A watch's scores by period, and its failing rows, on the terminal."""

import shlex

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views.screen import block, draw, line, table
from marksheet.datasets.text import as_text
from marksheet.model.errors import counted
from marksheet.model.periods import By, FailedRows, History, Period, PeriodScores, title
from marksheet.stats.periods import remark
from marksheet.stats.wording import figure, span


def _cells(series: History, period: Period, by: By) -> list[str | Text]:
    return [
        title(period.start, by),
        *(f"{count:,}" for count in (period.rows, period.scored, period.errors)),
        "" if period.mean is None else figure(period.mean, series.pass_rate),
        span(period.ci, series.pass_rate) if period.ci else "",
        line(remark(series, period), "bold red" if period.worse else "dim"),
    ]


def scores(found: PeriodScores) -> None:
    parts: list[RenderableType] = []
    headers = [f"{found.by.title()} (UTC)", ">Rows", ">Scored", ">Errors", ">Mean", "95% interval", ""]
    for series in (each for each in found.series if each.periods):
        rows = (_cells(series, period, found.by) for period in series.periods)
        parts += ["", line(series.evaluator, "bold"), table(headers, rows)]
        for period in [each for each in series.periods if each.worse][-1:]:
            since, until = (f"{moment:%Y-%m-%dT%H:%M}" for moment in (period.start, period.end))
            words = ["marksheet", "failures", found.dataset, series.evaluator, "--since", since, "--until", until]
            parts.append(block(f"To see what failed: {shlex.join(words)}", "dim"))
    nothing = (
        f"No row of {found.dataset} was watched from {title(found.since, found.by)} to {title(found.until, found.by)} "
        f"UTC. Look earlier with --at, or start with: {shlex.join(['marksheet', 'watch', found.dataset])}"
    )
    draw(*(parts[1:] or [block(nothing)]), wrap=False)


def failures(evaluator: str, found: FailedRows) -> None:
    verb = "failed" if found.only_failures else "had a score of"
    between = f"from {title(found.since, 'hour')} to {title(found.until, 'hour')} UTC"
    parts: list[RenderableType] = [line(f"{counted(found.total, 'row')} {verb} {evaluator} {between}.", "bold")]
    rows: list[list[str | Text]] = [
        [
            each.id,
            each.label or f"{each.score:g}",
            *(line(as_text(each.data.get(name, "")), limit=40) for name in ("input", "output")),
            line(each.rationale or "", limit=60),
        ]
        for each in found.rows
    ]
    parts += [table(["Id", "Result", "Input", "Output", "Why"], rows)] if rows else []
    parts += [] if found.only_failures else [line("The worst come first. Say which fail with --worse-than.", "dim")]
    draw(*parts, wrap=False)
