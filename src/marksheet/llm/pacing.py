"""How hard to press a provider: how many calls at once, and after throttling how many a second."""

from collections import deque
from statistics import fmean

_START = 8
_QUICK_SECONDS = 0.25
_HOLD_ROUNDS = 12
_SLOWEST_RATE = 0.2
_THROTTLES_THAT_PAUSE_ALL = 20


class Pacing:
    """Concurrency doubles while latency holds, and halves while that halves latency, which shows a mere queue.

    Throttling sets a rate instead: about what has just got through, which then creeps up to find the limit again.
    """

    def __init__(self, most: int) -> None:
        self.most, self.limit = most, min(_START, most)
        self.rate: float | None = None
        self.paused_until = 0.0
        self._rising, self._hold, self._before = True, 0, float("inf")
        self._previous, self._first_climb, self._patience = self.limit, True, 1
        self._round_began = self._slowed = self._throttled = float("-inf")
        self._latencies: list[float] = []
        self._recent: deque[float] = deque()
        self._throttles = 0

    def succeeded(self, started: float, now: float, crowded: bool) -> None:
        """`crowded` says that calls are waiting for a place, without which latency tells nothing about the limit."""
        self._throttles = 0
        self._recent.append(now)
        self._forget(now)
        if self.rate is not None:
            # A rate far above what gets through would take many cuts to matter again.
            ceiling = max(self.rate, 2.0 * max(len(self._recent), self.limit))
            self.rate = min(self.rate + (0.05 if now - self._throttled < 10 else 0.25), ceiling)
        if crowded and started >= self._round_began:
            self._latencies.append(now - started)
            if len(self._latencies) >= max(self.limit, 4):
                self._end_round(fmean(self._latencies), now)

    def _end_round(self, latency: float, now: float) -> None:
        if self._hold:
            self._hold -= 1
            moved = self._hold == 0
        else:
            # A step must beat what latency would do in a mere queue, which is to follow the limit.
            tolerance = 0.65 if not self._rising else 2.7 if self.limit > 2 * self._previous else 1.35
            moved = latency < tolerance * self._before
            if not moved:
                self.limit = self._previous
            if not moved or self.limit == (self.most if self._rising else 1):
                # After a failed rise, a fall is tried soon: the start itself may be too many.
                self._hold = _HOLD_ROUNDS if moved else 2 if self._rising else self._patience
                # One slow round may be chance, so a rise is tried again early, and then ever less often.
                self._patience = min(self._patience * (1 if self._rising else 2), _HOLD_ROUNDS)
                moved, self._rising = False, not self._rising
        self._previous, self._before = self.limit, latency
        # Overshooting costs little while calls are quick, so the first climb then takes longer strides.
        self._first_climb = self._first_climb and moved and self._rising
        stride = 4 if self._first_climb and latency < _QUICK_SECONDS and self.rate is None else 2
        self._set(self.limit if not moved else self.limit * stride if self._rising else self.limit // 2, now)

    def _set(self, limit: int, now: float) -> None:
        self.limit, self._round_began, self._latencies = max(1, min(limit, self.most)), now, []

    def _forget(self, now: float) -> None:
        while self._recent and self._recent[0] < now - 1:
            self._recent.popleft()

    def throttled(self, started: float, now: float, wait: float) -> None:
        self._throttled, self._throttles = now, self._throttles + 1
        if self._throttles >= _THROTTLES_THAT_PAUSE_ALL:
            self.paused_until = max(self.paused_until, now + wait)
        if started < self._slowed or now - self._slowed < 1:
            return
        self._forget(now)
        through = float(len(self._recent))
        rate = max(through, self.limit) if self.rate is None else min(max(through, self.rate / 2), self.rate * 0.95)
        self.rate, self._slowed = max(rate, _SLOWEST_RATE), now

    def timed_out(self, started: float, now: float) -> None:
        if started >= self._round_began:
            self._set(self.limit // 2, now)
            self._previous, self._rising, self._hold = self.limit, True, _HOLD_ROUNDS
