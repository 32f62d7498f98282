"""The executor for a callable that no child can be given: it is called in this process, as its owner would call it."""

import asyncio
import contextvars
import inspect
import math
import signal
import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.processes.supervisor import BUDGET, Assignment, Done, Job
from marksheet.engine.processes.watching import Watch, watch_for, watches
from marksheet.engine.runs.batching import batching_of
from marksheet.engine.steps.score import Step
from marksheet.engine.stopping import WorkStopped
from marksheet.evaluators.code import loading
from marksheet.evaluators.code.live import Held, by_name
from marksheet.evaluators.code.row import too_slow
from marksheet.evaluators.code.stopwatch import timed_copy
from marksheet.evaluators.runner import Runner
from marksheet.evaluators.scorer import Plan
from marksheet.model.errors import RowError
from marksheet.model.runs import Result

_TICK = 0.05
_INTERRUPTED = "It was interrupted. Resume it to go on."


class _Overdue(BaseException):
    """Not an `Exception`, so that the user's own handlers let it through."""


class CallerExecutor:
    """With one slot, `hand_over` gives each job to the caller's own thread, to which a connection may be bound."""

    def __init__(self, held: Held, hand_over: Callable[[Callable[[], None]], None]) -> None:
        self._held = held
        self.slots = slots = held.at_once
        self._threads = ThreadPoolExecutor(slots, "marksheet-live") if slots > 1 else None
        self._hand_over = self._threads.submit if self._threads else hand_over
        self._closed, self._reached = False, 0
        self._interrupt: KeyboardInterrupt | None = None
        self._runner: Runner | None = None
        self._watch: Watch | None = None
        self._limit, self._due = math.inf, math.inf
        self._loop: asyncio.AbstractEventLoop | None = None
        self._own_loop = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._starting = threading.Lock()
        loading.user_files.update(held.files)

    def submit(self, assignment: Assignment) -> Future[list[Done]]:
        future: Future[list[Done]] = Future()
        self._hand_over(partial(self._work, assignment, future))
        return future

    def _work(self, assignment: Assignment, future: Future[list[Done]]) -> None:
        earlier = self._interrupt
        try:
            future.set_result([self._score(assignment.blocks, job) for job in assignment.jobs])
        except KeyboardInterrupt as interrupt:
            self._interrupt = interrupt
            future.set_result([Done(broken=_INTERRUPTED) for _ in assignment.jobs])
        except Exception as error:
            future.set_exception(error)
        if self._interrupt and not earlier:
            raise self._interrupt

    def _score(self, blocks: Iterable[StoredBlock], job: Job) -> Done:
        if self._interrupt:
            return Done(broken=_INTERRUPTED)
        self._mark(0, 0)
        together, started = job.mode == "together", time.monotonic()
        self._limit = math.inf if together else job.limits.seconds
        with self._starting:
            if self._runner is None:
                plan = msgspec.json.decode(job.plan, type=Plan)
                self._runner, self._watch = Runner(plan, by_name(self._held.function, self._call)), watch_for(plan)
        rows = Rows.of(blocks).take(job.rows)
        with self._watched():
            # Rows left over from a budget would come back after later ones.
            outcome = self._runner.score(rows, BUDGET if self._threads else math.inf, self._mark, together)
        table = outcome.results.table(job.positions, rows.id_array)
        reads = self._watch.report() if self._watch else []
        if self._interrupt:
            # The callable has seen the earlier rows, and might not score them alike a second time.
            return Done([table.slice(0, self._reached)] if self._reached else [], broken=_INTERRUPTED, reads=reads)
        self._mark(0, 0)
        return Done(
            [table], passed=outcome.passed, failed=outcome.failed, seconds=time.monotonic() - started, reads=reads
        )

    def _mark(self, start: int, stop: int) -> None:
        """The runner makes a row's error of whatever a call raises, so stopping waits until here."""
        if not self._interrupt:
            self._reached = start
        if self._closed:
            raise WorkStopped

    def _call(self, call: Callable[[], Any]) -> Any:
        if self._interrupt:
            raise RowError(_INTERRUPTED)
        try:
            outcome = self._on_new_thread(call) if self._threads else self._here(call)
            return self._awaited(outcome) if inspect.iscoroutine(outcome) else outcome
        except _Overdue:
            raise RowError(too_slow(self._limit)) from None
        except KeyboardInterrupt as interrupt:
            self._interrupt = interrupt
            raise

    def _here(self, call: Callable[[], Any]) -> Any:
        self._due = due = time.monotonic() + self._limit
        try:
            outcome = call()
        finally:
            self._due = math.inf
        if time.monotonic() > due:
            raise _Overdue
        return outcome

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Interrupts a call that is overdue. Python takes signals on its main thread only."""
        if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGURG"):
            yield
            return

        def strike(*_: object) -> None:
            if time.monotonic() > self._due:
                self._due = math.inf
                raise _Overdue

        def watch(thread: int) -> None:
            while not ended.wait(_TICK):
                if time.monotonic() > self._due:
                    signal.pthread_kill(thread, signal.SIGURG)

        ended, before = threading.Event(), signal.signal(signal.SIGURG, strike)
        threading.Thread(target=watch, args=[threading.get_ident()], daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            signal.signal(signal.SIGURG, before)

    def _on_new_thread(self, call: Callable[[], Any]) -> Any:
        """A thread cannot be ended, so one that is overdue is left behind."""
        future: Future[Any] = Future()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=timed_copy(self._held.context).run, args=[work], daemon=True).start()
        return self._result(future)

    def _result(self, future: Future[Any]) -> Any:
        due = time.monotonic() + self._limit
        while not self._closed and time.monotonic() < due:
            with suppress(TimeoutError):
                future.exception(_TICK)
                break
        if not future.done():
            raise _Overdue
        return future.result()

    def _awaited(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """All calls share one loop, since a client binds to the first that it meets."""
        if not self._threads and not _loop_is_running():
            return self._own_loop.run(self._limited(coroutine), context=contextvars.copy_context())
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_run_loop, args=[self._loop], name="marksheet-live-loop", daemon=True).start()
        context = timed_copy(self._held.context)
        return self._result(context.run(asyncio.run_coroutine_threadsafe, self._limited(coroutine), self._loop))

    async def _limited(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        try:
            async with asyncio.timeout(None if math.isinf(self._limit) else self._limit) as limit:
                return await coroutine
        except (TimeoutError, SystemExit) as error:
            # An exit would end the loop that the other calls share.
            raise RowError(too_slow(self._limit) if limit.expired() else loading.describe(error)) from None

    def close(self) -> None:
        self._closed = True
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        if self._watch in watches:
            watches.remove(self._watch)
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)
        # A call may still be under way on the caller's thread.
        with suppress(RuntimeError):
            self._own_loop.close()


def try_out(held: Held, plan: Plan, blocks: list[StoredBlock], rows: Indexes) -> list[Result]:
    step = Step(0, plan, None, batching_of(plan))
    job = step.job(rows, np.arange(len(rows)), "together" if step.whole else "rows")
    with closing(CallerExecutor(held._replace(at_once=1), lambda work: work())) as executor:
        (done,) = executor.submit(Assignment(blocks, [job])).result()
    return [Result(**row) for row in done.tables[0].drop_columns("position").to_pylist()]


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()


def _loop_is_running() -> bool:
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False
