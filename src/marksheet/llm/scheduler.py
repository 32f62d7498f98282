"""One scheduler for each connection, shared by every client of the process. It says when a call may go."""

import asyncio
import random
import sys
import threading
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, TypeVar

from marksheet.llm.completions import Completion, Request
from marksheet.llm.failures import Failure, FailureKind
from marksheet.llm.pacing import Pacing
from marksheet.llm.protocols.provider import Provider, endpoint, key_of
from marksheet.model.judges import Connection

T = TypeVar("T")

_MOST_AT_ONCE = 512
_MOST_TRIES = {FailureKind.PASSING: 5, FailureKind.UNREACHABLE: 4, FailureKind.TIMEOUT: 2}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_LONGEST_THROTTLE = 900.0
# Timers fire late, so a paced call may make up for this much lost time.
_CATCH_UP_SECONDS = 0.05

# One call's failures so far, by kind.
Tries = Counter[FailureKind]


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="marksheet-llm", daemon=True).start()
    return loop


_starting = threading.Lock()


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on the event loop of model calls, which is apart from any that the caller is in."""
    with _starting:
        return asyncio.run_coroutine_threadsafe(work, _loop())


def _most(connection: Connection) -> int:
    if connection.concurrency or sys.platform == "win32":
        return connection.concurrency or _MOST_AT_ONCE
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_AT_ONCE if files < 0 else min(_MOST_AT_ONCE, files // 2)


class Scheduler:
    def __init__(self, connection: Connection, provider: Provider) -> None:
        self.connection, self.provider, self.pacing = connection, provider, Pacing(_most(connection))
        self.users = self._flying = self._waiting = 0
        self._clock = asyncio.get_running_loop().time
        self._next_start = 0.0
        self._refused_since: float | None = None
        self._turn, self._freed = asyncio.Lock(), asyncio.Event()

    @property
    def appetite(self) -> int:
        """How many calls a client keeps asked, so that the connection is never idle."""
        return 2 * self.pacing.limit + 64

    async def enter(self) -> None:
        """Callers pass one at a time, in order, so that no client starves another. Each must `leave`."""
        self._waiting += 1
        try:
            async with self._turn:
                while self._flying >= self.pacing.limit:
                    self._freed.clear()
                    await self._freed.wait()
                while (delay := max(self._next_start, self.pacing.paused_until) - self._clock()) > 0:
                    await asyncio.sleep(delay)
                if self.pacing.rate:
                    self._next_start = max(self._next_start, self._clock() - _CATCH_UP_SECONDS) + 1 / self.pacing.rate
                self._flying += 1
        finally:
            self._waiting -= 1

    def leave(self) -> None:
        self._flying -= 1
        self._freed.set()

    async def call(self, request: Request, seconds: float) -> Completion | Failure:
        started, crowded = self._clock(), self._flying >= self.pacing.limit
        outcome = await self.provider.call(request, seconds)
        if isinstance(outcome, Completion):
            self._refused_since = None
            self.pacing.succeeded(started, self._clock(), crowded or (self._waiting > 0 and self.pacing.rate is None))
        return outcome

    def after(self, failure: Failure, tries: Tries, started: float) -> tuple[Failure, float | None]:
        """Learn from a failed try. Returns what it amounts to, and the pause before the next try if there is one."""
        now, throttled = self._clock(), failure.kind is FailureKind.THROTTLED
        backoff = min(_FIRST_PAUSE * 2 ** min(tries.total(), 16), _LONGEST_PAUSE) * random.uniform(0.75, 1)
        pause = backoff if failure.wait is None else failure.wait
        tries[failure.kind] += 1
        if throttled and self._refused_since is None:
            self._refused_since = now
        refused_for = now + pause - (now if self._refused_since is None else self._refused_since)
        if (throttled or failure.kind is FailureKind.PASSING) and refused_for > _LONGEST_THROTTLE:
            message = f"{failure.message} The wait would pass {_LONGEST_THROTTLE / 60:g} minutes. Resume later."
            return failure._replace(kind=FailureKind.FATAL, message=message), None
        if throttled:
            self.pacing.throttled(started, now, pause)
            return failure, pause
        if failure.kind is FailureKind.TIMEOUT:
            self.pacing.timed_out(started, now)
        failed = tries.total() - tries[FailureKind.THROTTLED]
        return failure, pause if failed < _MOST_TRIES.get(failure.kind, 0) else None


_schedulers: dict[object, Scheduler] = {}


@asynccontextmanager
async def scheduler_for(connection: Connection) -> AsyncIterator[Scheduler]:
    identity = connection, endpoint(connection), key_of(connection)
    if identity not in _schedulers:
        # Making a provider takes a while, which the other connections' calls should not wait for.
        provider = await asyncio.to_thread(Provider, connection)
        _schedulers.setdefault(identity, Scheduler(connection, provider))
    scheduler = _schedulers[identity]
    scheduler.users += 1
    try:
        yield scheduler
    finally:
        scheduler.users -= 1
        if not scheduler.users:
            await _schedulers.pop(identity).provider.close()
