"""Progress bars, on standard error and only on a terminal."""

import sys
import time
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Self

from marksheet.cli.output import printable, tell
from marksheet.client.scoring import Progress
from marksheet.model.errors import counted
from marksheet.model.limits import MB
from marksheet.model.runs import Run

if TYPE_CHECKING:
    import rich.progress

# Short work ends before a bar could be read, and is spared importing one.
QUIET_SECONDS = 0.3


class _Line(NamedTuple):
    label: str
    done: int
    total: int | None
    amount: str


class Bars(Progress):
    """Shows each run's present stage. `runs` is the last state heard of.

    The module `then` is imported as soon as a run is under way, while this process has little else to do.
    """

    def __init__(self, then: str | None = None) -> None:
        self._then = then
        self.runs: list[Run] = []
        self._began: float | None = None
        self._display: rich.progress.Progress | None = None
        self._terminal = sys.stderr.isatty()
        if self._terminal:
            self.seconds = 0.2

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def read(self, done: int, total: int | None) -> None:
        self._show([_Line("Importing", done, total, f"{done / MB:,.0f} MB")])

    def noted(self, note: str) -> None:
        self.clear()
        tell(f"Note: {note}")

    def scored(self, runs: list[Run]) -> None:
        self.runs = runs
        if self._then:
            import_module(self._then)
        lines = [_line(run) for run in runs]
        if len(runs) > 1:
            lines = [each._replace(label=f"{printable(run.name)}  {each.label}") for run, each in zip(runs, lines)]
        self._show(lines)

    def clear(self) -> None:
        if self._display:
            self._display.stop()
            self._display = None

    def _show(self, lines: list[_Line]) -> None:
        self._began = self._began or time.monotonic()
        if not self._terminal or time.monotonic() - self._began < QUIET_SECONDS:
            return
        if self._display is None or len(self._display.tasks) != len(lines):
            self.clear()
            self._display = _display()
            for each in lines:
                self._display.add_task(each.label, total=each.total, completed=each.done, amount=each.amount)
            self._display.start()
        for bar, each in zip(self._display.tasks, lines):
            if bar.description != each.label:
                # The speed of one stage says nothing of the next.
                self._display.reset(bar.id, total=each.total, completed=each.done, description=each.label, amount="")
            self._display.update(bar.id, completed=each.done, amount=each.amount)


def _line(run: Run) -> _Line:
    calling = run.task and run.task.status == "running"
    steps = [run.task] if run.task and calling else run.executions
    done, total = sum(step.summary.done for step in steps), run.rows * len(steps)
    facts = [f"{done:,} of {total:,}"]
    if calling and steps[0].summary.errors:
        facts.append(f"{steps[0].summary.errors:,} failed")
    usages = [each.usage for each in steps if each.usage and each.status == "running"]
    if waiting := sum(each.waiting for each in usages):
        waited = max(each.waited for each in usages)
        facts.append(f"waiting for {counted(waiting, 'call')}" + (f" ({waited:,} s)" if waited else ""))
    if batched := sum(each.batched for each in usages):
        facts.append(f"{counted(batched, 'call')} in batches, which go on after Ctrl-C")
    if retries := sum(each.retries for each in usages):
        facts.append(f"{retries:,} retried")
    if run.group_id and run.status != "running":
        facts.append(run.status)
    stage = "Scoring" if not calling else "Generating" if usages else "Calling the task"
    return _Line(stage, done, total, ", ".join(facts))


def _display() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=30),
        progress.TaskProgressColumn(),
        "{task.fields[amount]}",
        progress.TimeRemainingColumn(compact=True),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,
    )
