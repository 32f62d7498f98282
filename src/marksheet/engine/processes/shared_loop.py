"""A child's side of an async task: the calls of many jobs are under way together, on one event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from marksheet.datasets import pieces
from marksheet.datasets.rows import Rows
from marksheet.engine.processes.messages import Exchanged, Score, Scored
from marksheet.evaluators import mapping
from marksheet.evaluators.code.loading import describe
from marksheet.evaluators.code.row import too_slow
from marksheet.evaluators.code.stopwatch import Stopwatch
from marksheet.evaluators.code.task import HEAD_START_POLL_SECONDS, Called, TaskResults, TaskScorer, inputs_at
from marksheet.evaluators.scorer import Mark, Plan
from marksheet.model.errors import RowError

_TICK_SECONDS = 0.005
_POLL_SECONDS = 0.01
# A longer gap between two ticks means that something held the loop.
_STALL_SECONDS = 0.015
# With this many stalls, which idled for this long and for most of the time, the task is one that blocks.
_MANY_STALLS, _LONG_BLOCKED = 3, 0.5
# Threads start only when needed, and one that hangs must leave room for the others.
_THREADS = 10_000


class SharedLoop:
    """The loop runs while a request is awaited too, so talking to the parent is no part of a call's latency."""

    def __init__(self, plan: Plan, scorer: TaskScorer, mark: Mark) -> None:
        self._plan, self._scorer, self._mark = plan, scorer, mark
        self._loop, self._reader = scorer.runner.get_loop(), ThreadPoolExecutor(1)
        self._loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        self._jobs: dict[int, asyncio.Task[Scored]] = {}
        self._began = self._ticked = time.monotonic()
        self._worked = time.process_time()
        self._stalls, self._stalled, self._blocked, self._blocks = 0, 0.0, 0.0, False
        self._beat()

    def while_running(self, read: Callable[[], bytes]) -> bytes:
        self._tick()
        return self._loop.run_until_complete(self._loop.run_in_executor(self._reader, read))

    def start(self, number: int, rows: Rows, request: Score) -> None:
        self._jobs[number] = self._loop.create_task(self._job(rows, request))

    def collect(self) -> Exchanged:
        """The jobs that are finished, after a short wait for one."""
        waiting = asyncio.wait(self._jobs.values(), timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        self._loop.run_until_complete(waiting)
        finished = [number for number, job in self._jobs.items() if job.done()]
        return Exchanged({number: self._jobs.pop(number).result() for number in finished}, not self._blocks)

    def _beat(self) -> None:
        self._tick()
        self._loop.call_later(_TICK_SECONDS, self._beat)

    def _tick(self) -> None:
        """Show the parent that the loop is alive, and measure how long it was held."""
        self._mark(0, 1)
        now, worked = time.monotonic(), time.process_time()
        if (gap := now - self._ticked) > _STALL_SECONDS:
            self._stalls, self._stalled = self._stalls + 1, self._stalled + gap
            self._blocked += max(gap - (worked - self._worked), 0.0)
            self._blocks |= self._stalls >= _MANY_STALLS and self._blocked > max(_LONG_BLOCKED, (now - self._began) / 2)
        self._ticked, self._worked = now, worked

    async def _job(self, rows: Rows, request: Score) -> Scored:
        """One row after another until the budget is spent. A job that gives no results needs a process of its own."""
        started, results, passed, failed = time.monotonic(), TaskResults(len(rows)), 0, 0
        resolved = mapping.resolve(rows, self._plan.mapping, self._scorer.inputs, self._plan.fields)
        for index in range(len(rows)):
            if index in resolved.errors:
                results.fail(index, resolved.errors[index])
                continue
            if (outcome := await self._call(inputs_at(resolved, index))) is None:
                break
            results.put(np.array([index]), [outcome])
            passed, failed = passed + isinstance(outcome, Called), failed + isinstance(outcome, RowError)
            if time.monotonic() - started > request.budget:
                break
            # A task that never waits must still let the others go on.
            await asyncio.sleep(0)
        table = results.table(np.frombuffer(request.positions, np.int64), rows.id_array)
        return Scored(pieces.dump(table, codec=None) if len(table) else b"", passed, failed, time.monotonic() - started)

    async def _call(self, inputs: dict[str, Any]) -> Called | RowError | None:
        """None if the call was not made, or if another row may be to blame for how it ended."""
        while not (watch := self._scorer.admit()):
            await asyncio.sleep(HEAD_START_POLL_SECONDS)
        self._tick()
        if self._blocks:
            return None
        seconds, stalled = self._scorer.timeout, self._stalled
        outcome: Called | RowError | None
        try:
            async with asyncio.timeout(seconds) as limit:
                # In a task of its own, one call's context variables do not reach the next.
                outcome = await self._loop.create_task(self._guarded(inputs, watch))
        except (TimeoutError, asyncio.CancelledError):
            outcome = None
        self._tick()
        if limit.expired():
            return None if self._stalled - stalled > seconds / 4 else RowError(too_slow(seconds))
        return outcome

    async def _guarded(self, inputs: dict[str, Any], watch: Stopwatch) -> Called | RowError:
        try:
            return await self._scorer.awaited(lambda: self._scorer.function(**inputs), watch)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            return RowError(describe(error))
