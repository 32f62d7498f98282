"""Connections to providers, and the record of what judges were asked and what it cost."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from marksheet.model.evaluators import Message
from marksheet.model.output_configs import Choice, OutputConfig

Protocol = Literal["openai", "anthropic"]
# What a provider can hold a reply to: a JSON schema, any JSON ("JSON mode"), or nothing.
ReplyFormat = Literal["schema", "json", "text"]

# A pairwise judge compares its inputs `a` and `b`. Its score is the share of answers that prefer `a`.
PAIRWISE = OutputConfig(
    "categorical", values=(Choice("a", 1.0), Choice("b", 0.0), Choice("tie", 0.5), Choice("inconsistent", 0.5))
)


class Connection(Struct, frozen=True, forbid_unknown_fields=True):
    """Where a provider is. It holds the name of the key's variable, never the key. Prices are for a million tokens."""

    name: str
    protocol: Protocol = "openai"
    base_url: str | None = None
    key_variable: str | None = None
    concurrency: Annotated[int, Meta(ge=1, le=1000)] | None = None
    token_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    input_price: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    output_price: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    reply_format: ReplyFormat = "schema"


class Spending(Struct, frozen=True, forbid_unknown_fields=True):
    """Whether a run's judges reuse cached verdicts, and the most that they may spend together, in dollars or calls.

    With `batch`, calls go through their provider's batch API, at half price.
    """

    cache: bool = True
    max_cost: float | None = None
    max_calls: int | None = None
    batch: bool = False


class Usage(Struct):
    """What an execution's judge has used, and how consistent it was.

    `calls` got a reply, and `known_cost` leaves out those that are `unpriced`. `unanswered` calls timed out, broke off
    or were given up, and may have been billed. For both kinds, `presumed_cost` counts against a cap.

    `batched` calls are in batches that have not been collected. They too have a `presumed_cost`.

    Under a cap, up to `unsettled` calls may have been sent that are not counted otherwise, for up to `unsettled_cost`.
    They are stored ahead of sending, and stay if their process is killed.

    While it runs, `waiting` calls are in flight, the oldest of which has `waited` so many seconds.

    Of `repeated` rows, `disagreed` got different labels for one prompt.
    Of `compared` rows, `agreed` got the same winner in both orders. Of `decided` answers, `first` chose the first.
    """

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost: float = 0.0
    unpriced: int = 0
    repeated: int = 0
    disagreed: int = 0
    compared: int = 0
    agreed: int = 0
    decided: int = 0
    first: int = 0
    unanswered: int = 0
    presumed_cost: float = 0.0
    retries: int = 0
    refused: int = 0
    waiting: int = 0
    waited: int = 0
    last_failure: str | None = None
    batched: int = 0
    unsettled: int = 0
    unsettled_cost: float = 0.0

    @property
    def cost(self) -> float | None:
        """In dollars. An unknown price is unknown, not zero."""
        return None if self.unpriced else self.known_cost

    @property
    def billable_calls(self) -> int:
        return self.calls + self.unanswered + self.batched + self.unsettled

    @property
    def billable_cost(self) -> float:
        return self.known_cost + self.presumed_cost + self.unsettled_cost

    def plus(self, other: "Usage") -> "Usage":
        """With the other's calls, tokens and cost added."""
        return structs.replace(self, **{name: getattr(self, name) + getattr(other, name) for name in _SPENT})

    def minus(self, other: "Usage") -> "Usage":
        return structs.replace(self, **{name: getattr(self, name) - getattr(other, name) for name in _SPENT})


_SPENT = (
    "calls",
    "cached",
    "input_tokens",
    "output_tokens",
    "known_cost",
    "unpriced",
    "unanswered",
    "presumed_cost",
    "retries",
    "refused",
    "batched",
    "unsettled",
    "unsettled_cost",
)
# These describe results and not calls, so they are committed with the results.
CONSISTENCY = ("repeated", "disagreed", "compared", "agreed", "decided", "first")


class Verdict(Struct, frozen=True):
    label: str
    explanation: str | None


class Trace(Struct, frozen=True):
    """One question to a judge. `reply` is the provider's body as it came, or None for a verdict from the cache."""

    position: int
    id: str
    messages: tuple[Message, ...]
    reply: str | None
    label: str | None
    error: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    seconds: float | None


class Rendered(Struct, frozen=True):
    """The messages that a judge would be sent for one datapoint, or why there are none."""

    id: str
    messages: tuple[Message, ...]
    error: str | None


class Estimate(Struct, frozen=True):
    """What one judge or generation would use. Tokens and cost are guesses.

    `cost_range` holds if replies have `reply_range` tokens. `unmade` calls show an output that has yet to be made, so
    they may turn out fewer. The other counts are exact.
    """

    name: str
    model: str
    rows: int
    errors: int
    calls: int
    cached: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    example: Rendered | None
    cost_range: tuple[float, float] | None = None
    reply_range: tuple[int, int] = (0, 0)
    unmade: int = 0
