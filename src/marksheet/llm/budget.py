"""A run's caps on calls and cost, and what a call must reserve under them."""

import asyncio
import math
import string
from typing import NamedTuple

from marksheet.llm import prices
from marksheet.llm.completions import TOKEN_PARAMETERS, Request, Tokens
from marksheet.llm.protocols import token_cap
from marksheet.model.judges import Connection, Spending, Usage
from marksheet.model.remedies import remedy
from marksheet.stats.wording import dollars

# A reply without a token cap reserves the most that models write.
_LONGEST_REPLY_TOKENS = 128_000
# Where that would hold calls up, they are sent with a token cap: twice the longest reply yet, and at least the first
# of these, or the second once so many replies have come.
_FIRST_LIMIT_TOKENS, _LEAST_LIMIT_TOKENS, _REPLIES_SEEN = 8_000, 1_000, 4
# A kill forfeits what is set aside, so that is at most this part of what is left. Less would slow every run whose cap
# is tight, for the sake of the few that are killed.
STAKE = 0.5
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
        self._replies, self.may_limit = so_far.calls, True

    @property
    def knows_replies(self) -> bool:
        return self._replies >= _REPLIES_SEEN

    def limited(self, request: Request) -> Request:
        """With a token cap that its reply is unlikely to reach, if the user gave it none and one may be set."""
        limit = max(2 * self._longest_reply, _LEAST_LIMIT_TOKENS if self.knows_replies else _FIRST_LIMIT_TOKENS)
        otherwise = token_cap(self._connection, request) or _LONGEST_REPLY_TOKENS
        if not self.may_limit or request.embeds or request.token_cap or limit >= otherwise:
            return request
        given = {name: value for name, value in request.parameters.items() if name not in TOKEN_PARAMETERS}
        return request._replace(parameters=given | {"max_tokens": limit})

    def still_suits(self, limited: Request) -> bool:
        """Replies may have reached its token cap while the call queued."""
        return self.may_limit and self._longest_reply < (limited.token_cap or 0)

    def most(self, request: Request) -> float:
        """With a token for each byte of the prompt, and a reply as long as its cap."""
        reply = token_cap(self._connection, request) or max(_LONGEST_REPLY_TOKENS, self._longest_reply)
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
    """A call that is `alone` may not fit at its dearest, so no other is reserved until it has been settled.

    If the cost is that of a `limited` request, that one must be sent.
    """

    cost: float
    alone: bool
    limited: Request | None = None


class Budget:
    """Calls go side by side only while all of them, at their dearest, fit in the `stake`. Else they go one at a time.

    So the cap on calls is never passed, and the cap on cost only by the one reply that went alone.
    """

    def __init__(self, caps: Spending, spent: Usage) -> None:
        self.caps, self.longest_reply = caps, _mean_reply(spent)
        self._calls, self._cost = spent.billable_calls, spent.billable_cost
        self._unsettled_calls, self._unsettled_cost = spent.unsettled, spent.unsettled_cost
        self._reserved_calls, self._reserved_cost, self._batches = 0, 0.0, 0
        self._turn, self._settled = asyncio.Lock(), asyncio.Event()

    @property
    def has_cap(self) -> bool:
        return self.caps.max_calls is not None or self.caps.max_cost is not None

    @property
    def calls_left(self) -> float:
        return math.inf if self.caps.max_calls is None else self.caps.max_calls - self._calls

    @property
    def cost_left(self) -> float:
        return math.inf if self.caps.max_cost is None else self.caps.max_cost - self._cost

    @property
    def stake(self) -> float:
        """The most that a kill may forfeit, unless one call needs more."""
        return STAKE * self.cost_left

    def spare_for(self, cost: float) -> float:
        """The part of the stake that no call has reserved, shared out by the `cost` of a client's open calls."""
        return max(0.0, self.stake - self._reserved_cost) * cost / max(self._reserved_cost, cost) if cost else 0.0

    async def reserve(self, request: Request, forecast: Forecast, at_once: int = 0) -> Reservation:
        """Callers pass in order, so that a row's calls stay together and a dear call is not overtaken for ever.

        The request may be limited if the stake has no room for `at_once` like it.
        """
        async with self._turn:
            while True:
                dearest = 0.0 if self.caps.max_cost is None else forecast.most(request)
                # Many first calls might all be cut short, so one of those is limited only if it goes by itself.
                wanted = at_once if forecast.knows_replies else min(at_once, not self._reserved_calls)
                sent = forecast.limited(request) if wanted and wanted * dearest > self.stake else request
                most = dearest if sent is request else forecast.most(sent)
                fits = self._fits(1, most)
                if self._reserved_calls:
                    if fits and self._reserved_cost + most <= self.stake + _ROUNDING_DOLLARS:
                        break
                elif fits or not self._batches:
                    break
                self._settled.clear()
                await self._settled.wait()
            if not fits:
                if not self._fits(1, ample := forecast.ample(request)):
                    raise CapReached(self._reason(ample))
                sent, most = request, dearest
            self._reserved_calls, self._reserved_cost = self._reserved_calls + 1, self._reserved_cost + most
            return Reservation(most, not fits, None if sent is request else sent)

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
        return (
            self._reserved_calls + calls <= self.calls_left
            and self._reserved_cost + cost <= self.cost_left + _ROUNDING_DOLLARS
        )

    def _reason(self, cost: float) -> str:
        if self.caps.max_calls is not None and self._calls >= self.caps.max_calls:
            reached, cap = f"The cap of {self.caps.max_calls:,} calls is reached.", remedy("max_calls")
            unsettled = f"up to {self._unsettled_calls:,}"
        else:
            reached = (
                f"The cap of ${self.caps.max_cost:g} is reached: {dollars(self._cost)} counts against it, and the next "
                f"call could cost {dollars(cost)}."
            )
            cap = remedy("max_cost")
            unsettled = f"{dollars(self._unsettled_cost)}, the highest possible cost of calls"
        if not self._unsettled_calls:
            return f"{reached} Resume with a higher {cap}."
        return (
            f"{reached} That includes {unsettled} that a killed process may have sent. Your provider may have billed "
            f"less. Resume with a higher {cap}: add what was not billed, or more."
        )
