"""Timing whole processes against each other."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import psutil

from benchmarks.bench import Bench, say

SAMPLE_SECONDS = 0.05


class Trial(Protocol):
    """One run of a command, on a store of its own."""

    @property
    def command(self) -> Sequence[str | Path]: ...

    def checksum(self, output: str) -> str:
        """The checksum of the scores, once the command has ended with this output."""


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    def trial(self, folder: Path) -> AbstractContextManager[Trial]: ...


@dataclass
class Result:
    checksum: str
    peak_mb: float
    times: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def timing(self) -> str:
        return f"{self.seconds:.2f} s ({min(self.times):.2f}–{max(self.times):.2f})"


def race(bench: Bench, contenders: Sequence[Contender]) -> list[Result]:
    """Run each contender once untimed, then in turns, so that a busy spell slows all alike.

    The untimed run compiles bytecode, fills the file cache and gives the memory figure, whose sampling takes
    processor time from what it watches.
    """
    results = []
    for contender in contenders:
        with tempfile.TemporaryDirectory(dir=bench.scratch) as folder, contender.trial(Path(folder)) as trial:
            output, peak = _run(trial.command, folder, watch=True)
            results.append(Result(trial.checksum(output), peak / 2**20))
    for _ in range(bench.repeats):
        for contender, result in zip(contenders, results):
            with tempfile.TemporaryDirectory(dir=bench.scratch) as folder, contender.trial(Path(folder)) as trial:
                began = time.perf_counter()
                _run(trial.command, folder, watch=False)
                result.times.append(time.perf_counter() - began)
            say(f"  {contender.name}: {result.times[-1]:.2f} s")
    return results


def _run(command: Sequence[str | Path], folder: str, watch: bool) -> tuple[str, int]:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    peak = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=errors) as process:
            while watch and process.poll() is None:
                peak = max(peak, memory(process.pid))
                time.sleep(SAMPLE_SECONDS)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} ended with status {process.returncode}:\n{errors.read()}")
        return output.read(), peak


def memory(pid: int) -> int:
    """Bytes held by a process and its descendants. On Linux a page that they share counts once (PSS)."""
    total = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return total


def require_equal_scores(contenders: Sequence[Contender], results: Sequence[Result]) -> None:
    if len({result.checksum for result in results}) > 1:
        sums = ", ".join(f"{one.name} {result.checksum}" for one, result in zip(contenders, results))
        raise SystemExit(f"The scores differ, so the times cannot be compared. Checksums: {sums}")
