"""The calls to a model that one step of a run makes."""

import asyncio
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.engine.runs.recorder import Recorder
from marksheet.engine.steps.calls.items import Asking, Batches, Item
from marksheet.engine.steps.calls.session import Session
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import CallsModel
from marksheet.evaluators.scorer import Plan
from marksheet.llm.calls import Ending
from marksheet.llm.client import Client
from marksheet.llm.ledger import Ledger, account_of
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import scheduler_for, start
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Connection, Usage
from marksheet.model.runs import Execution, Run
from marksheet.store import judges, retries
from marksheet.store.calls import Payer
from marksheet.store.database import Database

# Calls in flight are paid for, so their replies are awaited for a while: after a cancel, when the process is stopping,
# and from a provider that has not said a word.
_CANCEL_GRACE, _STOP_GRACE, _SILENT_GRACE = 30.0, 5.0, 2.0


class ModelJob:
    """It starts at once. `finished` marks the rows that have a result, and `stop` that the process is stopping."""

    def __init__(
        self,
        db: Database,
        run: Run,
        execution: Execution,
        plan: Plan,
        batches: Batches,
        finished: NDArray[np.bool_] | None,
        recorder: Recorder,
        stop: threading.Event,
    ) -> None:
        self._db, self._run, self._execution, self._recorder, self._stop = db, run, execution, recorder, stop
        self._usage = structs.replace(execution.usage or Usage())
        self._finished = np.zeros(run.rows, np.bool_) if finished is None else finished.copy()
        self._unwanted_since: float | None = None
        self._closed = False
        calls = kind_of(plan.definition).start()
        assert isinstance(calls, CallsModel)
        with db.read() as tx:
            connection = judges.connection_of(tx, calls.model)
        self._asking = Asking(db if run.spending.cache else None, connection, plan)
        items = self._asking.items(batches)
        self.future: Future[None] = start(self._work(connection, items))

    async def _work(self, connection: Connection, items: Iterator[list[Item]]) -> None:
        try:
            ending = await self._call(connection, items)
        except InvalidInput as error:
            ending = Ending(error.message)
        if ending and ending.status != "cancelled":
            await asyncio.to_thread(self._end, ending)

    async def _call(self, connection: Connection, items: Iterator[list[Item]]) -> Ending | None:
        run, execution, calls = self._run, self._execution, self._asking.start
        async with account_of(self._db, run.id) as account, scheduler_for(connection) as scheduler:
            ledger = Ledger(self._db, account, Payer(calls.model, run.user_id, execution.id))
            outlook = Outlook(self._usage, execution.summary.scored > 0)
            client = Client[Any](
                scheduler, ledger, calls.seconds, self._usage, outlook, run.spending.cache, calls.embeds
            )
            self._watch(client)
            async with AsyncExitStack() as stack:
                if run.spending.batch and not calls.embeds:
                    from marksheet.llm.batching.batcher import batching

                    reuse = run.spending.cache
                    await stack.enter_async_context(batching(client, self._db, connection, ledger, self._usage, reuse))
                await Session(client, self._asking, self._usage, self._deliver).run(items, lambda: self._watch(client))
        return client.ending

    def _watch(self, client: Client[Any]) -> None:
        if self._closed or self._stop.is_set() or self._execution.id not in self._recorder.running:
            self._unwanted_since = self._unwanted_since or time.monotonic()
            grace = _SILENT_GRACE if not client.outlook.heard else _STOP_GRACE if self._stop.is_set() else _CANCEL_GRACE
            client.end(Ending("It was stopped.", "cancelled"), time.monotonic() - self._unwanted_since > grace)

    def _deliver(self, table: pa.Table) -> None:
        self._finished[arrays.to_numpy(table["position"])] = True
        counted = self._usage.repeated or self._usage.compared
        self._recorder.add(self._execution.id, [table], consistency=structs.replace(self._usage) if counted else None)

    def _end(self, ending: Ending) -> None:
        """Errors that were to be retried, and were not, are errors still."""
        with self._db.read() as tx:
            untried = list(retries.untried(tx, self._execution.id, self._finished))
        reason = retries.noted(ending.reason, sum(map(len, untried)))
        self._recorder.stop(self._execution.id, ending.status, reason, untried)

    def close(self) -> None:
        """Send nothing more, and hand on what the calls in flight bring."""
        self._closed = True
        self.future.result()
