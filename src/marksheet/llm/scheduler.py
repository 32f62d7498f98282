"""One scheduler for each connection, shared by every execution of the process. It owns waiting and retrying."""

import asyncio
import random
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, TypeVar

from marksheet.llm.failures import Failure
from marksheet.llm.pacing import Pacing
from marksheet.llm.providers import Provider, endpoint, key_of
from marksheet.model.judges import Connection

T = TypeVar("T")

_MOST_AT_ONCE = 512
_TRIES = {"passing": 5, "unreachable": 4, "timeout": 2}
_LONGEST_THROTTLE = 900.0


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="marksheet-judges", daemon=True).start()
    return loop


_starting = threading.Lock()


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on the judges' own event loop, which is apart from any that the caller is in."""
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
        self.provider, self.pacing = provider, Pacing(_most(connection))
        self.users = self._flying = self._waiting = 0
        self._clock = asyncio.get_running_loop().time
        self._next_start = 0.0
        self._refused_since: float | None = None
        self._turn, self._freed = asyncio.Lock(), asyncio.Event()

    async def _enter(self) -> None:
        """Callers pass one at a time, in order, so that no execution starves another."""
        self._waiting += 1
        try:
            async with self._turn:
                while self._flying >= self.pacing.limit:
                    self._freed.clear()
                    await self._freed.wait()
                while (delay := max(self._next_start, self.pacing.paused_until) - self._clock()) > 0:
                    await asyncio.sleep(delay)
                if self.pacing.rate:
                    self._next_start = max(self._next_start, self._clock() - 0.05) + 1 / self.pacing.rate
                self._flying += 1
        finally:
            self._waiting -= 1

    async def ask(
        self,
        body: Mapping[str, Any],
        seconds: float,
        attempt: Callable[[Callable[[], Awaitable[str | Failure]]], Awaitable[str | Failure]],
    ) -> tuple[str | Failure, float]:
        """A reply or the last failure, and how long that call took. `attempt` makes each call, or raises to stop."""
        tries = throttles = 0
        while True:
            await self._enter()
            started, crowded = self._clock(), self._flying >= self.pacing.limit
            try:
                answer = await attempt(lambda: self.provider.call(body, seconds))
            finally:
                self._flying -= 1
                self._freed.set()
            now = self._clock()
            if isinstance(answer, str):
                self._refused_since = None
                self.pacing.succeeded(started, now, crowded or (self._waiting > 0 and self.pacing.rate is None))
                return answer, now - started
            tries, throttles = tries + (answer.kind != "throttled"), throttles + (answer.kind == "throttled")
            backoff = min(0.5 * 2 ** min(tries + throttles - 1, 6), 30) * random.uniform(0.75, 1)
            wait = backoff if answer.wait is None else answer.wait
            if answer.kind == "throttled" and self._refused_since is None:
                self._refused_since = now
            refused_for = now + wait - (now if self._refused_since is None else self._refused_since)
            if answer.kind in ("throttled", "passing") and refused_for > _LONGEST_THROTTLE:
                return Failure(
                    "fatal", f"{answer.message} The wait would pass 15 minutes. Resume later."
                ), now - started
            if answer.kind == "throttled":
                self.pacing.throttled(started, now, wait)
            elif answer.kind == "timeout":
                self.pacing.timed_out(started, now)
            if answer.kind != "throttled" and tries >= _TRIES.get(answer.kind, 0):
                return answer, now - started
            await asyncio.sleep(wait)


_schedulers: dict[object, Scheduler] = {}


@asynccontextmanager
async def scheduler_for(connection: Connection) -> AsyncIterator[Scheduler]:
    identity = connection, endpoint(connection), key_of(connection)
    if identity not in _schedulers:
        # Importing an SDK takes a second, which the other judges' calls should not wait for.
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
