"""The errors that users meet. Each message gives the place, the bad value and the remedy."""

from collections.abc import Iterable

from msgspec import Struct

from marksheet.model import remedies


class MarksheetError(Exception):
    """An expected failure, whose message is written for the user.

    `str` words its remedies for a Python program. Code that passes the message on takes `message` instead.
    """

    code = "FAILED"

    @property
    def message(self) -> str:
        return super().__str__()

    def worded(self, interface: remedies.Interface) -> str:
        return remedies.worded(self.message, interface)

    def __str__(self) -> str:
        return self.worded("python")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class InvalidInput(MarksheetError, ValueError):
    """A request was refused, and nothing was stored."""

    code = "BAD_REQUEST"


class NotFound(InvalidInput):
    """A name or id refers to nothing."""

    code = "NOT_FOUND"


class Conflict(InvalidInput):
    """A name is taken, or the thing is in a state that forbids the request."""

    code = "CONFLICT"


class TooLarge(InvalidInput):
    """A request is past a limit of size."""

    code = "TOO_LARGE"


class Unauthenticated(InvalidInput):
    """A server was given no valid credential."""

    code = "UNAUTHENTICATED"


class Forbidden(InvalidInput):
    """The caller's role does not allow it."""

    code = "FORBIDDEN"


class StoreError(MarksheetError):
    """The store cannot be reached or written."""

    code = "UNAVAILABLE"


class ClusterError(StoreError):
    """The cluster cannot be reached. Like a fault of the store, it may pass."""


class RowError(MarksheetError):
    """One row cannot be scored. The message becomes that row's error, with no traceback."""


class Detail(Struct):
    code: str
    message: str


class Problem(Struct):
    """An error, as a server sends it."""

    error: Detail


def message_of(error: BaseException) -> str:
    """The text of any exception, with its remedies left for an interface to word."""
    return error.message if isinstance(error, MarksheetError) else str(error)


def shown(value: object, limit: int = 80) -> str:
    """A value as it appears in a message: quoted, on one line, and short."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def choices(given: str, valid: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest valid one, then the list."""
    from difflib import get_close_matches

    names = list(valid)
    if not names:
        return "There are none."
    listed = ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
    nearest = get_close_matches(given[:200], names, n=1)
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"Choose from: {listed}."
