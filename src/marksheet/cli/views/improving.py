"""A judge with new examples, against the judge as it was."""

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views.runs import heading
from marksheet.cli.views.screen import draw, line, table
from marksheet.model.errors import counted
from marksheet.model.improving import Improvement
from marksheet.model.runs import Run
from marksheet.stats.wording import figure


def report(run: Run, found: Improvement) -> None:
    parts: list[RenderableType] = [*heading(run), ""]
    if found.examples:
        cells = [
            [line(each.id, limit=30), line(each.label, limit=30), line(" | ".join(each.shown.values()), limit=70)]
            for each in found.examples
        ]
        parts += [table(["Example", "Label", "Shown"], cells), ""]
    if (change := found.change) and change.base is not None and change.new is not None:
        interval = f" (95% interval {100 * change.ci[0]:+.1f} to {100 * change.ci[1]:+.1f})" if change.ci else ""
        parts += [
            Text(f"Agreement {figure(change.base, True)} before, {figure(change.new, True)} after", "bold"),
            f"{100 * (change.new - change.base):+.1f} points{interval}: {change.verdict}",
            f"Of {counted(change.paired, 'row')} held out, {change.improved:,} became right and "
            f"{change.regressed:,} became wrong",
        ]
    parts += [line(note, "yellow", 1000) for note in found.notes]
    if found.version:
        parts.append(line(f"Adopted as {found.version} of {found.evaluator}."))
    elif found.change:
        parts.append(Text(f"Nothing uses it yet. To adopt it: marksheet improve {run.id} --adopt", "dim"))
    else:
        parts.append(Text(f"To finish it: marksheet resume {run.id}, then marksheet improve {run.id}", "dim"))
    draw(*parts)
