"""More Dask workers against fewer, what feeding them costs, and ten times the rows."""

import math
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.bench import SIZES, Bench, say
from benchmarks.measure import race
from benchmarks.ours import Marksheet, Stored
from benchmarks.tables import table
from marksheet.client import connect
from marksheet.model.datasets import ImportOptions, ReadOptions, Selection
from marksheet.model.evaluators import Builtin, Code
from marksheet.model.links import InputMapping, LinkSpec
from marksheet.model.runs import RunRequest

WAITING = Code("import time\ndef evaluate(response: str): return time.sleep(0.02) or 1")
COMPUTING = Code("def evaluate(response: str): return sum(n * n for n in range(300_000)) % 2")
# Each function, the rows it gets, and the workers that race one worker.
RACES = {"Waits 20 ms": (WAITING, 5_000, 8), "Computes": (COMPUTING, 1_500, 2)}
LOOPBACK = "127.0.0.1"
TASK_SECONDS = 0.4


class Cost(NamedTuple):
    seconds: float
    coordinator_seconds: float
    blocks: int


def run(bench: Bench) -> str:
    """One size given with --sizes caps the rows of every part, for a quick look."""
    size = bench.sizes[0] if bench.sizes else None
    return "\n\n".join([_workers(bench, size), _feeding(bench, size), _rows(bench, SIZES[size or "1m"])])


@contextmanager
def _cluster(workers: int) -> Iterator[None]:
    """The scheduler has a process of its own, so that this one's processor time is the coordinator's alone."""
    from distributed import Client

    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://{LOOPBACK}:{port}"
    common = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        for words in (["scheduler", "--port", str(port)], *[worker] * workers):
            command = [sys.executable, "-m", "dask", *words, *common]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        stack.enter_context(patch.dict(os.environ, MARKSHEET_CLUSTER=address))
        yield


def _cost(bench: Bench, file: Path, spec: LinkSpec, rows: int, workers: int) -> Cost:
    """Runs on a stored dataset, from start to end. A short first one, untimed, makes the workers import."""
    times = []
    with (
        _cluster(workers),
        tempfile.TemporaryDirectory(dir=bench.scratch) as folder,
        connect(f"{folder}/marksheet.db") as service,
        file.open("rb") as data,
    ):
        service.datasets.publish(service.datasets.upload(data, ImportOptions(ReadOptions(file.name))).id, "rows")
        for count in (min(rows, 50 * workers), *[rows] * bench.repeats):
            began, used = time.perf_counter(), time.process_time()
            found = service.runs.start(RunRequest("rows", evaluators=(spec,), selection=Selection(rows=count)))
            while found.status == "running":
                found = service.runs.get(found.id, wait=10)
            times.append((time.perf_counter() - began, time.process_time() - used))
            if found.executions[0].summary.scored != count:
                raise SystemExit(f"The run on {workers} workers did not score every row. {found.reason}")
            say(f"  {count:,} rows on {workers}: {times[-1][0]:.2f} s")
        seconds, used = map(statistics.median, zip(*times[1:]))
        return Cost(seconds, used, service.upkeep.check().blocks)


def _workers(bench: Bench, size: str | None) -> str:
    lines = []
    for name, (code, most, workers) in RACES.items():
        say(name)
        rows, file = min(most, SIZES[size or "10k"]), bench.workload("10k")
        one, many = (_cost(bench, file, LinkSpec("check", code), rows, count).seconds for count in (1, workers))
        lines.append([name, f"{rows:,}", f"{one:.2f} s", f"{many:.2f} s on {workers}", f"{one / many:.2f}x"])
    return table("Dask workers", ["Function", "Rows", "One worker", "More", "Gain"], lines)


def _feeding(bench: Bench, size: str | None) -> str:
    """A built-in this quick takes a whole block in each task."""
    say("The coordinator's cost")
    spec = LinkSpec("length", Builtin("length"), InputMapping({}, {"text": "response"}))
    cost = _cost(bench, bench.workload(size or "100k"), spec, SIZES[size or "100k"], 2)
    each = cost.coordinator_seconds / cost.blocks
    headers = ["Blocks", "Processor time for each", f"Workers fed with tasks of {TASK_SECONDS} s (an estimate)"]
    line = [f"{cost.blocks:,}", f"{each * 1000:.1f} ms", f"{math.floor(TASK_SECONDS / each)}"]
    return table("The coordinator's cost", headers, [line])


class _Unsummed(Stored):
    def checksum(self, output: str) -> str:
        return ""


class _Alone(Marksheet):
    """No other contender has the same rows, and reading ten million scores back would outlast the run."""

    @contextmanager
    def trial(self, folder: Path) -> Iterator[Stored]:
        with super().trial(folder) as stored:
            yield _Unsummed(stored.command, stored.url)


def _short_rows(bench: Bench, rows: int) -> Path:
    file = bench.scratch / f"short{rows}.jsonl"
    with file.open("wb") as lines:
        lines.writelines(b'{"id":%d,"response":"a%d","reference":"a%d"}\n' % (n, n % 7, n % 5) for n in range(rows))
    return file


def _rows(bench: Bench, rows: int) -> str:
    say("Ten times the rows")
    check = ["exact_match actual=@response expected=@reference"]
    few, many = race(bench, [_Alone(_short_rows(bench, count), check, f"{count:,}") for count in (rows, 10 * rows)])
    slower, larger = many.seconds / few.seconds, many.peak_mb / few.peak_mb
    lines = [
        ["Time", few.timing, many.timing, f"{slower:.1f}x"],
        ["Peak memory", *(f"{result.peak_mb:,.0f} MB" for result in (few, many)), f"{larger:.2f}x"],
    ]
    return table("Ten times the rows", ["", f"{rows:,} short rows", f"{10 * rows:,}", "Ratio"], lines)
