"""A task that needs no code: a prompt, and the model that answers it."""

from typing import Any

from msgspec import Struct

from marksheet.model import limits
from marksheet.model.evaluators import Calling, Definition, Message, TemplateFormat


class Generation(Struct, frozen=True, tag="generation", forbid_unknown_fields=True):
    """What to ask `connection/model` about each row.

    `messages` are templates. Without a `template_format`, they are Mustache if they hold `{{name}}`, and else fill
    `{name}`. `conversation` names an input that holds the row's own list of messages, which is sent after them.
    `tools` are offered, in OpenAI's or Anthropic's form, and never run. With a JSON `schema`, the output is the parsed
    reply. `parameters` go to the provider, and `timeout` is for one whole call. Planning fills in `calling`.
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


# What a step of a run may be made from.
StepDefinition = Definition | Generation
