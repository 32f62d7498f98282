"""The one way to call a model: through the cache, under the budget, at the connection's pace, and on the record."""

import asyncio
from typing import TYPE_CHECKING, Generic, TypeVar

from marksheet.datasets.text import well_formed
from marksheet.llm.bundling import Bundler, Outcome, may_be_one_text
from marksheet.llm.calls import Call, Ending
from marksheet.llm.completions import Completion
from marksheet.llm.failures import Failure, FailureKind
from marksheet.llm.ledger import Ledger
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import Scheduler
from marksheet.llm.sender import Ended, Sender
from marksheet.model.errors import RowError
from marksheet.model.generation import Reply, Unusable
from marksheet.model.judges import Usage

if TYPE_CHECKING:
    from marksheet.llm.batching.batcher import Batcher

T = TypeVar("T")

# An answer is remembered until well after it has been committed to the cache.
_REMEMBERED = 8_192
_DOUBT_SECONDS = 0.1
_BATCHED_AT_ONCE = 100_000
_EMBEDDED_AT_ONCE = 2_048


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
        self._reuse, self._recent, self._usage = reuse, ledger.account.recent, ledger.usage
        self._sender = Sender(scheduler, ledger, seconds, so_far, outlook)
        self.end, self.commit = self._sender.end, self._sender.commit
        self.batcher: Batcher | None = None
        self._bundler = Bundler(self._send_bundle) if embeds else None
        self._trying = 0

    @property
    def appetite(self) -> int:
        """How many calls to keep asked, so that the connection is never idle and memory stays flat."""
        if self._bundler:
            return _EMBEDDED_AT_ONCE
        return _BATCHED_AT_ONCE if self.batcher else self._scheduler.appetite

    @property
    def ending(self) -> Ending | None:
        return self._sender.ending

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
                self._ledger.trace(call, label=call.reader.label(answer))
                return answer
            return await (self._ask(call) if key is None else self._ask_for_twins(call, key))
        except Ended:
            return None

    async def _of_twin(self, key: str) -> T | None:
        """The answer to an equal call. If that one's client ends before sending it, another may take it over."""
        answer: T | RowError | None = None
        while answer is None and (twin := self._recent.get(key)) and not (twin.done() and twin.result() is None):
            answer = twin.result() if twin.done() else await self._sender.wait(asyncio.shield(twin))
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
            raise Ended
        # A refusal comes back sooner than an answer, so the calls beside it are heard out first.
        while outcome.kind is FailureKind.DOUBTFUL and not self.outlook.trusted:
            await self._sender.wait(asyncio.sleep(_DOUBT_SECONDS))
            if not (self._trying or self.outlook.trusted):
                self.end(Ending(self.outlook.refusal(outcome)))
        return RowError(outcome.message)

    async def _outcome(self, call: Call[T]) -> tuple[Completion | Failure, float | None, bool]:
        """With its seconds, and whether another call paid for it. A batch's reply has been counted with its batch."""
        if self._bundler:
            if (share := await self._bundler.ask(call)) is None:
                raise Ended
            if isinstance(share[0], Failure):
                self._ledger.trace(call, error=share[0].message, paid=share[0], seconds=share[1])
            return *share, False
        if self.batcher is None:
            return *await self._sender.send(call), False
        if (reply := await self._sender.wait(self.batcher.ask(call))) is None:
            try:
                return *await self._sender.send(call), False
            finally:
                self.batcher.checked()
        if isinstance(reply.outcome, Failure):
            self._ledger.trace(call, error=reply.outcome.message, paid=None if reply.shared else reply.outcome)
        return reply.outcome, None, reply.shared

    async def _send_bundle(self, call: Call[T]) -> Outcome | None:
        """A failure that is no text's fault counts once against the provider, however many texts it befalls."""
        try:
            outcome, seconds = await self._sender.send(call)
        except Ended:
            return None
        if isinstance(outcome, Failure) and not may_be_one_text(outcome):
            if reason := self.outlook.failed(outcome):
                self.end(Ending(reason))
                return None
            outcome = outcome._replace(kind=FailureKind.COUNTED)
        return outcome, seconds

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
            self._ledger.trace(call, None, label, problem)
        else:
            self._ledger.trace(call, completion.raw, label, problem, completion, seconds)
        if reason := self.outlook.replied(problem):
            self.end(Ending(reason))
        return answer


def _reply(completion: Completion, seconds: float | None) -> Reply:
    text, reasoning = well_formed(completion.text), completion.reasoning and well_formed(completion.reasoning)
    prompt, output = completion.tokens[:2] if completion.tokens else (None, None)
    return Reply(text, reasoning, completion.tool_calls, prompt, output, completion.cost, seconds and round(seconds, 6))
