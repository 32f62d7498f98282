"""Sends a client's requests: under the budget, at the connection's pace, again if they fail, and each one counted."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from marksheet.llm.budget import CapReached, Forecast
from marksheet.llm.calls import Call, Ending
from marksheet.llm.completions import Completion, Request, Tokens
from marksheet.llm.failures import Failure, FailureKind
from marksheet.llm.ledger import Ledger
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import Scheduler, Tries
from marksheet.model.judges import Usage
from marksheet.model.remedies import remedy

R = TypeVar("R")


class Ended(Exception):
    """Unwinds a call that the client's ending has interrupted."""


class Sender:
    """`seconds` limits each try. Once it has an `ending` it sends nothing, and whatever waits raises Ended."""

    def __init__(self, scheduler: Scheduler, ledger: Ledger, seconds: float, so_far: Usage, outlook: Outlook) -> None:
        self._outlook, self._scheduler, self._ledger, self._seconds = outlook, scheduler, ledger, seconds
        self._budget, self._usage = ledger.account.budget, ledger.usage
        self._forecast = Forecast(scheduler.connection, so_far, self._budget)
        self._clock = asyncio.get_running_loop().time
        self.ending: Ending | None = None
        self._waiting: set[asyncio.Task[Any]] = set()
        self._flying: dict[asyncio.Task[Any], float] = {}
        self._interrupted: set[asyncio.Task[Any]] = set()

    def end(self, ending: Ending, abandon: bool = False) -> None:
        """Send nothing more. With `abandon`, do not wait for the calls in flight either."""
        self.ending = self.ending or ending
        for task in {*self._waiting, *(self._flying if abandon else ())} - self._interrupted:
            self._interrupted.add(task)
            task.cancel()

    async def commit(self) -> None:
        """Store what has been used and answered so far, and what is awaited."""
        now = self._clock()
        self._usage.waiting, self._usage.waited = len(self._flying), int(now - min(self._flying.values(), default=now))
        await self._ledger.commit()

    async def send(self, call: Call[Any]) -> tuple[Completion | Failure, float]:
        """The outcome of the last try, and its seconds."""
        tries = Tries()
        while True:
            outcome, started = await self._try(call, again=bool(tries))
            now = self._clock()
            if isinstance(outcome, Completion):
                self._outlook.responded()
                return outcome, now - started
            outcome, pause = self._scheduler.after(outcome, tries, started)
            self._usage.last_failure = outcome.message
            if outcome.kind is FailureKind.TIMEOUT:
                if reason := self._outlook.timed_out(call.position, started, now, self._seconds):
                    self.end(Ending(reason), abandon=True)
                    if self._outlook.never_answered:
                        # It is no fault of this row's, so it gets no error.
                        pause = 0
            elif outcome.kind is not FailureKind.UNREACHABLE:
                self._outlook.responded()
            # A bundle holds the texts of other rows, and each traces its own.
            if not call.request.embeds and (pause is None or outcome.tokens or outcome.unanswered):
                self._ledger.trace(call, error=outcome.message, paid=outcome, seconds=now - started)
            if pause is None:
                return outcome, now - started
            await self.wait(asyncio.sleep(pause))

    async def _try(self, call: Call[Any], again: bool) -> tuple[Completion | Failure, float]:
        """One request to the provider, and when it was sent."""
        while True:
            reservation = None
            try:
                if self._budget.has_cap:
                    reservation = await self.wait(self._budget.reserve(call.request, self._forecast))
                await self.wait(self._scheduler.enter())
                try:
                    if reservation is None or self._budget.allows(reservation):
                        self._usage.retries += again
                        return await self._exchange(call)
                finally:
                    self._scheduler.leave()
            except CapReached as cap:
                self.end(Ending(str(cap), "capped"))
                raise Ended from None
            finally:
                if reservation is not None:
                    self._budget.release(reservation)

    async def _exchange(self, call: Call[Any]) -> tuple[Completion | Failure, float]:
        task = _current()
        started = self._flying[task] = self._clock()
        try:
            outcome = await self._scheduler.call(call.request, self._seconds)
        except asyncio.CancelledError:
            self._count_unanswered(call.request)
            if not call.request.embeds:
                self._ledger.trace(
                    call, error="The call was given up before its reply came.", seconds=self._clock() - started
                )
            if task not in self._interrupted:
                raise
            task.uncancel()
            raise Ended from None
        finally:
            del self._flying[task]
        if isinstance(outcome, Completion) or outcome.tokens:
            self._count(call.request, outcome.tokens, outcome.cost)
        elif outcome.unanswered:
            self._count_unanswered(call.request)
        return outcome, started

    async def wait(self, event: Awaitable[R]) -> R:
        """Await something that costs nothing, and so is given up as soon as the client ends."""
        task = _current()
        if self.ending:
            if asyncio.iscoroutine(event):
                event.close()
            raise Ended
        self._waiting.add(task)
        try:
            return await event
        except asyncio.CancelledError:
            if task not in self._interrupted:
                raise
            task.uncancel()
            raise Ended from None
        finally:
            self._waiting.discard(task)

    def _count(self, request: Request, tokens: Tokens | None, cost: float | None) -> None:
        usage, capped = self._usage, self._budget.caps.max_cost is not None
        usage.calls += 1
        if tokens:
            usage.input_tokens += tokens.input
            usage.output_tokens += tokens.output
            if capped:
                self._forecast.learn(request, tokens)
        if cost is not None:
            usage.known_cost += cost
        else:
            usage.unpriced += 1
            cost = self._forecast.ample(request)
            usage.presumed_cost += cost
            if capped:
                advice = f"Use {remedy('max_calls')}."
                self.end(Ending(f"The provider did not count a call's tokens, so its cost cannot be capped. {advice}"))
        self._budget.charge(1, cost)

    def _count_unanswered(self, request: Request) -> None:
        cost = self._forecast.ample(request)
        self._usage.unanswered += 1
        self._usage.presumed_cost += cost
        self._budget.charge(1, cost)


def _current() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task
