"""The groups in which failures gather, on the terminal."""

import shlex

from rich.console import RenderableType

from marksheet.cli.views.screen import block, draw, indented, line
from marksheet.model.errors import counted
from marksheet.model.explanations import Explanation
from marksheet.model.runs import Run


def report(run: Run, found: Explanation) -> None:
    parts: list[RenderableType] = [line(f"Run {run.id}, {found.evaluator}: {found.headline}", "bold")]
    for number, group in enumerate(found.groups, 1):
        cases = "" if group.cases is None else f" in {counted(group.cases, 'case')}"
        figures = (
            f"{group.failed:,} of {counted(group.counted, 'row')}{cases} {found.verb}: {group.rate:.1%}, against "
            f"{group.rest_rate:.1%} of the rest. That is {group.failed / found.failed:.0%} of all that {found.verb}."
        )
        parts += ["", block(f"{number}. {group.rule}", "bold"), indented(line(figures))]
        for each in group.examples:
            parts.append(indented(line(f"{each.id}: {each.text}" if each.text else each.id, "dim", 76)))
            parts += [indented(indented(line(each.reason, "dim", 74)))] if each.reason else []
    left_out = [f"Not searched, as output: {', '.join(found.left_out)}."] if found.left_out else []
    draw(*parts, "", *(block(note, "dim") for note in [*found.notes, *left_out]))
    if found.groups:
        words = ["marksheet", "slice", "create", run.dataset, "NAME", "--where", found.groups[0].rule]
        draw(block(f"To follow a group in later runs: {shlex.join(words)}"), wrap=False)
