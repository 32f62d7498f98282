"""The one way to call a model: through the cache, under the budget, at the connection's pace, and on the record."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

from marksheet.datasets.text import well_formed
from marksheet.llm.budget import CapReached, Forecast
from marksheet.llm.bundling import Bundler, Outcome, may_be_one_text
from marksheet.llm.completions import Completion, Request, Tokens
from marksheet.llm.failures import Failure, FailureKind
from marksheet.llm.ledger import Ledger
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import Scheduler, Tries
from marksheet.model.errors import RowError
from marksheet.model.generation import Reply, Unusable
from marksheet.model.judges import Trace, Usage
from marksheet.model.remedies import remedy

if TYPE_CHECKING:
    from marksheet.llm.batching.batcher import Batcher

T = TypeVar("T")
R = TypeVar("R")

# An answer is remembered until well after it has been committed to the cache.
_REMEMBERED = 8_192
_DOUBT_SECONDS = 0.1
_BATCHED_AT_ONCE = 100_000
_EMBEDDED_AT_ONCE = 2_048


class Reader(NamedTuple, Generic[T]):
    """`read` makes a reply into the answer that is cached, or raises RowError. `label` is for its trace."""

    read: Callable[[Reply], T]
    label: Callable[[T], str | None]


class Call(NamedTuple, Generic[T]):
    """A request about one row. `key` is its place in the cache, if it has one, and `cached` what was found there."""

    request: Request
    reader: Reader[T]
    position: int
    id: str
    key: str | None = None
    cached: T | None = None


class Ending(NamedTuple):
    """Why a client makes no more calls. Its step ends with this status, and can be resumed."""

    reason: str
    status: Literal["failed", "capped", "cancelled"] = "failed"


class _Ended(Exception):
    """Unwinds a call that the client's ending has interrupted."""


