"""A task that needs no code: a prompt, and the model that answers it."""

from typing import Any

from msgspec import Struct

from marksheet.model import limits
from marksheet.model.errors import RowError
from marksheet.model.evaluators import Calling, Definition, Message, TemplateFormat, ToolUse


class Generation(Struct, frozen=True, tag="generation", forbid_unknown_fields=True):
    """What to ask `connection/model` about each row.

    `messages` are templates. Without a `template_format`, they are Mustache if they hold `{{name}}`, and else fill
    `{name}`. `conversation` names an input that holds the row's own list of messages, which is sent after them.
    `tools` are offered, in OpenAI's or Anthropic's form, and never run. With a JSON `schema`, the output is the parsed
    reply. `parameters` go to the provider, and `timeout` is for one whole call.

    Planning fills in the rest: `calling`, the `prefix` of the fields beside the output, and whether the rows are
    `trials`, each of which is a call of its own even where the prompts are equal.
    """

    model: str
    messages: tuple[Message, ...] = ()
    conversation: str | None = None
    template_format: TemplateFormat | None = None
    parameters: dict[str, Any] = {}
    tools: tuple[dict[str, Any], ...] = ()
    schema: dict[str, Any] | None = None
    timeout: float = limits.GENERATION_SECONDS
    calling: Calling | None = None
    prefix: str = ""
    trials: bool = False

    @property
    def beside(self) -> dict[str, str]:
        """The fields that it writes beside the output and the latency, by the part of a `Reply` that each holds."""
        parts = "reasoning", "tool_calls", "input_tokens", "output_tokens", "cost"
        return {part: self.prefix + part for part in parts if self.tools or part != "tool_calls"}


class Reply(Struct, frozen=True, omit_defaults=True):
    """What a model said in full, and what that took. From the cache, it has the figures of the call that made it."""

    text: str
    reasoning: str | None = None
    tool_calls: tuple[ToolUse, ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None


class Unusable(RowError):
    """A reply that was paid for, and cannot be used."""

    cost: float | None = None


# What a step of a run may be made from.
StepDefinition = Definition | Generation
