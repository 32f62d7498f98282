"""Tells a failure of one call from a sign that no call will succeed."""

from marksheet.llm.failures import Failure, FailureKind
from marksheet.model.judges import Usage
from marksheet.model.remedies import remedy

_FAILURES_IN_A_ROW = 20
_REFUSALS_IN_A_ROW = 1_000
_UNUSABLE_AT_START = 100
# A few rows may be slow by themselves. This many different ones, with no word between, are the server's doing.
_SILENT_CALLS = 8


class Outlook:
    """What one client has seen of its provider. Each method that returns text gives a reason to stop.

    The provider has been `heard` once it has sent anything. The settings are `trusted` once they have got a reply,
    or once a step that stopped over refusals is resumed: its first rows may be at fault, and would stop it for ever.
    `so_far` is the step's earlier usage, and it is `fruitful` if it has had a usable answer.
    """

    def __init__(self, so_far: Usage, fruitful: bool = False) -> None:
        self.heard, self.trusted, self.fruitful = False, bool(so_far.calls or so_far.refused or fruitful), fruitful
        self._answered_before = so_far.calls > 0
        self._failures = self._refusals = self._unusable = 0
        self._first_timeout: float | None = None
        self._timed_out: set[int] = set()

    @property
    def never_answered(self) -> bool:
        return not (self.heard or self._answered_before)

    def responded(self) -> None:
        self.heard, self._first_timeout = True, None
        self._timed_out.clear()

    def timed_out(self, position: int, started: float, now: float, seconds: float) -> str | None:
        """The provider is hung once a call that was sent after the first timeout has timed out too."""
        self._timed_out.add(position)
        if self._first_timeout is None:
            self._first_timeout = now
        never = self.never_answered
        if started < self._first_timeout or not (never or len(self._timed_out) >= _SILENT_CALLS):
            return None
        return (
            f"The provider {'has never answered' if never else 'has stopped answering'}: calls passed their time limit "
            f"of {seconds:g} s twice over. Check the connection's server, "
            f"or raise {remedy('timeout')} if it is only slow."
        )

    def succeeded(self) -> None:
        """An answer could be used, whether it came from the provider or from the cache."""
        self.trusted = self.fruitful = True

    def replied(self, problem: str | None) -> str | None:
        self.trusted, self._failures, self._refusals = True, 0, 0
        self.fruitful = self.fruitful or problem is None
        self._unusable += not self.fruitful
        if not self.fruitful and self._unusable >= _UNUSABLE_AT_START:
            return f"None of the first {_UNUSABLE_AT_START} replies could be used. {problem}"
        return None

    def refusal(self, failure: Failure) -> str:
        """The reason for a stop over requests that were refused, which may be the fault of their rows alone."""
        if self.trusted:
            return f"{_REFUSALS_IN_A_ROW:,} calls in a row were refused. {failure.message}"
        return f"{failure.message} No call has got a reply. If only these rows are at fault, a resume goes past them."

    def failed(self, failure: Failure) -> str | None:
        """A call has failed for the last time."""
        if failure.kind in (FailureKind.FATAL, FailureKind.UNREACHABLE):
            return failure.message
        if failure.kind in (FailureKind.ROW, FailureKind.COUNTED):
            return None
        if failure.kind is FailureKind.DOUBTFUL:
            self._refusals += 1
            if self._refusals < (_REFUSALS_IN_A_ROW if self.trusted else _FAILURES_IN_A_ROW):
                return None
            return self.refusal(failure)
        self._failures += 1
        if self._failures >= _FAILURES_IN_A_ROW:
            return f"{_FAILURES_IN_A_ROW} calls in a row failed. {failure.message}"
        return None
