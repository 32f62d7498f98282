"""What a client under a cap stores before it sends, so that a process that is killed cannot hide a call."""

import time
from collections import deque

from marksheet.llm.budget import STAKE, Budget

# About two of a step's regular commits.
_LATELY_SECONDS = 0.4


class Advance:
    """The store always holds the calls that are open, at their dearest, and some to spare.

    A call that the spare part covers goes at once, so a steady flow of calls needs no commits but the regular ones.
    """

    def __init__(self) -> None:
        self.closed = False
        self._open_calls, self._open_cost = 0, 0.0
        self._spare_calls, self._spare_cost = 0, 0.0
        self._due_calls, self._due_cost = 0, 0.0
        self._lately: deque[float] = deque()

    def draw(self, cost: float) -> bool:
        """Open a call, which must be settled. Unless it is covered, it must wait for a new commit."""
        self._open_calls, self._open_cost = self._open_calls + 1, self._open_cost + cost
        self._lately.append(time.monotonic())
        if covered := self._spare_calls > 0 and self._spare_cost >= cost:
            self._spare_calls, self._spare_cost = self._spare_calls - 1, self._spare_cost - cost
        return covered

    def settle(self, cost: float) -> None:
        """The call is in the client's usage now, or cost nothing."""
        self._open_calls -= 1
        self._open_cost = self._open_cost - cost if self._open_calls else 0.0

    def to_store(self, budget: Budget) -> tuple[int, float]:
        """The calls and cost for a commit. Until it is `stored`, only what the last one covers too is spare."""
        while self._lately and self._lately[0] < time.monotonic() - _LATELY_SECONDS:
            self._lately.popleft()
        calls, cost = 0, 0.0
        if self._open_calls and not self.closed:
            wanted = max(self._open_calls, len(self._lately))
            calls = int(max(0, min(wanted, STAKE * (budget.calls_left - self._open_calls))))
            if each := self._open_cost / self._open_calls:
                calls = int(min(calls, budget.spare_for(self._open_cost) / each))
            cost = calls * each
        self._spare_calls, self._spare_cost = min(self._spare_calls, calls), min(self._spare_cost, cost)
        self._due_calls, self._due_cost = calls - self._spare_calls, cost - self._spare_cost
        return self._open_calls + calls, self._open_cost + cost

    def stored(self) -> None:
        self._spare_calls, self._spare_cost = self._spare_calls + self._due_calls, self._spare_cost + self._due_cost
