"""A run's caps on calls and cost, and what a call must reserve under them."""

import asyncio
import string
from typing import NamedTuple

from marksheet.llm import prices
from marksheet.llm.completions import Request, Tokens
from marksheet.llm.protocols import token_cap
from marksheet.model.judges import Connection, Spending, Usage
from marksheet.model.remedies import remedy
from marksheet.stats.wording import dollars

# A reply without a token cap reserves the most that models write. That falls as replies come, down to a long one.
_LONGEST_REPLY_TOKENS, _LONG_REPLY_TOKENS = 128_000, 8_000
# Reservations are rounded up to this, so that few different ones need pricing.
_TOKEN_STEP = 256
_PROSE = f"{string.ascii_letters} ".encode()
_ROUNDING_DOLLARS = 1e-9


class CapReached(Exception):
    """The next call does not fit under a cap, and no call in flight could make room for it."""


class Forecast:
    """What a step's call may cost, by the size of its own prompt. Until it has a reply, it goes by its run's.

    `share` is the part of the ordinary price that it pays.
    """

    def __init__(self, connection: Connection, so_far: Usage, budget: "Budget", share: float = 1.0) -> None:
        self._share = share
        self._connection, self._budget, self._longest_reply = connection, budget, _mean_reply(so_far)
        # Providers bill for a schema and a chat template too.
        self._overhead = 0
        self._replies = so_far.calls

    def most(self, request: Request) -> float:
        """With a token for each byte of the prompt, and a reply as long as its cap."""
        unseen = _LONGEST_REPLY_TOKENS // (1 + self._replies)
        reply = token_cap(self._connection, request) or max(unseen, _LONG_REPLY_TOKENS, self._longest_reply)
        return self._cost(request, ((len(_text(request)) + self._overhead) // _TOKEN_STEP + 1) * _TOKEN_STEP, reply)

    def ample(self, request: Request) -> float:
        """With a generous count of the prompt, and a reply as long as the user's cap or else as the longest yet."""
        reply = request.token_cap or self._longest_reply or self._budget.longest_reply
        return self._cost(request, _ample_tokens(request) + self._overhead, reply)

    def learn(self, request: Request, tokens: Tokens) -> None:
        self._replies += 1
        self._longest_reply = max(self._longest_reply, tokens.output)
        self._budget.longest_reply = max(self._budget.longest_reply, tokens.output)
        self._overhead = max(self._overhead, tokens.input - _ample_tokens(request))

    def _cost(self, request: Request, prompt: int, reply: int) -> float:
        tier, reply = prices.tier_of(request.parameters), 0 if request.embeds else reply
        return self._share * (prices.cost(self._connection, request.model, Tokens(prompt, reply), tier) or 0.0)


def _mean_reply(usage: Usage) -> int:
    return usage.output_tokens // max(usage.calls, 1)


def _text(request: Request) -> bytes:
    return request.text.encode(errors="replace")


def _ample_tokens(request: Request) -> int:
    """Letters and spaces count half a token each, which is twice what prose takes. Any other byte counts one."""
    text = _text(request)
    return (len(text) + len(text.translate(None, _PROSE))) // 2


class Reservation(NamedTuple):
    """A call that is `alone` may not fit at its dearest, so no other is reserved until it has been settled."""

    cost: float
    alone: bool


class Budget:
    """Calls go side by side only while all of them fit at their dearest. Near the cap they go one at a time.

    So the cap on calls is never passed, and the cap on cost only by replies that are longer than was reserved.
    """

    def __init__(self, caps: Spending, spent: Usage) -> None:
        self.caps, self.longest_reply = caps, _mean_reply(spent)
        self._calls, self._cost = spent.billable_calls, spent.billable_cost
        self._reserved_calls, self._reserved_cost, self._batches = 0, 0.0, 0
        self._turn, self._settled = asyncio.Lock(), asyncio.Event()

    @property
    def has_cap(self) -> bool:
        return self.caps.max_calls is not None or self.caps.max_cost is not None

    async def reserve(self, request: Request, forecast: Forecast) -> Reservation:
        """Callers pass in order, so that a row's calls stay together and a dear call is not overtaken for ever."""
        async with self._turn:
            most = 0.0 if self.caps.max_cost is None else forecast.most(request)
            while not (fits := self._fits(1, most)) and (self._reserved_calls or self._batches):
                self._settled.clear()
                await self._settled.wait()
            if not fits and not self._fits(1, ample := forecast.ample(request)):
                raise CapReached(self._reason(ample))
            self._reserved_calls, self._reserved_cost = self._reserved_calls + 1, self._reserved_cost + most
            return Reservation(most, alone=not fits)

    def reserve_now(self, request: Request, forecast: Forecast) -> Reservation | None:
        """For a caller that holds a reservation already, and so must not wait. None if the call may not fit."""
        most = forecast.ample(request) if self.caps.max_cost is None else forecast.most(request)
        if not self._fits(1, most):
            return None
        self._reserved_calls, self._reserved_cost = self._reserved_calls + 1, self._reserved_cost + most
        return Reservation(most, alone=False)

    def await_batches(self, more: int) -> None:
        """A batch is charged at its dearest, so one that is awaited may yet make room."""
        self._batches += more
        self._settled.set()

    def allows(self, reservation: Reservation) -> bool:
        """Asked at the moment of sending, since more may have been spent than was reserved while the call queued."""
        return self._fits(0, -reservation.cost if reservation.alone else 0.0)

    def release(self, reservation: Reservation) -> None:
        self._reserved_calls -= 1
        self._reserved_cost = self._reserved_cost - reservation.cost if self._reserved_calls else 0.0
        self._settled.set()

    def charge(self, calls: int, cost: float) -> None:
        self._calls, self._cost = self._calls + calls, self._cost + cost

    def _fits(self, calls: int, cost: float) -> bool:
        max_calls, max_cost = self.caps.max_calls, self.caps.max_cost
        return (max_calls is None or self._calls + self._reserved_calls + calls <= max_calls) and (
            max_cost is None or self._cost + self._reserved_cost + cost <= max_cost + _ROUNDING_DOLLARS
        )

    def _reason(self, cost: float) -> str:
        if self.caps.max_calls is not None and self._calls >= self.caps.max_calls:
            return f"The cap of {self.caps.max_calls:,} calls is reached. Resume with a higher {remedy('max_calls')}."
        return (
            f"The cap of ${self.caps.max_cost:g} is reached: {dollars(self._cost)} counts against it, and the next "
            f"call could cost {dollars(cost)}. Resume with a higher {remedy('max_cost')}."
        )
