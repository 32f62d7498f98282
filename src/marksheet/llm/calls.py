"""A call to a model about one row, and why calls may end."""

from collections.abc import Callable
from typing import Generic, Literal, NamedTuple, TypeVar

from marksheet.llm.completions import Request
from marksheet.model.generation import Reply

T = TypeVar("T")


class Reader(NamedTuple, Generic[T]):
    """`read` makes a reply into the answer that is cached, or raises RowError. `label` is for its trace."""

    read: Callable[[Reply], T]
    label: Callable[[T], str | None]


class Call(NamedTuple, Generic[T]):
    """A request about one row. `key` is its place in the cache, if it has one, and `cached` what was found there."""

    request: Request
    reader: Reader[T]
    position: int
    id: str
    key: str | None = None
    cached: T | None = None


class Ending(NamedTuple):
    """Why a client makes no more calls. Its step ends with this status, and can be resumed."""

    reason: str
    status: Literal["failed", "capped", "cancelled"] = "failed"
