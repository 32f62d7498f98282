"""How quickly a server starts, what going through it costs, and how it answers while it works."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from urllib.request import urlopen

import marksheet
from benchmarks.bench import SIZES, Bench
from benchmarks.ours import evaluators
from benchmarks.suites.sdk import Row, new_store, timed, timing_row
from benchmarks.tables import table


def run(bench: Bench) -> str:
    medium, large = (bench.sizes[-1] if bench.sizes else size for size in ("100k", "1m"))
    rows = [*_starting(bench), *_scoring(bench, medium), *_reading(bench, large)]
    return table("A server, on SQLite", ["Call", "Time"], rows)


@contextmanager
def serving(store: Path | str) -> Iterator[tuple[str, str]]:
    """The address and key of a server that has answered its health check."""
    key, command = secrets.token_urlsafe(), [sys.executable, "-m", "marksheet", "serve", "--port", "0", "--url", store]
    environment = {**os.environ, "MARKSHEET_ADMIN_KEY": key}
    with (
        TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as process,
    ):
        try:
            assert process.stdout
            if not (words := process.stdout.readline().split()):
                log.seek(0)
                raise SystemExit(f"The server did not start.\n{log.read()}")
            urlopen(f"{words[-1]}/healthz").close()
            yield words[-1], key
        finally:
            process.terminate()


@contextmanager
def _new_server(bench: Bench) -> Iterator[None]:
    with (
        TemporaryDirectory(dir=bench.scratch) as folder,
        serving(Path(folder, "marksheet.db")) as (address, key),
        marksheet.connect(address, key),
    ):
        yield


def _starting(bench: Bench) -> Iterator[Row]:
    times: dict[str, list[float]] = {"a new store": [], "an existing store": []}
    for _ in range(bench.repeats):
        with TemporaryDirectory(dir=bench.scratch) as folder:
            for each in times.values():
                began = time.perf_counter()
                with serving(Path(folder, "marksheet.db")):
                    each.append(time.perf_counter() - began)
    for store, each in times.items():
        yield timing_row(f"From the command to `/healthz`, on {store}", each)


def _scoring(bench: Bench, size: str) -> Iterator[Row]:
    file, embedded, remote = bench.workload(size), list[float](), list[float]()
    for _ in range(bench.repeats):
        for store, times in ((new_store, embedded), (_new_server, remote)):
            with store(bench):
                times.append(timed(lambda: marksheet.run(file, evaluators("builtins")).summary()))
    label = f"{SIZES[size]:,} rows uploaded, scored by four built-ins and summarised"
    yield timing_row(f"{label}, embedded", embedded)
    yield timing_row(f"{label}, remote", remote)


def _reading(bench: Bench, size: str) -> Iterator[Row]:
    slowest = []
    with _new_server(bench):
        dataset = marksheet.Dataset.create("workload")
        dataset.create_datasource(bench.workload(size))
        for _ in range(bench.repeats):
            busy, times = marksheet.run(dataset, evaluators("builtins"), sync=False), []
            reads: list[Callable[[], object]] = [
                busy.summary,
                marksheet.Run.list,
                marksheet.Dataset.list,
                dataset.list_evaluators,
            ]
            for read in cycle(reads):
                times.append(timed(read))
                if busy.status != "running":
                    break
                time.sleep(0.02)
            busy.wait()
            slowest.append(sorted(times)[int(0.95 * len(times))])
    yield timing_row(f"p95 of reads while {SIZES[size]:,} rows are scored", slowest)
