"""pass@k, pass^k and the flaky cases of a pass rate."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views.screen import line, table
from marksheet.model.trials import Reliability
from marksheet.stats import reliability
from marksheet.stats.wording import figure

_FLAKY_SHOWN = 10


def lines(found: Reliability, lower_is_better: bool) -> Iterator[RenderableType]:
    if not (rows := reliability.shown(found)):
        return
    cells = [[str(k), figure(some, True), figure(every, True), f"{cases:,}"] for k, some, every, cases in rows]
    yield table([">k", ">pass@k (any)", ">pass^k (all)", ">Cases"], cells)
    yield from (line(note, "dim") for note in reliability.notes(found, lower_is_better))
    if not found.flaky or not found.flaky_count:
        yield Text("No case is flaky.", "dim")
        return
    named = [
        line(each.case, limit=40) + Text(f" ({each.passed}/{each.trials})", "dim")
        for each in found.flaky[:_FLAKY_SHOWN]
    ]
    more = f", and {found.flaky_count - len(named):,} more" * (found.flaky_count > len(named))
    yield Text(f"{found.flaky_count:,} flaky, with trials passed: ", "yellow") + Text(", ").join(named) + more
