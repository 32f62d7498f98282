"""Fills one batch with the calls that fit in it and under the budget, and hands it to the courier."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

from marksheet.llm.batching.courier import Courier, custom_id, new_token
from marksheet.llm.budget import Budget, Forecast, Reservation
from marksheet.llm.calls import Call
from marksheet.llm.protocols.batches import BatchApi
from marksheet.store.batches import Batch


class TooLarge(Exception):
    """The first call does not fit in a batch even by itself."""

    def __init__(self, size: int) -> None:
        self.message = f"The call's {size:,} bytes do not fit in a batch."


class Packer:
    """`sent` is given each batch that may have reached the provider."""

    def __init__(
        self, api: BatchApi, courier: Courier, budget: Budget, forecast: Forecast, sent: Callable[[Batch], None]
    ) -> None:
        self._api, self._courier, self._budget, self._forecast, self._sent = api, courier, budget, forecast, sent

    async def send_some(self, calls: Mapping[str, Call[Any]]) -> None:
        """Send the first of these calls, which are by key, and as many of the next as fit."""
        token, size = new_token(), 0
        entries: dict[str, bytes] = {}
        reserved: list[Reservation] = []
        try:
            for key, call in calls.items():
                entry = self._api.entry(custom_id(token, key), call.request)
                if (size := size + len(entry) + 1) > self._api.MOST_BYTES:
                    if not entries:
                        raise TooLarge(size)
                    break
                if not entries:
                    reserved.append(await self._budget.reserve(call.request, self._forecast))
                elif not reserved[0].alone and (room := self._budget.reserve_now(call.request, self._forecast)):
                    reserved.append(room)
                else:
                    break
                entries[key] = entry
            order = await self._courier.prepare(token, list(entries.values()))
            positions = {key: calls[key].position for key in entries}
            # An interruption must not come between storing a batch and sending it.
            await _finished(self._send(token, positions, order, reserved))
        finally:
            while reserved:
                self._budget.release(reserved.pop())

    async def _send(self, token: str, positions: dict[str, int], order: bytes, reserved: list[Reservation]) -> None:
        self._budget.await_batches(1)
        try:
            batch = await self._courier.intend(token, positions, sum(each.cost for each in reserved))
            while reserved:
                self._budget.release(reserved.pop())
            self._sent(await self._courier.send(batch, order))
        finally:
            self._budget.await_batches(-1)


async def _finished(work: Coroutine[Any, Any, None]) -> None:
    """If its caller is cancelled, the work has a little time to end."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(Exception):
            await asyncio.wait_for(task, 10)
        raise
