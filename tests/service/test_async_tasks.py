import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scoring import builtin, score, stored_rows

from marksheet.model.evaluators import Code
from marksheet.model.runs import Application
from marksheet.stats import latency

LENGTH = builtin("length", text="n")


def run_task(service, source, rows, concurrency, **limits):
    """The run, and its rows with their outputs."""
    source = f"import asyncio, os, time\n{source}"
    task = Application(Code(source, **limits), concurrency=concurrency)
    run, _ = score(service, [{"n": n} for n in range(rows)], LENGTH, task=task)
    return run, stored_rows(service).objects()


def test_an_async_task_makes_its_calls_together_in_one_process(local, small_blocks):
    source = """
busy, most, full = 0, 0, asyncio.Event()
async def evaluate(n):
    global busy, most
    busy += 1
    most = max(most, busy)
    if busy == 24:
        full.set()
    await full.wait()
    await asyncio.to_thread(time.sleep, 0.02)
    busy -= 1
    print("called", n)
    return {"n": n, "process": os.getpid(), "most": most}
"""
    run, rows = run_task(local, source, 100, 24, timeout=20)
    assert [row["output"]["n"] for row in rows] == list(range(100))
    assert len({row["output"]["process"] for row in rows}) == 1
    assert max(row["output"]["most"] for row in rows) == 24
    assert sorted(local.runs.logs(run.task.id).splitlines()) == sorted(f"called {n}" for n in range(100))


def test_what_a_call_prints_while_another_is_recorded_is_kept(local, small_blocks):
    source = """
async def evaluate(n):
    for line in range(50 + n * 37 % 100):
        print(n, line)
        await asyncio.sleep(0)
    return n
"""
    run, _ = run_task(local, source, 90, 24)
    printed = [f"{n} {line}" for n in range(90) for line in range(50 + n * 37 % 100)]
    assert Counter(printed) - Counter(logs := local.runs.logs(run.task.id).splitlines()) == {}
    assert len(logs) == len(printed)


@pytest.mark.parametrize(
    ("fault", "message", "repeats"),
    [
        ("await asyncio.sleep(60)", "time limit", False),
        ("raise SystemExit(3)", "SystemExit", False),
        ("time.sleep(60)", "time limit", True),
        ("os._exit(3)", "exit status 3", True),
        ("await stubborn()", "time limit", True),
    ],
)
def test_a_hang_or_a_crash_among_async_calls_costs_its_own_row(local, fault, message, repeats):
    source = f"""
async def stubborn():
    while True:
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            pass
async def evaluate(n):
    print(n, file=open("calls", "a"))
    await asyncio.sleep(0.05)
    if n == 5:
        {fault}
    return n
"""
    run, rows = run_task(local, source, 30, 8, timeout=1.5)
    assert [row.get("output") for row in rows] == [None if n == 5 else n for n in range(30)]
    (error,) = run.task.summary.common_errors
    assert (error.example_id, error.count) == ("5", 1) and message in error.message
    assert repeats or max(Counter(Path("calls").read_text().split()).values()) == 1


def test_an_async_task_that_blocks_its_loop_gets_more_processes(local):
    _, rows = run_task(local, "async def evaluate(n):\n    time.sleep(0.3)\n    return os.getpid()", 16, 4)
    assert len({row["output"] for row in rows}) > 2


def test_a_plain_wrapper_may_run_an_async_task_on_its_own_loop(local):
    source = "def plain(f): return lambda n: asyncio.run(f(n))\n@plain\nasync def evaluate(n): return n"
    _, rows = run_task(local, source, 4, 2)
    assert [row["output"] for row in rows] == [0, 1, 2, 3]


@pytest.mark.parametrize("keyword", ["def", "async def"])
def test_an_import_in_the_first_call_is_not_latency(local, keyword):
    Path("sluggish.py").write_text("import time\ntime.sleep(1)")
    source = f"""
import sys
sys.path.append(os.getcwd())
{keyword} evaluate(n):
    started = time.perf_counter()
    import sluggish
    time.sleep(0.05)
    return time.perf_counter() - started
"""
    _, (row,) = run_task(local, source, 1, 2)
    assert row["latency"] >= 0.05 and row["output"] - row["latency"] > 0.5


@pytest.mark.parametrize("size", [1, 2, 7, 100_000])
def test_percentiles_are_numpys_to_three_digits_in_bounded_space(size):
    seconds, counts = np.random.default_rng(size).lognormal(0, 1, size), {}
    for part in np.array_split(seconds, 3):
        counts = latency.counted(counts, part)
    for share in (0.5, 0.95):
        assert latency.percentile(counts, share) == pytest.approx(np.quantile(seconds, share), rel=0.005)
    assert len(json.dumps(counts)) < 50_000


def test_one_calls_import_is_not_the_latency_of_those_on_its_loop(local):
    Path("sluggish.py").write_text("import time\ntime.sleep(2)")
    source = """
import sys
sys.path.append(os.getcwd())
async def evaluate(n):
    await asyncio.sleep(0.1)
    import sluggish
"""
    _, rows = run_task(local, source, 8, 8)
    assert all(0.1 <= row["latency"] < 2 for row in rows)
