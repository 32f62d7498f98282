"""A judge at work on some rows: asks the client for each row's verdicts, and hands on the results as they come."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.engine.steps.judge.questions import Item
from marksheet.evaluators.judge import replies, verdicts
from marksheet.evaluators.judge.prompt import Prompt
from marksheet.evaluators.results import Results
from marksheet.llm.client import Client, Ending, Reader
from marksheet.model.errors import RowError
from marksheet.model.judges import Usage, Verdict

_WATCH_SECONDS, _HAND_ON_SECONDS = 0.05, 0.2
_ROWS_HELD = 1_024


def reader(prompt: Prompt) -> Reader[Verdict]:
    return Reader(partial(replies.verdict, labels=prompt.labels), attrgetter("label"))


class Session:
    """`deliver` is given results once their calls are on record. `consistency` gains the counts of those rows."""

    def __init__(
        self, client: Client[Verdict], prompt: Prompt, consistency: Usage, deliver: Callable[[pa.Table], None]
    ) -> None:
        self._client, self._prompt, self._consistency, self._deliver = client, prompt, consistency, deliver
        self._rows: list[tuple[Item, list[Any]]] = []
        self._asking = 0
        self._answered, self._handing_on = asyncio.Event(), asyncio.Lock()

    async def run(self, items: Iterator[list[Item]], watch: Callable[[], None]) -> None:
        """Judge the rows, until the client ends. `watch` is called all along, and may end it."""
        clock, feeding = asyncio.get_running_loop().time, asyncio.create_task(self._feed(items))
        try:
            due = clock() + _HAND_ON_SECONDS
            while not (await asyncio.wait([feeding], timeout=_WATCH_SECONDS))[0]:
                watch()
                if clock() >= due:
                    await self._hand_on()
                    due = clock() + _HAND_ON_SECONDS
        except BaseException:
            self._client.end(Ending("It was interrupted."), abandon=True)
            await asyncio.gather(feeding, return_exceptions=True)
            raise
        await self._hand_on()
        feeding.result()

    async def _feed(self, items: Iterator[list[Item]]) -> None:
        client = self._client
        try:
            async with asyncio.TaskGroup() as tasks:
                while not client.ending and (some := await asyncio.to_thread(next, items, None)):
                    for item in some:
                        if any(call.cached is None for call in item.calls):
                            await self._room()
                            if client.ending:
                                continue
                            self._asking += len(item.calls)
                            tasks.create_task(self._judge(item))
                        else:
                            self._rows.append((item, [await client.ask(call) for call in item.calls]))
                    if len(self._rows) >= _ROWS_HELD:
                        await self._hand_on()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _room(self) -> None:
        while self._asking > self._client.appetite:
            self._answered.clear()
            await self._answered.wait()

    async def _judge(self, item: Item) -> None:
        ask, calls = self._client.ask, item.calls
        answers = [await ask(calls[0])] if len(calls) == 1 else await asyncio.gather(*map(ask, calls))
        if None not in answers:
            self._rows.append((item, answers))
        self._asking -= len(calls)
        self._answered.set()

    async def _hand_on(self) -> None:
        async with self._handing_on:
            rows, self._rows = self._rows, []
            await self._client.commit()
            if rows:
                await asyncio.to_thread(lambda: self._deliver(self._table(rows)))

    def _table(self, rows: list[tuple[Item, list[Any]]]) -> pa.Table:
        results = Results(len(rows))
        results.put(np.arange(len(rows)), [self._outcome(*row) for row in rows])
        results.apply_thresholds(self._prompt.plan.output)
        positions = np.array([item.position for item, _ in rows], np.int64)
        return results.table(positions, arrays.texts([item.id for item, _ in rows]))

    def _outcome(self, item: Item, answers: list[Any]) -> dict[str, Any] | RowError:
        if isinstance(item.questions, RowError):
            return item.questions
        error = next((answer for answer in answers if isinstance(answer, RowError)), None)
        return error or verdicts.combine(self._prompt, item.questions, answers, self._consistency)
