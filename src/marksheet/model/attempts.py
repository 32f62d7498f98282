"""What came of trying a generation on a row."""

from typing import Any

from msgspec import Struct

from marksheet.model.evaluators import Message
from marksheet.model.generation import Reply
from marksheet.model.runs import Result


class Attempt(Struct, frozen=True):
    """It has a `reply` and an `output`, with each evaluator's `results` by its name, or else an `error`.

    `cost` is the generation's, in dollars, and is None if the price is unknown.
    """

    id: str
    messages: tuple[Message, ...]
    reply: Reply | None
    output: Any
    error: str | None
    cost: float | None
    results: dict[str, list[Result]]
