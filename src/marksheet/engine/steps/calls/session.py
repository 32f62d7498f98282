"""A step at work on some rows: asks the client for each row's answers, and hands on the results as they come."""

import asyncio
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.engine.steps.calls.items import Asking, Item
from marksheet.llm.calls import Ending
from marksheet.llm.client import Client
from marksheet.model.judges import Usage

_WATCH_SECONDS, _HAND_ON_SECONDS = 0.05, 0.2
_ROWS_HELD = 1_024


class Session:
    """`deliver` is given results once their calls are on record. `consistency` gains the counts of those rows."""

    def __init__(
        self, client: Client[Any], asking: Asking, consistency: Usage, deliver: Callable[[pa.Table], None]
    ) -> None:
        self._client, self._step, self._consistency, self._deliver = client, asking, consistency, deliver
        self._rows: list[Item] = []
        self._asking = 0
        self._answered, self._handing_on = asyncio.Event(), asyncio.Lock()

    async def run(self, items: Iterator[list[Item]], watch: Callable[[], None]) -> None:
        """Work through the rows, until the client ends. `watch` is called all along, and may end it."""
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
                        while item.calls and all(call.cached is not None for call in item.calls):
                            await self._advance(item, [await client.ask(call) for call in item.calls])
                        if not item.calls:
                            self._rows.append(item)
                            continue
                        await self._room()
                        if not client.ending:
                            self._asking += len(item.calls)
                            tasks.create_task(self._ask(item))
                    if len(self._rows) >= _ROWS_HELD:
                        await self._hand_on()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _room(self) -> None:
        at_once = None if self._client.batcher else self._step.start.at_once
        while self._asking >= min(self._client.appetite + 1, at_once or math.inf):
            self._answered.clear()
            await self._answered.wait()

    async def _ask(self, item: Item) -> None:
        ask, counted = self._client.ask, len(item.calls)
        while calls := item.calls:
            answers = [await ask(calls[0])] if len(calls) == 1 else await asyncio.gather(*map(ask, calls))
            if any(answer is None for answer in answers):
                break
            await self._advance(item, answers)
        else:
            self._rows.append(item)
        self._asking -= counted
        self._answered.set()

    async def _advance(self, item: Item, answers: list[Any]) -> None:
        if self._step.advance(item, answers):
            await asyncio.to_thread(self._step.look_up, [item])

    async def _hand_on(self) -> None:
        async with self._handing_on:
            rows, self._rows = self._rows, []
            await self._client.commit()
            if rows:
                await asyncio.to_thread(lambda: self._deliver(self._table(rows)))

    def _table(self, rows: list[Item]) -> pa.Table:
        results = self._step.dialogue.results([item.outcome for item in rows], self._consistency)
        positions = np.array([item.position for item in rows], np.int64)
        return results.table(positions, arrays.texts([item.id for item in rows]))
