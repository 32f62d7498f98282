"""Sends a client's requests: under the budget, at the connection's pace, again if they fail, and each one counted."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from marksheet.llm.budget import CapReached, Forecast, Reservation
from marksheet.llm.calls import Call, Ending
from marksheet.llm.completions import Completion, Finish, Request, Tokens
from marksheet.llm.failures import Failure, FailureKind
from marksheet.llm.ledger import Ledger
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import Scheduler, Tries
from marksheet.model.judges import Usage
from marksheet.model.remedies import remedy

R = TypeVar("R")

_LIMITED = "The call failed with the token cap that the cap on cost gave it, so it is sent again without one."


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
        self.ending, self._ledger.advance.closed = self.ending or ending, True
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
        tries, unlimited, refused = Tries(), False, False
        while True:
            outcome, started, limited = await self._try(call, bool(tries) or unlimited, unlimited)
            now = self._clock()
            if limited and self._may_be_the_limit(call, outcome, now - started):
                unlimited, refused = True, isinstance(outcome, Failure)
                continue
            if isinstance(outcome, Completion):
                self._forecast.may_limit &= not refused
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

    def _may_be_the_limit(self, call: Call[Any], outcome: Completion | Failure, seconds: float) -> bool:
        """Whether to ask again without the budget's token cap, which must not decide what becomes of a row."""
        if isinstance(outcome, Completion):
            if outcome.finish is not Finish.TOKEN_CAP:
                return False
            raw = outcome.raw
        elif outcome.kind in (FailureKind.ROW, FailureKind.DOUBTFUL, FailureKind.FATAL):
            raw = None
        else:
            # Providers count a token cap against the tokens allowed in a minute.
            self._forecast.may_limit &= not (outcome.kind is FailureKind.THROTTLED and "token" in outcome.message)
            return False
        if raw or outcome.tokens:
            self._ledger.trace(call, raw, error=_LIMITED, paid=outcome, seconds=seconds)
        return True

    async def _try(self, call: Call[Any], again: bool, unlimited: bool) -> tuple[Completion | Failure, float, bool]:
        """One request to the provider, when it was sent, and whether the budget gave it a token cap."""
        while True:
            reservation = None
            try:
                if self._budget.has_cap:
                    at_once = 0 if unlimited else self._scheduler.appetite
                    reservation = await self.wait(self._budget.reserve(call.request, self._forecast, at_once))
                await self.wait(self._scheduler.enter())
                try:
                    if reservation is None:
                        return *await self._exchange(call, again), False
                    if sent := await self._exchange_under_cap(call, again, reservation):
                        return *sent, reservation.limited is not None
                finally:
                    self._scheduler.leave()
            except CapReached as cap:
                self.end(Ending(str(cap), "capped"))
                raise Ended from None
            finally:
                if reservation is not None:
                    self._budget.release(reservation)

    async def _exchange_under_cap(
        self, call: Call[Any], again: bool, reservation: Reservation
    ) -> tuple[Completion | Failure, float] | None:
        """The store knows of the call before it goes. None means that it must be reserved anew."""
        advance, cost = self._ledger.advance, max(0.0, min(reservation.cost, self._budget.cost_left))
        limited = reservation.limited
        try:
            if not advance.draw(cost):
                await self.wait(self._ledger.commit_soon())
            if not self._budget.allows(reservation) or (limited and not self._forecast.still_suits(limited)):
                return None
            return await self._exchange(call, again, limited)
        finally:
            advance.settle(cost)

    async def _exchange(
        self, call: Call[Any], again: bool, limited: Request | None = None
    ) -> tuple[Completion | Failure, float]:
        self._usage.retries += again
        task = _current()
        started = self._flying[task] = self._clock()
        try:
            outcome = await self._scheduler.call(limited or call.request, self._seconds)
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
            if limited and outcome.tokens and outcome.tokens.output > (limited.token_cap or 0):
                # The provider does not keep to a token cap, so one bounds nothing.
                self._forecast.may_limit = False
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
