"""One execution of a judge: asks about each row, and hands on results, traces and usage as they come."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.engine.steps.judge.cache import Item
from marksheet.evaluators.judge import replies, verdicts
from marksheet.evaluators.judge.prompt import Prompt, Question
from marksheet.evaluators.results import Results
from marksheet.llm import prices
from marksheet.llm.budget import Budget, Stop
from marksheet.llm.failures import Failure
from marksheet.llm.providers import request_body
from marksheet.llm.scheduler import Scheduler, scheduler_for
from marksheet.model.errors import InvalidInput, RowError
from marksheet.model.judges import Connection, Trace, Usage, Verdict

_REPORT_SECONDS = 0.1
# A verdict is remembered until well after it has been committed to the cache.
_REMEMBERED = 8_192
_FAILURES_IN_A_ROW = 20
_WASTED_AT_START = 100
_UNREPORTED_ROWS = 2_048
# Turns of the event loop, with some to spare, between a row's last answer and its result.
_HOPS_TO_A_ROW = 8


@dataclass
class Report:
    """What has happened since the last report."""

    rows: list[tuple[int, str, Any]] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)

    def table(self) -> pa.Table:
        results = Results(len(self.rows))
        results.put(np.arange(len(self.rows)), [outcome for _, _, outcome in self.rows])
        positions = np.array([position for position, _, _ in self.rows], np.int64)
        return results.table(positions, arrays.texts([id_ for _, id_, _ in self.rows]))


class Session:
    """`deliver` gets each report, and says whether to go on. It may block."""

    def __init__(
        self,
        connection: Connection,
        prompt: Prompt,
        budget: Budget,
        reuse: bool,
        proven: bool,
        deliver: Callable[[Report], bool],
    ) -> None:
        self._connection, self._prompt, self._budget, self._deliver = connection, prompt, budget, deliver
        # Whether these settings have ever got a reply, and a verdict.
        self._reuse, self._proven, self._fruitful = reuse, proven, proven
        self._report = Report()
        self._asked: OrderedDict[str, asyncio.Future[Verdict | RowError | None]] = OrderedDict()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._calling = self._failures = self._wasted = 0
        self._reported = 0.0
        self._changed = asyncio.Event()
        self._stopped: str | None = None
        self._crash: BaseException | None = None
        self.halt = threading.Event()

    async def run(self, items: Iterator[list[Item]]) -> str | None:
        """Judge the rows. Returns the reason, if it had to stop short."""
        try:
            async with scheduler_for(self._connection) as scheduler:
                self._spawn(self._feed(scheduler, items))
                try:
                    # After a stop, the calls in flight are paid for, so their answers are waited for.
                    while self._tasks and not (
                        self.halt.is_set() or self._crash or (self._stopped and not self._calling)
                    ):
                        await asyncio.sleep(_REPORT_SECONDS / 4)
                        if len(self._report.rows) > 200 or self._due():
                            await self._hand_on()
                finally:
                    for _ in range(_HOPS_TO_A_ROW):
                        await asyncio.sleep(0)
                    for task in self._tasks:
                        task.cancel()
                    await asyncio.gather(*self._tasks, return_exceptions=True)
                    await self._hand_on()
        except InvalidInput as error:
            return str(error)
        if self._crash:
            raise self._crash
        return self._stopped

    def _due(self) -> bool:
        return asyncio.get_running_loop().time() - self._reported > _REPORT_SECONDS

    async def _hand_on(self) -> None:
        report, self._report, self._reported = self._report, Report(), asyncio.get_running_loop().time()
        self._changed.set()
        if not await asyncio.to_thread(self._deliver, report):
            self.halt.set()

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._changed.set()
        if not task.cancelled() and (error := task.exception()):
            self._crash = error

    async def _feed(self, scheduler: Scheduler, items: Iterator[list[Item]]) -> None:
        while not self._stopped and (some := await asyncio.to_thread(next, items, None)):
            for item in some:
                while len(self._tasks) > 2 * scheduler.pacing.limit + 64 or len(self._report.rows) > _UNREPORTED_ROWS:
                    self._changed.clear()
                    await self._changed.wait()
                if self._stopped:
                    return
                self._spawn(self._judge(scheduler, item))

    async def _judge(self, scheduler: Scheduler, item: Item) -> None:
        outcome: Any = item.questions
        if not isinstance(item.questions, RowError):
            asking = [self._verdict(scheduler, item, *each) for each in zip(item.questions, item.keys, item.cached)]
            answers: list[Any] = [await asking[0]] if len(asking) == 1 else await asyncio.gather(*asking)
            if None in answers:
                return
            outcome = next((answer for answer in answers if isinstance(answer, RowError)), None)
            outcome = outcome or verdicts.combine(self._prompt, item.questions, answers, self._report.usage)
        self._report.rows.append((item.position, item.id, outcome))

    async def _verdict(
        self, scheduler: Scheduler, item: Item, question: Question, key: str, verdict: Verdict | None
    ) -> Verdict | RowError | None:
        """None means that the execution stopped first."""
        if (
            verdict is None
            and key in self._asked
            and isinstance(twin := await asyncio.shield(self._asked[key]), Verdict)
        ):
            verdict = twin
        if verdict is not None:
            self._proven = self._fruitful = True
            self._report.usage.cached += 1
            self._report.traces.append(
                Trace(item.position, item.id, question.messages, None, verdict.label, *[None] * 5)
            )
            return verdict
        promise: asyncio.Future[Verdict | RowError | None] = asyncio.Future()
        if self._reuse:
            self._asked[key] = promise
            if len(self._asked) > _REMEMBERED:
                self._asked.popitem(last=False)
        try:
            promise.set_result(await self._ask(scheduler, item, question, key))
        except Stop as stop:
            self._stopped = self._stopped or str(stop)
            promise.set_result(None)
        return promise.result()

    async def _attempt(self, call: Callable[[], Awaitable[str | Failure]]) -> str | Failure:
        if self._stopped:
            raise Stop(self._stopped)
        self._calling += 1
        try:
            return await call()
        finally:
            self._calling -= 1

    async def _ask(self, scheduler: Scheduler, item: Item, question: Question, key: str) -> Verdict | RowError:
        judge, connection = self._prompt.judge, self._connection
        body = request_body(connection, judge, question.messages, self._prompt.schema)
        await self._budget.reserve()
        raw, cost, reply = None, None, replies.Reply(None, None, None)
        try:
            answer, seconds = await scheduler.ask(body, judge.timeout, self._attempt)
            if isinstance(answer, str):
                raw, reply = answer, replies.read(answer, connection.protocol, self._prompt.labels)
                cost = prices.cost(connection, judge.model, reply.tokens) if reply.tokens else None
                self._count(reply, cost)
        finally:
            self._budget.settle(raw is not None, cost)
        error = answer.message if isinstance(answer, Failure) else reply.error
        label = reply.verdict.label if reply.verdict else None
        tokens = reply.tokens[:2] if reply.tokens else (None, None)
        self._report.traces.append(
            Trace(item.position, item.id, question.messages, raw, label, error, tokens[0], tokens[1], cost, seconds)
        )
        if isinstance(answer, Failure):
            await self._stop_if_general(answer)
        elif reply.verdict:
            self._fruitful, self._report.verdicts[key] = True, reply.verdict
            return reply.verdict
        elif not self._fruitful:
            self._wasted += 1
            if self._wasted >= _WASTED_AT_START:
                self._stopped = self._stopped or f"None of the first {_WASTED_AT_START} replies was a verdict. {error}"
        return RowError(error)

    async def _stop_if_general(self, failure: Failure) -> None:
        """Returns only if the failure is this row's own."""
        if failure.kind == "row":
            return
        self._failures += 1
        if self._failures >= _FAILURES_IN_A_ROW:
            raise Stop(f"{_FAILURES_IN_A_ROW} calls in a row failed. {failure.message}")
        # A refusal comes back sooner than an answer, so the calls beside it are heard out first.
        while failure.kind == "doubtful" and not self._proven:
            await asyncio.sleep(_REPORT_SECONDS)
            if not (self._calling or self._proven):
                raise Stop(failure.message)
        if failure.kind in ("fatal", "unreachable"):
            raise Stop(failure.message)

    def _count(self, reply: replies.Reply, cost: float | None) -> None:
        usage, tokens = self._report.usage, reply.tokens or replies.Tokens(0, 0, 0)
        self._proven, self._failures = True, 0
        usage.calls += 1
        usage.input_tokens += tokens.input
        usage.output_tokens += tokens.output
        usage.known_cost += cost or 0
        usage.unpriced += cost is None
