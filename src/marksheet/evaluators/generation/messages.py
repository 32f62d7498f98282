"""A row's own conversation, and the tools on offer, in a form that every protocol can send."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import UNSET

from marksheet.datasets.text import as_text
from marksheet.model import conversations
from marksheet.model.conversations import Attachment, Part, Text, Thought, ToolCall, ToolResult, Turn
from marksheet.model.errors import InvalidInput, RowError, shown
from marksheet.model.evaluators import Message, ToolUse


def of_conversation(value: object, name: str) -> list[Message]:
    """Earlier reasoning is left out, as providers do. What cannot be sent is an error, and is never dropped."""
    if not (turns := conversations.read(value)):
        raise RowError(f"Input {name!r} must be a list of messages with a role and a content, but is {shown(value)}.")
    return [message for number, turn in enumerate(turns) for message in _messages(turn, number)]


def _messages(turn: Turn, number: int) -> Iterator[Message]:
    calls = {part.id or f"call_{number}_{n}": part for n, part in enumerate(turn.parts) if isinstance(part, ToolCall)}
    if len(calls) < sum(isinstance(part, ToolCall) for part in turn.parts):
        raise RowError("A message of the conversation has two tool calls with one id.")
    text = _text([part for part in turn.parts if not isinstance(part, ToolCall | Thought)])
    if turn.role == "assistant":
        uses = tuple(ToolUse(id_, call.name, call.arguments) for id_, call in calls.items())
        if text or uses:
            yield Message("assistant", text, uses or UNSET)
    elif turn.role in ("user", *conversations.INSTRUCTING) and not calls:
        yield Message("user" if turn.role == "user" else "system", text)
    else:
        raise RowError(f"The conversation has a message of the role {shown(turn.role)}, which cannot be sent.")
    for id_, call in calls.items():
        if call.result is None:
            raise RowError(f"The conversation calls the tool {shown(call.name)}, and lacks its result.")
        yield Message("user", _text(call.result.parts), result_of=id_)


def _text(parts: Sequence[Part]) -> str:
    texts = []
    for part in parts:
        if isinstance(part, Text):
            texts.append(part.text)
        elif isinstance(part, ToolResult):
            raise RowError("The conversation has a tool's result that answers no call before it.")
        elif isinstance(part, conversations.Unknown) and not (isinstance(part.value, dict) and "type" in part.value):
            texts.append(as_text(part.value))
        else:
            what = f"an attachment ({part.medium})" if isinstance(part, Attachment) else "a part that is not text"
            raise RowError(f"The conversation has {what}. Only text, tool calls and their results can be sent.")
    return "\n\n".join(texts)


def of_tools(given: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], ...]:
    """Each as OpenAI describes a function, whether it came so or in Anthropic's form."""
    tools: dict[str, dict[str, Any]] = {}
    for each in given:
        own = each.get("function", each)
        if each.get("type", "function") not in ("function", "custom") or not isinstance(own, dict):
            raise InvalidInput(f"The tool {shown(each)} is no function. Give its name, description and parameters.")
        tool = {"parameters" if key == "input_schema" else key: own[key] for key in own if key != "type"}
        if strays := sorted(tool.keys() - {"name", "description", "parameters", "strict"}):
            raise InvalidInput(f"A tool has the key {shown(strays[0])}. Give its name, description and parameters.")
        if not isinstance(name := tool.get("name"), str) or not name or name in tools:
            raise InvalidInput(f"Each tool needs a name of its own, and one has {shown(name)}.")
        if not isinstance(tool.setdefault("parameters", {"type": "object", "properties": {}}), dict):
            raise InvalidInput(f"The parameters of the tool {shown(name)} must be a JSON schema.")
        tools[name] = tool
    return tuple(tools.values())