class Client(Generic[T]):
    """The calls of one step or preview. `seconds` limits each try, and `so_far` is the step's earlier usage.

    Once it has an `ending`, every `ask` returns at once, apart from those in flight: they are paid for.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        ledger: Ledger,
        seconds: float,
        so_far: Usage,
        outlook: Outlook,
        reuse: bool,
        embeds: bool = False,
    ) -> None:
        self.outlook, self._scheduler, self._ledger = outlook, scheduler, ledger
        self._seconds, self._reuse = seconds, reuse
        self._budget, self._recent, self._usage = ledger.account.budget, ledger.account.recent, ledger.usage
        self._forecast = Forecast(scheduler.connection, so_far, self._budget)
        self._clock = asyncio.get_running_loop().time
        self.ending: Ending | None = None
        self.batcher: Batcher | None = None
        self._bundler = Bundler(self._send_bundle) if embeds else None
        self._trying = 0
        self._waiting: set[asyncio.Task[Any]] = set()
        self._flying: dict[asyncio.Task[Any], float] = {}
        self._interrupted: set[asyncio.Task[Any]] = set()

    @property
    def appetite(self) -> int:
        """How many calls to keep asked, so that the connection is never idle and memory stays flat."""
        if self._bundler:
            return _EMBEDDED_AT_ONCE
        return _BATCHED_AT_ONCE if self.batcher else 2 * self._scheduler.pacing.limit + 64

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

    async def ask(self, call: Call[T]) -> T | RowError | None:
        """The answer, or why this row has none. None means that the client ended first."""
        try:
            if self.batcher and self.batcher.owes(call):
                return await self._ask(call)
            answer, key = call.cached, call.key if self._reuse else None
            if answer is None and key is not None and key in self._recent:
                answer = await self._of_twin(key)
            if answer is not None:
                self.outlook.succeeded()
                self._usage.cached += 1
                self._trace(call, label=call.reader.label(answer))
                return answer
            return await (self._ask(call) if key is None else self._ask_for_twins(call, key))
        except _Ended:
            return None

    async def _of_twin(self, key: str) -> T | None:
        """The answer to an equal call. If that one's client ends before sending it, another may take it over."""
        answer: T | RowError | None = None
        while answer is None and (twin := self._recent.get(key)) and not (twin.done() and twin.result() is None):
            answer = twin.result() if twin.done() else await self._wait(asyncio.shield(twin))
        return None if isinstance(answer, RowError) else answer

    async def _ask_for_twins(self, call: Call[T], key: str) -> T | RowError:
        promise = self._recent[key] = asyncio.Future[T | RowError | None]()
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        answer = None
        try:
            answer = await self._ask(call)
            return answer
        finally:
            promise.set_result(answer)

    async def _ask(self, call: Call[T]) -> T | RowError:
        self._trying += 1
        try:
            outcome, seconds, shared = await self._outcome(call)
        finally:
            self._trying -= 1
        if isinstance(outcome, Completion):
            return self._read(call, outcome, seconds, shared)
        self._usage.refused += outcome.kind is FailureKind.DOUBTFUL
        if reason := self.outlook.failed(outcome):
            self.end(Ending(reason))
            raise _Ended
        # A refusal comes back sooner than an answer, so the calls beside it are heard out first.
        while outcome.kind is FailureKind.DOUBTFUL and not self.outlook.trusted:
            await self._wait(asyncio.sleep(_DOUBT_SECONDS))
            if not (self._trying or self.outlook.trusted):
                self.end(Ending(self.outlook.refusal(outcome)))
        return RowError(outcome.message)

    async def _outcome(self, call: Call[T]) -> tuple[Completion | Failure, float | None, bool]:
        """With its seconds, and whether another call paid for it. A batch's reply has been counted with its batch."""
        if self._bundler:
            if (share := await self._bundler.ask(call)) is None:
                raise _Ended
            if isinstance(share[0], Failure):
                self._trace(call, error=share[0].message, paid=share[0], seconds=share[1])
            return *share, False
        if self.batcher is None:
            return *await self._with_retries(call), False
        if (reply := await self._wait(self.batcher.ask(call))) is None:
            try:
                return *await self._with_retries(call), False
            finally:
                self.batcher.checked()
        if isinstance(reply.outcome, Failure):
            self._trace(call, error=reply.outcome.message, paid=None if reply.shared else reply.outcome)
        return reply.outcome, None, reply.shared

    async def _send_bundle(self, call: Call[T]) -> Outcome | None:
        """A failure that is no text's fault counts once against the provider, however many texts it befalls."""
        try:
            outcome, seconds = await self._with_retries(call)
        except _Ended:
            return None
        if isinstance(outcome, Failure) and not may_be_one_text(outcome):
            if reason := self.outlook.failed(outcome):
                self.end(Ending(reason))
                return None
            outcome = outcome._replace(kind=FailureKind.COUNTED)
        return outcome, seconds

    async def _with_retries(self, call: Call[T]) -> tuple[Completion | Failure, float]:
        tries = Tries()
        while True:
            outcome, started = await self._try(call, again=bool(tries))
            now = self._clock()
            if isinstance(outcome, Completion):
                self.outlook.responded()
                return outcome, now - started
            outcome, pause = self._scheduler.after(outcome, tries, started)
            self._usage.last_failure = outcome.message
            if outcome.kind is FailureKind.TIMEOUT:
                if reason := self.outlook.timed_out(call.position, started, now, self._seconds):
                    self.end(Ending(reason), abandon=True)
                    if self.outlook.never_answered:
                        # It is no fault of this row's, so it gets no error.
                        pause = 0
            elif outcome.kind is not FailureKind.UNREACHABLE:
                self.outlook.responded()
            # A bundle holds the texts of other rows, and each traces its own.
            if not self._bundler and (pause is None or outcome.tokens or outcome.unanswered):
                self._trace(call, error=outcome.message, paid=outcome, seconds=now - started)
            if pause is None:
                return outcome, now - started
            await self._wait(asyncio.sleep(pause))

    async def _try(self, call: Call[T], again: bool) -> tuple[Completion | Failure, float]:
        """One request to the provider, and when it was sent."""
        while True:
            reservation = None
            try:
                if self._budget.has_cap:
                    reservation = await self._wait(self._budget.reserve(call.request, self._forecast))
                await self._wait(self._scheduler.enter())
                try:
                    if reservation is None or self._budget.allows(reservation):
                        self._usage.retries += again
                        return await self._send(call)
                finally:
                    self._scheduler.leave()
            except CapReached as cap:
                self.end(Ending(str(cap), "capped"))
                raise _Ended from None
            finally:
                if reservation is not None:
                    self._budget.release(reservation)

    async def _send(self, call: Call[T]) -> tuple[Completion | Failure, float]:
        task = _current()
        started = self._flying[task] = self._clock()
        try:
            outcome = await self._scheduler.call(call.request, self._seconds)
        except asyncio.CancelledError:
            self._count_unanswered(call.request)
            if not self._bundler:
                self._trace(call, error="The call was given up before its reply came.", seconds=self._clock() - started)
            if task not in self._interrupted:
                raise
            task.uncancel()
            raise _Ended from None
        finally:
            del self._flying[task]
        if isinstance(outcome, Completion) or outcome.tokens:
            self._count(call.request, outcome.tokens, outcome.cost)
        elif outcome.unanswered:
            self._count_unanswered(call.request)
        return outcome, started

    async def _wait(self, event: Awaitable[R]) -> R:
        """Await something that costs nothing, and so is given up as soon as the client ends."""
        task = _current()
        if self.ending:
            if asyncio.iscoroutine(event):
                event.close()
            raise _Ended
        self._waiting.add(task)
        try:
            return await event
        except asyncio.CancelledError:
            if task not in self._interrupted:
                raise
            task.uncancel()
            raise _Ended from None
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

    def _read(self, call: Call[T], completion: Completion, seconds: float | None, shared: bool) -> T | RowError:
        answer: T | RowError
        try:
            answer = (
                RowError(problem) if (problem := completion.problem) else call.reader.read(_reply(completion, seconds))
            )
        except RowError as error:
            answer = error
        if isinstance(answer, RowError):
            label, problem = None, answer.message
            answer = Unusable(problem)
            answer.cost = completion.cost
        else:
            label = call.reader.label(answer)
            if call.key:
                self._ledger.answers[call.key] = answer
        if shared:
            self._usage.cached += 1
            self._trace(call, None, label, problem)
        else:
            self._trace(call, completion.raw, label, problem, completion, seconds)
        if reason := self.outlook.replied(problem):
            self.end(Ending(reason))
        return answer

    def _trace(
        self,
        call: Call[T],
        reply: str | None = None,
        label: str | None = None,
        error: str | None = None,
        paid: Completion | Failure | None = None,
        seconds: float | None = None,
    ) -> None:
        prompt, output = paid.tokens[:2] if paid and paid.tokens else (None, None)
        cost = paid.cost if paid else None
        self._ledger.traces.append(
            Trace(call.position, call.id, call.request.messages, reply, label, error, prompt, output, cost, seconds)
        )


def _reply(completion: Completion, seconds: float | None) -> Reply:
    text, reasoning = well_formed(completion.text), completion.reasoning and well_formed(completion.reasoning)
    prompt, output = completion.tokens[:2] if completion.tokens else (None, None)
    return Reply(text, reasoning, completion.tool_calls, prompt, output, completion.cost, seconds and round(seconds, 6))


def _current() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task
