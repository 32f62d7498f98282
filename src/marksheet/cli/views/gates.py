"""The checks of a run's gates."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views.screen import draw, indented, line
from marksheet.model.analysis import Check
from marksheet.model.errors import counted

_STYLES = {"pass": "green", "fail": "bold red", "inconclusive": "yellow"}


def report(checks: Sequence[Check], after_run: bool = False) -> None:
    parts: list[RenderableType] = [""] if after_run else []
    for check in checks:
        words = [Text(check.outcome.upper(), _STYLES[check.outcome]), line(check.evaluator, "bold cyan")]
        words.append(line(check.condition))
        if check.outcome == "inconclusive":
            words.append(Text(f"counts as a {'pass' if check.passed else 'failure'}", "dim"))
        parts += [Text("  ").join(words), indented(line(check.message, limit=1000))]
    failed, total = sum(not check.passed for check in checks), counted(len(checks), "check")
    draw(
        *parts, "", Text(f"{failed:,} of {total} failed.", "bold red") if failed else Text(f"{total} passed.", "green")
    )
