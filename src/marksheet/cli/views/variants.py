"""The end of a run of variants, and what one would cost."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from msgspec import structs
from rich.console import RenderableType

from marksheet.cli.views import gates, standings
from marksheet.cli.views.judges import example, guesses, likely_cost
from marksheet.cli.views.screen import draw, indented, line, table
from marksheet.model.analysis import Check
from marksheet.model.errors import counted
from marksheet.model.judges import Estimate, Usage
from marksheet.model.runs import Run
from marksheet.model.standings import Standings
from marksheet.stats.wording import usage_lines


def report(runs: Sequence[Run], found: Standings, checks: Mapping[int, list[Check]]) -> None:
    draw(line(f"{counted(len(runs), 'variant')} on {counted(runs[0].rows, 'row')} of {runs[0].dataset}", "bold"), "")
    standings.report(found)
    used = reduce(Usage.plus, (step.usage for run in runs for step in run.everything if step.usage), Usage())
    # A judge's consistency is its own, and has no sum.
    paid = usage_lines(structs.replace(used, repeated=0, compared=0))
    draw(*(line(each, "dim") for each in paid), *(part for run in runs for part in _errors(run)))
    for run in runs:
        if run.id in checks:
            draw("", line(run.name, "bold"))
            gates.report(checks[run.id])


def _errors(run: Run) -> Iterator[RenderableType]:
    """The commonest of each step. An evaluator's errors begin with the task's, which are told once."""
    passed_on = run.task.summary.errors if run.task else 0
    failing = [step for step in run.everything if step.summary.errors > (0 if step is run.task else passed_on)]
    if failing:
        yield from ("", line(f"{run.name} (marksheet show {run.id})", "bold"))
    for step in failing:
        first = step.summary.common_errors[0]
        count = counted(step.summary.errors, "error")
        yield indented(line(f"{step.name}: {count}, as in row {first.example_id}: {first.message}", "red"))


def estimates(found: Mapping[str, list[Estimate]]) -> None:
    steps = [(name, each) for name, own in found.items() for each in own]
    # Variants that differ only in their model send the same messages.
    shown = {repr(each.example): (name, each) for name, each in reversed(steps) if each.name == "task"}
    parts = [part for name, each in reversed(shown.values()) for part in example(name, each)]
    rows = [
        (name, each.name, *(f"{n:,}" for n in (each.calls, each.cached, each.errors)), likely_cost([each]))
        for name, each in steps
    ]
    every = [each for _, each in steps]
    calls = counted(sum(each.calls for each in every), "call")
    draw(*parts)
    draw(table(["Run", "Step", ">Calls", ">Cached", ">Errors", ">Cost"], rows), wrap=False)
    draw(
        "",
        line(f"In all: {calls}. Cost: {likely_cost(every)}.", "bold"),
        *guesses(every),
    )
