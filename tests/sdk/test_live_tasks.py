"""Tasks that are given as callables."""

import asyncio
import functools
import importlib
import os
import sys
import threading

import pytest

import marksheet
from marksheet.evaluators.code.live import is_async

ROWS = [{"n": n} for n in range(8)]


def kept(output: int):
    return float(output)


async def process(n, factor=1):
    await asyncio.sleep(0.05)
    return os.getpid() * factor


@pytest.mark.parametrize("form", ["plain", "async"])
def test_an_import_in_the_callers_process_is_no_calls_latency(tmp_path, monkeypatch, form):
    (tmp_path / "sluggish.py").write_text("import time\ntime.sleep(1.2)\nimport json\ntime.sleep(1.2)")
    monkeypatch.syspath_prepend(tmp_path)
    lock, machinery = threading.Lock(), dict(vars(importlib._bootstrap))

    def plain(n):
        with lock:
            return len(__import__("sluggish").__name__)

    async def awaiting(n):
        await asyncio.sleep(0.05)
        return plain(n)

    run = marksheet.run(ROWS, kept, task=plain if form == "plain" else awaiting, concurrency=4)
    assert sys.modules.pop("sluggish")
    assert run.calls()["latency"].lt(1).all()
    assert vars(importlib._bootstrap) == machinery


@pytest.mark.parametrize("task", [lambda n: process(n, factor=2), functools.partial(process, factor=2)])
def test_a_wrapper_of_an_async_function_takes_one_process(task):
    run = marksheet.run(ROWS, kept, task=task, concurrency=4)
    scores = run.to_pandas()["score"]
    assert scores.notna().all() and scores.nunique() == 1


def test_only_a_function_that_hands_on_its_inputs_counts_as_async():
    class App:
        async def answer(self, n, tone=""): ...

        @property
        def lazy(self):
            raise AssertionError

    app = App()

    def forever(n):
        return forever(n)

    assert is_async(lambda row: app.answer(row["n"], tone=f"{row}"))
    assert not is_async(lambda n: asyncio.run(process(n)))
    assert not is_async(lambda n: process(len(n)))
    assert not is_async(lambda n: [process(n)])
    assert not is_async(lambda n: app.lazy.answer(n))
    assert not is_async(lambda: None)
    assert not is_async(forever)
