"""Progress bars, on standard error and only on a terminal."""

import sys
import time
from importlib import import_module
from typing import TYPE_CHECKING, Self

from marksheet.cli.output import counted, tell
from marksheet.client.scoring import Progress
from marksheet.model.limits import MB
from marksheet.model.runs import Run

if TYPE_CHECKING:
    import rich.progress

# Short work ends before a bar could be read, and is spared importing one.
QUIET_SECONDS = 0.3


class Bars(Progress):
    """Shows one stage at a time. `run` is the last state heard of.

    The module `then` is imported as soon as a run is under way, while this process has little else to do.
    """

    def __init__(self, then: str | None = None) -> None:
        self._then = then
        self.run: Run | None = None
        self._stage = ""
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
        self._show("Importing", done, total, f"{done / MB:,.0f} MB")

    def noted(self, note: str) -> None:
        self.clear()
        tell(f"Note: {note}")

    def scored(self, run: Run) -> None:
        self.run = run
        if self._then:
            import_module(self._then)
        if run.task and run.task.status == "running":
            calls = run.task.summary
            failed = f", {calls.errors:,} failed" if calls.errors else ""
            self._show("Calling the task", calls.done, run.rows, f"{calls.done:,} of {run.rows:,}{failed}")
            return
        done = sum(execution.summary.done for execution in run.executions)
        total = run.rows * len(run.executions)
        usages = [each.usage for each in run.executions if each.usage and each.status == "running"]
        waiting, retries = sum(each.waiting for each in usages), sum(each.retries for each in usages)
        awaited = f", waiting for {counted(waiting, 'call')}" if waiting else ""
        if waited := max((each.waited for each in usages), default=0):
            awaited += f" ({waited:,} s)"
        self._show(
            "Scoring", done, total, f"{done:,} of {total:,}{awaited}" + (f", {retries:,} retried" if retries else "")
        )

    def clear(self) -> None:
        if self._display:
            self._display.stop()
            self._display = None

    def _show(self, stage: str, done: int, total: int | None, amount: str) -> None:
        self._began = self._began or time.monotonic()
        if not self._terminal or time.monotonic() - self._began < QUIET_SECONDS:
            return
        if self._display is None or stage != self._stage:
            self.clear()
            self._stage, self._display = stage, _display()
            self._display.add_task(stage, total=total, completed=done, amount=amount)
            self._display.start()
        self._display.update(self._display.task_ids[0], completed=done, amount=amount)


def _display() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        "{task.description}",
        progress.BarColumn(bar_width=30),
        progress.TaskProgressColumn(),
        "{task.fields[amount]}",
        progress.TimeRemainingColumn(compact=True),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,
    )
