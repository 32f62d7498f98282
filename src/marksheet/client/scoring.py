"""Bringing a local file into a store, and following a run to its end."""

import difflib
import io
import math
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from msgspec import structs

from marksheet.model.datasets import Dataset, ImportOptions, Upload
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.judges import Usage
from marksheet.model.runs import Application, Execution, Run, RunRequest
from marksheet.stats.wording import batching_line, waiting_line

if TYPE_CHECKING:
    from marksheet.service import Service

STDIN = "-"
LONG_CALL_SECONDS = 5.0
_HEARING_OUT_SECONDS, _POLL_SECONDS = 35.0, 0.1
_REMINDER_SECONDS = 60.0


class Progress:
    """Hears how work is going. This one ignores it."""

    # How long to go without news of a run.
    seconds = 1.0

    def read(self, done: int, total: int | None) -> None:
        """So many bytes of the file have been read. A pipe has no total."""

    def noted(self, note: str) -> None:
        """The import or the run has something to tell the user."""

    def scored(self, runs: list[Run]) -> None:
        """The run, or each of its variants, has started, moved on or ended."""


class LongCalls:
    """Says why a step shows no progress: a frame function is in its one call, or a model is slow or failing."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._due = say, dict[int, float]()
        self._replied, self._told = dict[int, tuple[int, float]](), dict[tuple[int, bool], float]()

    def _watch_model(self, name: str, step: Execution, usage: Usage, now: float) -> None:
        replies, since = self._replied.get(step.id, (-1, now))
        if replies != usage.calls:
            self._replied[step.id], since = (usage.calls, now), now
        silent = usage.waiting and now - since >= LONG_CALL_SECONDS
        topic = step.id, bool(usage.last_failure)
        # A failure is told at once, and then only while nothing gets through.
        told = self._told.get(topic)
        if (usage.last_failure or silent) if told is None else now - max(told, since) >= _REMINDER_SECONDS:
            self._told[topic] = now
            self._say(f"{name}: {waiting_line(usage) or 'Waiting for its turn at the connection.'}")

    def watch(self, run: Run) -> None:
        now = time.monotonic()
        for step in run.everything:
            if step.status == "running" and step.usage:
                self._watch_model(f"{run.name}, {step.name}" if run.group_id else step.name, step, step.usage, now)
        for each in run.executions:
            way = each.batching
            if each.status != "running" or way is None or way.scope != "whole" or way.declared:
                continue
            if now >= self._due.setdefault(each.id, now + LONG_CALL_SECONDS):
                self._due[each.id] = math.inf
                self._say(f"{each.name}: {batching_line(way, running=True)}")


class _CountedFile(io.FileIO):
    def __init__(self, filename: str, progress: Progress) -> None:
        super().__init__(0 if filename == STDIN else filename, closefd=filename != STDIN)
        self.progress, self.done, self.total = progress, 0, os.fstat(self.fileno()).st_size or None

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        self.done = self.tell() if self.total else self.done + (count or 0)
        self.progress.read(self.done, self.total)
        return count


def is_file(data: str) -> bool:
    """Whether `data` names something to read, which wins over a stored dataset of the same name."""
    return data == STDIN or (os.path.exists(data) and not os.path.isdir(data))


def stored_dataset(service: "Service", data: str) -> Dataset:
    """The dataset that `data` names, given that it is not a file."""
    try:
        return service.datasets.get(data)
    except NotFound:
        names = [stored.name for stored in service.datasets.list()]
        remedy = f" {choices(data, names)}" if names and not Path(data).suffix else _nearest_file(Path(data))
        raise NotFound(f"{shown(data, 300)} is neither a file nor a stored dataset.{remedy}") from None


def _nearest_file(path: Path) -> str:
    try:
        near = difflib.get_close_matches(path.name, os.listdir(path.parent), n=1, cutoff=0.8)
    except (OSError, ValueError):
        return ""
    return f" Did you mean {shown(str(path.with_name(near[0])), 300)}?" if near else ""


def dataset_name(filename: str) -> str:
    """The dataset that a file goes to unless another is named."""
    if filename == STDIN:
        return "stdin"
    path = Path(filename)
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def opened_file(filename: str, progress: Progress) -> BinaryIO:
    try:
        return io.BufferedReader(_CountedFile(filename, progress))
    except OSError as error:
        raise InvalidInput(f"{filename}: {error.strerror}.") from None


def upload(service: "Service", options: ImportOptions, progress: Progress, opened: BinaryIO | None = None) -> Upload:
    """Stage the file that `options` names. `opened` is that file, if `opened_file` has given it already."""
    with opened or opened_file(options.read.filename, progress) as stream:
        cast(Any, stream).raw.progress = progress
        return upload_stream(service, stream, options, progress)


def upload_stream(service: "Service", stream: BinaryIO, options: ImportOptions, progress: Progress) -> Upload:
    staged = service.datasets.upload(stream, options)
    for note in staged.notes:
        progress.noted(note)
    return staged


def start(service: "Service", request: RunRequest, tasks: Mapping[str, Application] = {}) -> list[Run]:
    """`tasks` are variants by name, as `applications` gives them. Several make a group."""
    if len(tasks) > 1:
        return service.variants.start(request, dict(tasks))
    return [service.runs.start(with_task(request, tasks))]


def with_task(request: RunRequest, tasks: Mapping[str, Application]) -> RunRequest:
    """The request of the first variant, if there is one."""
    for name, task in tasks.items():
        return structs.replace(request, task=task, name=(name or None) if request.name is None else request.name)
    return request


def follow(service: "Service", runs: list[Run], progress: Progress) -> list[Run]:
    """Wait until each run ends, or loses its worker."""
    progress.scored(runs)
    long_calls = LongCalls(progress.noted)
    while awaited := next((run.id for run in runs if run.status == "running"), None):
        latest = service.runs.get(awaited, wait=progress.seconds)
        runs = [latest] if len(runs) == 1 else service.variants.of_run(awaited)
        for run in runs:
            long_calls.watch(run)
        progress.scored(runs)
    # The calls in flight at a cancel are paid for, so the run's cost is known only once they have been heard out.
    deadline = time.monotonic() + _HEARING_OUT_SECONDS
    while any(run.status == "cancelled" and _awaits_calls(run) for run in runs) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        progress.scored(runs := [service.runs.get(run.id) for run in runs])
    return runs


def _awaits_calls(run: Run) -> bool:
    return any(step.usage and step.usage.waiting for step in run.everything)
