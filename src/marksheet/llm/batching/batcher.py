"""Gathers a step's calls into batches, under its budget, and gives each call its reply."""

import asyncio
import hashlib
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from marksheet.llm import prices
from marksheet.llm.batching.courier import Courier, Returned, Stop, Superseded
from marksheet.llm.batching.packer import Packer, TooLarge
from marksheet.llm.budget import CapReached, Forecast
from marksheet.llm.calls import Call, Ending
from marksheet.llm.client import Client
from marksheet.llm.completions import Completion, Request
from marksheet.llm.failures import Failure, FailureKind, classify
from marksheet.llm.ledger import Ledger
from marksheet.llm.protocols import token_cap
from marksheet.llm.protocols.batches import BatchApi, BatchError, Line, batch_api
from marksheet.llm.protocols.reading import read
from marksheet.model.judges import Connection, Usage
from marksheet.model.remedies import remedy
from marksheet.store import batches
from marksheet.store.batches import Batch
from marksheet.store.database import Database

# A batch goes once no call has come for this long. That decides its size, and nothing else.
QUIET_SECONDS = 0.5
_MOST_TRIES = 3


class Reply(NamedTuple):
    """It is `shared` if another call has paid for it."""

    outcome: Completion | Failure
    shared: bool = False


@dataclass
class _Wanted:
    """Equal calls that await one reply. None tells one of them to go as an ordinary call."""

    call: Call[Any]
    replies: list[asyncio.Future[Reply | None]]
    tries: int = 0


