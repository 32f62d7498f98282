"""What is asked of a model and what it answers, in terms that are the same for every protocol."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import json

from marksheet.model.evaluators import Message, ToolUse
from marksheet.model.remedies import remedy

TOKEN_PARAMETERS = ("max_tokens", "max_completion_tokens")


class Request(NamedTuple):
    """`model` is `connection/model`. `schema` is the JSON schema that the reply should fit, if there is one.

    Each of the `tools` on offer has a name, `parameters` and perhaps a description.
    One that `embeds` asks for a vector for each message, and no reply.
    """

    model: str
    messages: tuple[Message, ...]
    parameters: Mapping[str, Any]
    schema: Mapping[str, Any] | None = None
    tools: tuple[Mapping[str, Any], ...] = ()
    embeds: bool = False

    @property
    def text(self) -> str:
        """What the model reads, near enough to count its tokens."""
        shapes = [*self.tools, *(call for each in self.messages for call in each.tool_calls or ())]
        return "".join([*(each.content for each in self.messages), *(json.encode(each).decode() for each in shapes)])

    @property
    def model_name(self) -> str:
        """The model as its provider knows it."""
        return self.model.partition("/")[2]

    @property
    def token_cap(self) -> int | None:
        """The user's cap on the tokens of the reply, under either of its names."""
        return next((self.parameters[name] for name in TOKEN_PARAMETERS if name in self.parameters), None)


class Tokens(NamedTuple):
    """`output` includes thinking. Of the input, `cached` were read from the provider's cache and `written` put in it.

    Of those written, `written_for_an_hour` are kept longer, at a higher price.
    """

    input: int
    output: int
    cached: int = 0
    written: int = 0
    written_for_an_hour: int = 0


class Finish(StrEnum):
    """Why a reply ended. Only one that is `DONE` may be used or cached."""

    DONE = "done"
    TOKEN_CAP = "token cap"
    CONTEXT_FULL = "context full"
    PROMPT_CUT = "prompt cut"
    FILTERED = "filtered"
    REFUSED = "refused"
    OFF_SCHEMA = "off schema"
    MALFORMED = "malformed"


_PROBLEMS = {
    Finish.TOKEN_CAP: f"The reply was cut short by the token cap. Set a higher {remedy('max_tokens')}.",
    Finish.CONTEXT_FULL: "The reply was cut short, because the prompt nearly fills the model's context.",
    Finish.PROMPT_CUT: "The provider read only part of the prompt. Give the model a longer context.",
    Finish.FILTERED: "The provider's content filter withheld the reply.",
    Finish.REFUSED: "The model refused to answer.",
    Finish.OFF_SCHEMA: "The provider could not make the reply fit the schema.",
    Finish.MALFORMED: "The provider's answer is not a reply of its protocol.",
}


class Completion(NamedTuple):
    """A reply, which is paid for however it ended. `raw` is the provider's body, and `detail` explains `finish`.

    `tokens` and `cost`, in dollars, are None where they are unknown. `vectors` are float32, in base64.
    """

    text: str
    reasoning: str | None = None
    finish: Finish = Finish.DONE
    detail: str = ""
    tokens: Tokens | None = None
    cost: float | None = None
    raw: str = ""
    tool_calls: tuple[ToolUse, ...] = ()
    vectors: tuple[str, ...] = ()

    @property
    def problem(self) -> str | None:
        """Why the text cannot be used, if it cannot."""
        return None if self.finish is Finish.DONE else f"{_PROBLEMS[self.finish]} {self.detail}".rstrip()
