"""Timing whole processes against each other."""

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

# A run that is also timed is sampled seldom, so that sampling does not slow it.
SAMPLE_SECONDS, TIMED_SAMPLE_SECONDS = 0.05, 1.0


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
        spread = f" ({min(self.times):.2f}–{max(self.times):.2f})" if len(self.times) > 1 else ""
        return f"{self.seconds:.2f} s{spread}"


def race(bench: Bench, contenders: Sequence[Contender], slow: Sequence[Contender] = ()) -> list[Result]:
    """Run each contender once untimed, then in turns, so that a busy spell slows all alike.

    The untimed run compiles bytecode, fills the file cache and gives the memory figure, whose sampling takes
    processor time from what it watches. Those that are also in `slow` run only once, for both time and memory.
    """
    results = []
    for contender in contenders:
        with tempfile.TemporaryDirectory(dir=bench.scratch) as folder, contender.trial(Path(folder)) as trial:
            once = contender in slow
            output, seconds, peak = _run(trial.command, folder, TIMED_SAMPLE_SECONDS if once else SAMPLE_SECONDS)
            results.append(Result(trial.checksum(output), peak / 2**20, [seconds] if once else []))
        if once:
            say(f"  {contender.name}: {seconds:.2f} s")
    for _ in range(bench.repeats):
        for contender, result in zip(contenders, results):
            if contender in slow:
                continue
            with tempfile.TemporaryDirectory(dir=bench.scratch) as folder, contender.trial(Path(folder)) as trial:
                result.times.append(_run(trial.command, folder)[1])
            say(f"  {contender.name}: {result.times[-1]:.2f} s")
    return results


def _run(command: Sequence[str | Path], folder: str, sample_every: float | None = None) -> tuple[str, float, int]:
    """The command's output, its seconds, and the most bytes that a sample found."""
    peak = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=output, stderr=errors) as process:
            while sample_every and process.poll() is None:
                peak = max(peak, memory(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(sample_every)
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} ended with status {process.returncode}:\n{errors.read()}")
        return output.read(), seconds, peak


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