class Batcher:
    def __init__(
        self,
        client: Client[Any],
        connection: Connection,
        ledger: Ledger,
        api: BatchApi,
        courier: Courier,
        so_far: Usage,
        reuse: bool,
    ) -> None:
        self._client, self._connection, self._ledger, self._api = client, connection, ledger, api
        self._courier, self._reuse, self._called_before = courier, reuse, so_far.calls > 0
        self._budget = ledger.account.budget
        self._forecast = Forecast(connection, so_far, self._budget, prices.BATCH_SHARE)
        self._packer = Packer(api, courier, self._budget, self._forecast, self._sent)
        self._wanted: dict[str, _Wanted] = {}
        self._unsent: OrderedDict[str, None] = OrderedDict()
        # The batch that holds each key, and what came of the batches that have keys left.
        self._holder: dict[str, Batch] = {}
        self._left: Counter[int] = Counter()
        self._returned: dict[int, Returned] = {}
        self._watched: set[int] = set()
        self._uncounted: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._stirred, self._came_back = asyncio.Event(), asyncio.Event()
        self._most_calls, self._sent_before, self._crowded = api.MOST_CALLS, False, False
        self._stop: str | None = None
        self.error: BaseException | None = None

    def _key(self, call: Call[Any]) -> str:
        if call.key and self._reuse:
            return call.key
        named = call.key.encode() if call.key else self._api.entry("", call.request)
        return hashlib.sha256(b"%d %b" % (call.position, named)).hexdigest()[:40]

    def owes(self, call: Call[Any]) -> bool:
        """Whether this step has paid for the call in a batch that is not yet in the ledger."""
        return (batch := self._holder.get(self._key(call))) is not None and batch.id in self._uncounted

    async def ask(self, call: Call[Any]) -> Reply | None:
        """None means that the call is to check the settings, as an ordinary one. `checked` must follow."""
        key, reply = self._key(call), asyncio.Future[Reply | None]()
        if key in self._wanted:
            self._wanted[key].replies.append(reply)
        else:
            self._wanted[key] = _Wanted(call, [reply])
            if (batch := self._holder.get(key)) is None:
                self._queue(key)
            elif batch.id in self._returned:
                self._answer(key, batch)
            else:
                self._watch(batch)
        return await reply

    def checked(self) -> None:
        self._came_back.set()

    def begin(self, own: list[Batch], others: list[Batch]) -> None:
        self._sent_before = bool(own)
        for batch in (*others, *own):
            self._hold(batch)
        for batch in own:
            if batch.state != "counted":
                self._watch(batch)
        self._spawn(self._keep_sending())

    async def close(self) -> None:
        # A batch that was being sent gets its watcher meanwhile.
        while tasks := [task for task in self._tasks if not task.done()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._done)
        return task

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        match error := None if task.cancelled() else task.exception():
            case CapReached():
                self._client.end(Ending(str(error), "capped"))
            case Superseded():
                self._client.end(Ending("It was stopped.", "cancelled"))
            case Stop():
                self._client.end(Ending(str(error)))
            case BatchError(status=404 | 405 | 501):
                advice = f"If it has none, run again without {remedy('batch')}."
                self._client.end(Ending(f"The provider's batch API was not found. {error} {advice}"))
            case BatchError():
                self._client.end(Ending(f"The provider's batch API failed. {error}"))
            case BaseException():
                self.error = error
                self._client.end(Ending("It was interrupted.", "cancelled"))

    def _hold(self, batch: Batch) -> None:
        for key in batch.calls:
            if before := self._holder.get(key):
                self._left[before.id] -= 1
            self._holder[key] = batch
        self._left[batch.id] = len(batch.calls)

    def _queue(self, key: str) -> None:
        self._unsent[key] = None
        self._stirred.set()

    async def _keep_sending(self) -> None:
        while True:
            await self._stirred.wait()
            if not self._is_checked():
                await self._check()
                continue
            while self._stirred.is_set() and len(self._unsent) < self._most_calls:
                self._stirred.clear()
                await asyncio.sleep(QUIET_SECONDS)
            while self._crowded and self._uncounted:
                self._came_back.clear()
                await self._came_back.wait()
            if self._stop:
                await asyncio.sleep(QUIET_SECONDS)
                raise Stop(self._stop)
            if self._unsent and not self._client.ending:
                await self._send_some()
            if self._unsent and not self._client.ending:
                self._stirred.set()

    def _is_checked(self) -> bool:
        called = self._called_before or self._ledger.usage.calls > 0
        return self._sent_before or (called and self._client.outlook.fruitful)

    async def _check(self) -> None:
        """A batch tells of a wrong setting only when it ends, so calls go one by one until a reply can be used."""
        if not self._unsent or self._client.ending:
            self._stirred.clear()
            return
        wanted = self._wanted[key := next(iter(self._unsent))]
        reply = wanted.replies.pop(0)
        if not wanted.replies:
            del self._wanted[key], self._unsent[key]
        if not reply.done():
            self._came_back.clear()
            reply.set_result(None)
            await self._came_back.wait()

    async def _send_some(self) -> None:
        calls = {key: self._wanted[key].call for key in islice(self._unsent, self._most_calls)}
        try:
            await self._packer.send_some(calls)
        except TooLarge as error:
            del self._unsent[key := next(iter(calls))]
            self._give(key, Failure(FailureKind.ROW, error.message))
        except BatchError as error:
            if error.failure.kind is not FailureKind.THROTTLED or not self._uncounted:
                raise
            self._crowded = True

    def _sent(self, batch: Batch) -> None:
        for key in batch.calls:
            del self._unsent[key]
        self._sent_before = True
        self._hold(batch)
        self._watch(batch)

    def _is_own(self, batch: Batch) -> bool:
        return batch.execution_id == self._ledger.payer.execution_id

    def _watch(self, batch: Batch) -> None:
        if batch.id in self._watched:
            return
        self._watched.add(batch.id)
        task = self._spawn(self._receive(batch))
        if self._is_own(batch) and batch.state != "counted":
            self._uncounted.add(batch.id)
            self._budget.await_batches(1)
            task.add_done_callback(lambda _: self._budget.await_batches(-1))

    async def _receive(self, batch: Batch) -> None:
        returned = Returned(None, {})
        if self._is_own(batch):
            returned = await self._courier.collect(batch)
        elif batch.provider_id:
            with suppress(BatchError):
                returned = await self._courier.read(batch, batch.provider_id)
        self._uncounted.discard(batch.id)
        self._came_back.set()
        if self._is_news(batch):
            self._learn(batch, returned)
        self._returned[batch.id] = returned
        for key in batch.calls:
            if key in self._wanted and self._holder.get(key) is batch:
                self._answer(key, batch)

    def _is_news(self, batch: Batch) -> bool:
        """A step stops over a batch once. The resume that follows sends what was left undone."""
        return self._is_own(batch) and batch.state == "open"

    def _learn(self, batch: Batch, returned: Returned) -> None:
        remote, undone = returned.remote, len(batch.calls) - len(returned.lines)
        if remote is None or not undone:
            return
        if remote.crowded and (self._uncounted or undone > 1):
            if not self._uncounted:
                self._most_calls = (undone + 1) // 2
            self._crowded = True
        elif remote.rejected:
            self._stop = f"The provider rejected batch {remote.id}. {remote.rejected}"
        elif remote.cancelled:
            self._stop = f"Batch {remote.id} was cancelled at the provider. A resume sends the {undone:,} calls left."
        elif not returned.lines:
            self._stop = f"Batch {remote.id} expired before any call was made. A resume sends its calls again."

    def _answer(self, key: str, batch: Batch) -> None:
        """Give a call its line, or queue it again if it was not paid for and may yet succeed."""
        wanted, line = self._wanted[key], self._returned[batch.id].lines.pop(key, None)
        del self._holder[key]
        self._left[batch.id] -= 1
        if not self._left[batch.id]:
            del self._returned[batch.id]
        outcome = line and self._outcome(wanted.call.request, line)
        if isinstance(outcome, Completion):
            if outcome.tokens and self._budget.caps.max_cost is not None:
                self._forecast.learn(wanted.call.request, outcome.tokens)
            if self._is_own(batch) or not outcome.problem:
                return self._give(key, outcome, shared=not self._is_own(batch))
        elif outcome and self._is_own(batch):
            wanted.tries += 1
            if outcome.kind is FailureKind.FATAL:
                self._stop = outcome.message if self._is_news(batch) else self._stop
            elif outcome.kind in (FailureKind.ROW, FailureKind.DOUBTFUL) or wanted.tries >= _MOST_TRIES:
                return self._give(key, outcome)
        return self._queue(key)

    def _outcome(self, request: Request, line: Line) -> Completion | Failure:
        if line.status != 200:
            return classify(line.status, {}, line.body, request, token_cap(self._connection, request))
        outcome = read(self._connection, request, line.body)
        return outcome._replace(cost=outcome.cost and outcome.cost * prices.BATCH_SHARE)

    def _give(self, key: str, outcome: Completion | Failure, shared: bool = False) -> None:
        for index, reply in enumerate(self._wanted.pop(key).replies):
            if not reply.done():
                reply.set_result(Reply(outcome, shared or index > 0))


@asynccontextmanager
async def batching(
    client: Client[Any], db: Database, connection: Connection, ledger: Ledger, so_far: Usage, reuse: bool
) -> AsyncIterator[None]:
    """Within this, a step's client sends its calls in batches. Those that have not ended go on without it."""

    def stored() -> tuple[list[Batch], list[Batch]]:
        step, model = ledger.payer.execution_id, ledger.payer.model
        assert step is not None
        with db.read() as tx:
            return batches.of_step(tx, step), batches.of_others(tx, step, model) if reuse else []

    own, others = await asyncio.to_thread(stored)
    async with batch_api(connection) as api:
        carrier = Courier(db, api, connection, ledger, own[-1].id if own else 0)
        client.batcher = batcher = Batcher(client, connection, ledger, api, carrier, so_far, reuse)
        batcher.begin(own, others)
        try:
            yield
        finally:
            await batcher.close()
    if batcher.error:
        raise batcher.error
