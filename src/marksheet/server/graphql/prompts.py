"""The prompts of LLM evaluators, in both directions."""

from enum import Enum
from typing import Any

import msgspec
import strawberry
from strawberry.scalars import JSON
from strawberry.utils.str_converters import to_snake_case

from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Judge, Message
from marksheet.model.judges import PAIRWISE
from marksheet.model.output_configs import OutputConfig
from marksheet.server.graphql.model_types import answering, mirror
from marksheet.server.graphql.nodes import Node, described, reference
from marksheet.server.graphql.scalars import Identifier
from marksheet.server.graphql.users import User


@strawberry.enum
class PromptTemplateFormat(Enum):
    MUSTACHE = "MUSTACHE"
    F_STRING = "F_STRING"
    NONE = "NONE"


@strawberry.enum
class PromptMessageRole(Enum):
    SYSTEM = "system"
    USER = "user"
    AI = "assistant"


@strawberry.enum(description="In lower case, the name of the connection that answers.")
class ModelProvider(Enum):
    OPENAI = "openai"
    AZURE_OPENAI = "azure_openai"
    ANTHROPIC = "anthropic"
    GOOGLE = "google"
    DEEPSEEK = "deepseek"
    XAI = "xai"
    OLLAMA = "ollama"
    AWS = "aws"


@strawberry.type
class Prompt(Node):
    look_up = "prompts"
    name: Identifier


@mirror(Message)
class PromptMessage:
    role: PromptMessageRole
    tool_calls: strawberry.Private[object]
    result_of: strawberry.Private[object]


@strawberry.type
class PromptVersion(Node):
    look_up = "prompt_versions"
    prompt: Prompt = reference("Prompt", "prompt_id")
    user: User | None = reference("User", "user_id")

    @property
    def judge(self) -> Judge:
        judge: Judge = self.record.definition
        return judge

    @strawberry.field
    def connection(self) -> str:
        return self.judge.model.partition("/")[0]

    @described("Null if the connection is not named after a provider.")
    def model_provider(self) -> ModelProvider | None:
        return next((each for each in ModelProvider if self.judge.model.startswith(f"{each.value}/")), None)

    @strawberry.field
    def model_name(self) -> str:
        return self.judge.model.partition("/")[2]

    @strawberry.field
    def template_format(self) -> PromptTemplateFormat:
        return PromptTemplateFormat(self.judge.template_format)

    @answering("The templates, before any row is filled in.")
    def messages(self) -> tuple[Message, ...]:
        return self.judge.messages

    @strawberry.field
    def repeats(self) -> int:
        return self.judge.repeats

    @strawberry.field
    def pairwise(self) -> bool:
        return self.judge.pairwise

    @strawberry.field
    def invocation_parameters(self) -> JSON:
        return JSON(self.judge.parameters)


@strawberry.input
class TextContentValueInput:
    text: str


@strawberry.input
class ContentPartInput:
    text: TextContentValueInput


@strawberry.input
class PromptMessageInput:
    role: PromptMessageRole
    content: list[ContentPartInput]


@strawberry.input
class PromptChatTemplateInput:
    messages: list[PromptMessageInput]


@strawberry.input
class ChatPromptVersionInput:
    template: PromptChatTemplateInput
    model_provider: ModelProvider
    model_name: str
    template_format: PromptTemplateFormat = PromptTemplateFormat.MUSTACHE
    connection: str | None = strawberry.field(default=None, description="Used in place of the provider's name.")
    invocation_parameters: JSON | None = None
    tools: JSON | None = strawberry.field(default=None, description="Ignored: the labels give the reply's schema.")

    def judge(self, earlier: Judge | None = None) -> Judge:
        """What a prompt does not say, such as the repeats, is kept from the `earlier` judge."""
        messages = tuple(
            Message(each.role.value, "".join(part.text.text for part in each.content))
            for each in self.template.messages
        )
        model = f"{self.connection or self.model_provider.value}/{self.model_name}"
        return msgspec.structs.replace(
            earlier or Judge(messages, model),
            messages=messages,
            model=model,
            template_format=self.template_format.value,
            parameters=_parameters(self.invocation_parameters),
        )


@strawberry.input
class AskingInput:
    repeats: int | None = strawberry.field(default=None, description="How many times each row is asked.")
    pairwise: bool | None = strawberry.field(default=None, description="Compare the inputs a and b, in both orders.")

    def asking(self, judge: Judge) -> Judge:
        given = {"repeats": self.repeats, "pairwise": self.pairwise}
        return msgspec.structs.replace(judge, **{name: value for name, value in given.items() if value is not None})


def own_labels(definition: object) -> OutputConfig | None:
    return PAIRWISE if isinstance(definition, Judge) and definition.pairwise else None


def _parameters(given: object) -> dict[str, Any]:
    """Providers spell their parameters in snake_case, and GraphQL clients in camelCase."""
    try:
        (family,) = msgspec.convert(given or {"": {}}, dict[str, dict[str, Any]]).values()
    except ValueError:
        raise InvalidInput(
            f"invocationParameters must be one provider's, as in {{openai: {{temperature: 0}}}}, not {shown(given)}."
        ) from None
    return {to_snake_case(name): value for name, value in family.items() if value is not None}
