"""The kinds into which a judge sorted a run's failures."""

from rich.console import RenderableType

from marksheet.cli.views.screen import draw, indented, line
from marksheet.model.errors import counted
from marksheet.model.kinds import Sorting
from marksheet.stats.wording import figure, usage_lines


def sorting(found: Sorting) -> None:
    run, step = found.run, found.run.executions[0]
    some = f"{found.sorted:,} of " if found.unsorted else ""
    parts: list[RenderableType] = ["", line(f"{some}{counted(run.rows, 'failure')} by kind, model-labelled", "bold")]
    for kind in found.kinds:
        if kind.rows:
            share = figure(kind.rows / found.sorted, True) + (" of those sorted" if found.unsorted else "")
            parts += ["", line(f"{kind.name}: {counted(kind.rows, 'row')}, {share}", "bold")]
            parts += [indented(line(kind.description))] if kind.description else []
            parts += [indented(line(f"{each.id}: {each.rationale or ''}", "dim", 160)) for each in kind.examples]
    parts.append("")
    if found.unsorted:
        errors = [group.message for group in step.summary.common_errors[:1]]
        parts.append(line(" ".join([f"Without a kind: {counted(found.unsorted, 'row')}.", *errors]), "yellow"))
    parts += map(line, usage_lines(step.usage) if step.usage else ())
    draw(
        *parts,
        line(f"Run {run.id} has the kinds that were given. To sort other failures alike, give --kinds {found.judge}."),
    )
