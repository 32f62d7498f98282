"""How quickly the SDK answers. Its calls are timed inside this process, as a notebook would make them."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import marksheet
from benchmarks.bench import SIZES, Bench, say
from benchmarks.ours import Marksheet, evaluators
from benchmarks.tables import table

Row = list[str]
LENGTH = "length text=@response"


def run(bench: Bench) -> str:
    large = bench.sizes[-1] if bench.sizes else "1m"
    rows = [*_background(bench), *_reading(bench, large), *_frame(bench, bench.sizes[-1] if bench.sizes else "100k")]
    return table("The SDK, on SQLite", ["Call", "Time"], rows)


@contextmanager
def new_store(bench: Bench) -> Iterator[None]:
    with TemporaryDirectory(dir=bench.scratch) as folder, marksheet.connect(Path(folder, "marksheet.db")):
        yield


def timed(call: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def timing_row(label: str, times: list[float]) -> Row:
    median = statistics.median(times)
    spread = f" ({min(times) * 1e3:,.1f}–{max(times) * 1e3:,.1f})" if len(times) > 1 else ""
    timing = f"{median * 1e3:,.1f} ms{spread}"
    say(f"  {label}: {timing}")
    return [label, timing]


def slow(response: str) -> int:
    time.sleep(0.05)
    return len(response)


def _background(bench: Bench) -> Iterator[Row]:
    returned, first = [], []
    for _ in range(bench.repeats):
        # Each store is new, so that its worker has to start.
        with new_store(bench):
            dataset = marksheet.Dataset.create("workload")
            dataset.create_datasource(bench.workload("1k"))
            evaluator = dataset.attach(slow)
            began = time.perf_counter()
            uid = evaluator.execute("train")
            returned.append(time.perf_counter() - began)
            while (polled := evaluator.poll_execution_result(uid)) == ("running", {}):
                time.sleep(0.02)
            first.append(time.perf_counter() - began)
            evaluator.cancel(uid)
            if not polled[1]:
                raise SystemExit(f"The background execution gave no result. Its status is {polled[0]}.")
    yield timing_row("`execute(sync=False)` returns", returned)
    yield timing_row("First results of a function that takes 50 ms a row", first)


def _reading(bench: Bench, large: str) -> Iterator[Row]:
    with new_store(bench):
        small, big = (marksheet.run(bench.workload(size), LENGTH) for size in ("1k", large))
        turns = [[timed(lambda run: (run.status, run.summary()), run) for run in (small, big)] for _ in range(50)]
        few, many = map(list, zip(*turns))
        yield timing_row("Status and summary, 1,000 rows", few)
        yield timing_row(f"Status and summary, {SIZES[large]:,} rows", many)
        loads = [timed(big.to_pandas) for _ in range(bench.repeats)]
        yield timing_row(f"`to_pandas()`, {SIZES[large]:,} results", loads)


def _frame(bench: Bench, size: str) -> Iterator[Row]:
    import pandas as pd

    file, expressions = bench.workload(size), evaluators("builtins")
    frame = pd.read_json(file, lines=True)
    command, call = [], []
    for _ in range(bench.repeats):
        with TemporaryDirectory(dir=bench.scratch) as folder, Marksheet(file, expressions).trial(Path(folder)) as trial:
            command.append(timed(lambda words: subprocess.run(words, check=True, capture_output=True), trial.command))
        began = time.perf_counter()
        with new_store(bench):
            marksheet.run(frame, expressions)
            call.append(time.perf_counter() - began)
    label = f"Four built-ins, {SIZES[size]:,} rows"
    yield timing_row(f"{label}, the command on a file", command)
    yield timing_row(f"{label}, `marksheet.run` on a DataFrame", call)
