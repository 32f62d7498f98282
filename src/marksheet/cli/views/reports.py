"""A run's figures, group by group."""

from collections.abc import Sequence

from msgspec import structs
from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views import classes, trials
from marksheet.cli.views.runs import heading
from marksheet.cli.views.screen import draw, indented, line, table
from marksheet.client.comparisons import group_name, level
from marksheet.model.analysis import Figures, Report
from marksheet.model.runs import Run
from marksheet.model.totals import Summary
from marksheet.stats.wording import span

HEADERS = [">Mean", ">95% interval", ">Scored", ">Abstained", ">Errors"]


def cells(figures: Figures | Summary) -> Sequence[str | Text]:
    return [
        Text(level(figures.mean, figures.pass_rate), "bold"),
        span(figures.ci, figures.pass_rate) if figures.ci else "-",
        f"{figures.scored:,}",
        Text(f"{figures.abstained:,}", "yellow" if figures.abstained else "dim"),
        Text(f"{figures.errors:,}", "red" if figures.errors else "dim"),
    ]


def _at(chances: list[float] | None, k: int) -> str:
    return level(chances[k - 1] if chances and len(chances) >= k else None, True)


def report(run: Run, found: Report) -> None:
    parts: list[RenderableType] = [*heading(structs.replace(run, trial_of=found.trial_of))]
    for name in (one.evaluator for one in found.groups[0].evaluators):
        series = run.series_behind(name)
        own = [(group, one) for group in found.groups for one in group.evaluators if one.evaluator == name]
        rows = [[line(group_name(group.kind, group.name), limit=60), *cells(one)] for group, one in own]
        title = line(name, "bold cyan")
        if series.output.direction == "MINIMIZE":
            title = Text("  ").join([title, Text("lower is better", "dim")])
        headers = ["Group", *HEADERS]
        if len(own) > 1 and (k := len(own[0][1].pass_all or ())) > 1:
            headers += [f">pass@{k}", f">pass^{k}"]
            rows = [[*row, _at(one.pass_any, k), _at(one.pass_all, k)] for row, (_, one) in zip(rows, own)]
        parts += ["", title, indented(table(headers, rows))]
        parts += [indented(line(note, "dim")) for note in dict.fromkeys(one.note for _, one in own) if note]
        parts += map(indented, trials.lines(own[0][1], series.output.direction == "MINIMIZE"))
    parts += [part for each in found.classes for part in classes.lines(each)]
    draw(*parts, *(part for note in found.notes for part in ("", line(note, "yellow", 1000))))
