"""The end of a run of variants, and what one would cost."""

from collections.abc import Mapping, Sequence

from marksheet.cli.output import counted
from marksheet.cli.views import gates
from marksheet.cli.views import runs as run_view
from marksheet.cli.views.screen import draw, line, table
from marksheet.model.analysis import Check
from marksheet.model.judges import Estimate
from marksheet.model.runs import Run
from marksheet.stats.wording import dollars


def report(runs: Sequence[Run], checks: Mapping[int, list[Check]]) -> None:
    for run in runs:
        run_view.report(run, {}, {})
    for run in runs:
        if run.id in checks:
            draw("", line(run.name, "bold"))
            gates.report(checks[run.id])


def estimates(found: Mapping[str, list[Estimate]]) -> None:
    steps = [(name, each) for name, own in found.items() for each in own]
    rows = [
        (name, each.name, *(f"{n:,}" for n in (each.calls, each.cached, each.errors)), dollars(each.cost))
        for name, each in steps
    ]
    calls = counted(sum(each.calls for _, each in steps), "call")
    draw(table(["Run", "Step", ">Calls", ">Cached", ">Errors", ">Cost"], rows), f"In all: {calls}.")
