"""What a kind that calls a model gives the engine: the calls that each row needs, and what their replies amount to.

The cache, the estimate, caps, pacing, traces and resuming then apply to it.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from marksheet.datasets.rows import Rows
from marksheet.evaluators.results import Results
from marksheet.model.evaluators import Message
from marksheet.model.generation import Reply
from marksheet.model.judges import Usage

A = TypeVar("A")


@dataclass(frozen=True, eq=False)
class Form(Generic[A]):
    """The shape that a reply should have. `read` makes it the `answer` that is cached, or raises RowError.

    `label` is for the call's trace.
    """

    answer: type[A]
    read: Callable[[Reply], A]
    label: Callable[[A], str | None] = lambda _: None
    schema: Mapping[str, Any] | None = None
    tools: tuple[Mapping[str, Any], ...] = ()


class Question(NamedTuple):
    """One call. Equal questions share an answer, so those that must be separate calls differ in `repeat`.

    If its answer leads to another call, `sequel` stands for that call's text in an estimate.
    """

    messages: tuple[Message, ...]
    form: Form[Any]
    repeat: int | str = 0
    sequel: str = ""


# One row's calls. It yields questions to ask side by side, is sent their answers, and may then yield more. It returns
# the row's outcome, or raises RowError. A call that fails ends it, and is the row's error.
Script = Generator[list[Question], list[Any], Any]


class Dialogue(Protocol):
    def scripts(self, rows: Rows) -> Iterator[Script]:
        """One for each row."""

    def results(self, outcomes: Sequence[Any], consistency: Usage) -> Results:
        """Of what some scripts returned, or their errors. `consistency` gains the counts of those rows."""
