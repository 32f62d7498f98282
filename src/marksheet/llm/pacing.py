"""How hard to press a provider: how many calls at once, and after throttling how many a second."""

from collections import deque
from enum import Enum, auto
from statistics import fmean

_FIRST_LIMIT = 8
# A round is as many replies as the limit, but at least this many.
_SHORTEST_ROUND = 4
_LONGEST_HOLD_ROUNDS, _ROUNDS_AFTER_FAILED_RISE = 12, 2
# Overshooting costs little while calls are quick, so the first climb then takes longer strides.
_STRIDE, _LONG_STRIDE, _QUICK_SECONDS = 2, 4, 0.25
# In a mere queue, latency follows the limit. A move is kept if latency changes by less than these factors.
_KEEP_FALL, _KEEP_RISE, _KEEP_LONG_RISE = 0.65, 1.35, 2.7

# Rates are in calls a second, and are measured over the last second.
_WINDOW_SECONDS, _SLOWEST_RATE = 1.0, 0.2
# Each reply raises the rate a little: warily for a while after throttling, and then boldly.
_WARY_SECONDS, _WARY_GAIN, _BOLD_GAIN = 10.0, 0.05, 0.25
# A rate far above what gets through would take many cuts to matter again.
_HEADROOM = 2.0
# Throttling cuts the rate to what got through, within these shares of what it was.
_DEEPEST_CUT, _MILDEST_CUT = 0.5, 0.95
_THROTTLES_THAT_PAUSE_ALL = 20


class _Search(Enum):
    """Which way the limit is moving, or will move once its hold is over."""

    FIRST_CLIMB = auto()
    RISING = auto()
    FALLING = auto()


class Pacing:
    """Concurrency doubles while latency holds, and halves while that halves latency, which shows a mere queue.

    Throttling sets a rate instead: about what has just got through, which then creeps up to find the limit again.
    """

    def __init__(self, most: int) -> None:
        self.most, self.limit = most, min(_FIRST_LIMIT, most)
        self.rate: float | None = None
        self.paused_until = 0.0
        self._search, self._hold_rounds, self._rounds_after_failed_fall = _Search.FIRST_CLIMB, 0, 1
        self._last_limit, self._last_latency = self.limit, float("inf")
        self._round_began = self._cut_at = self._throttled_at = float("-inf")
        self._latencies: list[float] = []
        self._replied_at: deque[float] = deque()
        self._throttles_in_a_row = 0

    def succeeded(self, started: float, now: float, crowded: bool) -> None:
        """`crowded` says that calls are waiting for a place, without which latency tells nothing about the limit."""
        self._throttles_in_a_row = 0
        self._replied_at.append(now)
        through = self._through(now)
        if self.rate is not None:
            gain = _WARY_GAIN if now - self._throttled_at < _WARY_SECONDS else _BOLD_GAIN
            self.rate = min(self.rate + gain, max(self.rate, _HEADROOM * max(through, self.limit)))
        if crowded and started >= self._round_began:
            self._latencies.append(now - started)
            if len(self._latencies) >= max(self.limit, _SHORTEST_ROUND):
                self._end_round(fmean(self._latencies), now)

    def throttled(self, started: float, now: float, wait: float) -> None:
        self._throttled_at, self._throttles_in_a_row = now, self._throttles_in_a_row + 1
        if self._throttles_in_a_row >= _THROTTLES_THAT_PAUSE_ALL:
            self.paused_until = max(self.paused_until, now + wait)
        if started < self._cut_at or now - self._cut_at < _WINDOW_SECONDS:
            return
        through = self._through(now)
        if self.rate is None:
            rate = max(through, self.limit)
        else:
            rate = min(max(through, self.rate * _DEEPEST_CUT), self.rate * _MILDEST_CUT)
        self.rate, self._cut_at = max(rate, _SLOWEST_RATE), now

    def timed_out(self, started: float, now: float) -> None:
        if started >= self._round_began:
            self._begin_round(self.limit // _STRIDE, now)
            self._last_limit, self._search, self._hold_rounds = self.limit, _Search.RISING, _LONGEST_HOLD_ROUNDS

    def _through(self, now: float) -> float:
        while self._replied_at and self._replied_at[0] < now - _WINDOW_SECONDS:
            self._replied_at.popleft()
        return len(self._replied_at) / _WINDOW_SECONDS

    def _end_round(self, latency: float, now: float) -> None:
        if self._hold_rounds:
            self._hold_rounds -= 1
        else:
            self._weigh_move(latency)
        self._last_limit, self._last_latency = self.limit, latency
        self._begin_round(self.limit if self._hold_rounds else self._next_limit(latency), now)

    def _weigh_move(self, latency: float) -> None:
        """Undo a move that did not pay. After that, or at the end of the range, hold and then turn around."""
        falling = self._search is _Search.FALLING
        factor = _KEEP_FALL if falling else _KEEP_LONG_RISE if self.limit > _STRIDE * self._last_limit else _KEEP_RISE
        if latency >= factor * self._last_latency:
            # After a failed rise, a fall is tried soon: the start itself may be too many.
            self.limit = self._last_limit
            self._hold_rounds = self._rounds_after_failed_fall if falling else _ROUNDS_AFTER_FAILED_RISE
        elif self.limit == (1 if falling else self.most):
            self._hold_rounds = _LONGEST_HOLD_ROUNDS
        else:
            return
        if falling:
            # One slow round may be chance, so a rise is tried again early, and then ever less often.
            self._rounds_after_failed_fall = min(2 * self._rounds_after_failed_fall, _LONGEST_HOLD_ROUNDS)
        self._search = _Search.RISING if falling else _Search.FALLING

    def _next_limit(self, latency: float) -> int:
        if self._search is _Search.FALLING:
            return self.limit // _STRIDE
        quick = self._search is _Search.FIRST_CLIMB and latency < _QUICK_SECONDS and self.rate is None
        return self.limit * (_LONG_STRIDE if quick else _STRIDE)

    def _begin_round(self, limit: int, now: float) -> None:
        self.limit, self._round_began, self._latencies = max(1, min(limit, self.most)), now, []
