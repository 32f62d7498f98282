"""A run's cap on calls and cost, which its judges share."""

import asyncio
import math
from collections.abc import Iterable

from marksheet.model.judges import Spending, Usage


class Stop(Exception):
    """No more calls may be made. The execution fails with this reason, and can be resumed."""


class Budget:
    """Calls in flight count as if each cost the most that one has yet, so a cap is not overrun by a burst."""

    def __init__(self, spending: Spending, so_far: Iterable[Usage]) -> None:
        usages = list(so_far)
        self._spending, self._flying = spending, 0
        self._calls, self._cost = sum(usage.calls for usage in usages), sum(usage.known_cost for usage in usages)
        priced = self._calls - sum(usage.unpriced for usage in usages)
        self._dearest = self._cost / priced if priced else None
        self._settled = asyncio.Event()

    def _exhausted(self) -> str | None:
        most_calls, most_cost = self._spending.max_calls, self._spending.max_cost
        if most_calls is not None and self._calls + self._flying >= most_calls:
            return f"The cap of {most_calls:,} calls is reached. Resume with a higher --max-calls."
        if most_cost is not None and self._dearest == math.inf:
            return "The provider did not count a call's tokens, so its cost cannot be capped. Use --max-calls."
        if most_cost is not None and (
            self._flying if self._dearest is None else self._cost + (self._flying + 1) * self._dearest > most_cost
        ):
            return f"Another call could pass the cap of ${most_cost:g}. Resume with a higher --max-cost."
        return None

    async def reserve(self) -> None:
        while reason := self._exhausted():
            if not self._flying:
                raise Stop(reason)
            self._settled.clear()
            await self._settled.wait()
        self._flying += 1

    def settle(self, answered: bool, cost: float | None) -> None:
        self._flying -= 1
        self._settled.set()
        if answered:
            self._calls, self._cost = self._calls + 1, self._cost + (cost or 0)
            # A call of unknown cost cannot be held to a cap, so it counts as the last that the cap allows.
            self._dearest = math.inf if cost is None else max(self._dearest or 0, cost)
