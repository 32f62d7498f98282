"""Messages in OpenAI's chat and Responses forms and in Anthropic's, read as one kind of turn."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

INSTRUCTING = ("system", "developer")
_ROLES = (*INSTRUCTING, "user", "assistant", "tool", "function")
_READ = {"role", "content", "name", "tool_calls", "function_call", "tool_call_id", "refusal", "reasoning_content"}
_BOOKKEEPING = {"id", "type", "status"}
_ATTACHMENTS = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("file", "input_file", "document"), "file"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
}
# Printing JSON with indents takes room in proportion to the square of its depth.
_DEEPEST = 20


class Text(Struct, tag="text"):
    text: str


class Thought(Struct, tag="thought"):
    text: str


class Attachment(Struct, tag="attachment"):
    """An image, a file or a sound. `source` is its name or address, and is empty if the message holds its bytes."""

    medium: str
    source: str


class Unknown(Struct, tag="unknown"):
    value: Any


class ToolResult(Struct, tag="result"):
    call_id: str | None
    name: str | None
    parts: "list[Part]"
    failed: bool = False


class ToolCall(Struct, tag="call"):
    """`arguments` that were sent as JSON text are decoded. If they cannot be, they are that text."""

    id: str | None
    name: str
    arguments: Any
    result: ToolResult | None = None


Part = Text | Thought | Attachment | Unknown | ToolResult | ToolCall


class Turn(Struct):
    """One message. `extra` has its keys that mean nothing here, such as a time."""

    role: str
    parts: list[Part]
    name: str | None = None
    extra: dict[str, Any] = {}

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text))


def read(value: object) -> list[Turn] | None:
    """The turns of a message, a list of messages, or the JSON text of either. Any other value gives None.

    A tool's result is held by the call that it answers, and stays a turn of its own only if there is no such call.
    """
    if isinstance(value, str):
        value = decoded(value) if '"role"' in value else None
    items: list[Any] = value if isinstance(value, list) else [value]
    turns = []
    for item in items:
        if (turn := _turn(item)) is None:
            return None
        turns.append(turn)
    # Other data has roles and types too, so one item must be beyond doubt.
    if not any(item.get("role") in _ROLES or isinstance(_block(item), ToolCall) for item in items):
        return None
    return _paired(turns)


def within(value: object, depth: int = 4) -> Iterator[list[Turn]]:
    """The conversations in a value, such as a request's `messages` or a reply's `choices[0].message`."""
    if turns := read(value):
        yield turns
    elif depth and isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from within(inner, depth - 1)


def decoded(text: str) -> Any:
    """The object or list that a text spells, or else the text."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
    level = [value]
    for _ in range(_DEEPEST):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [inner for each in nested for inner in each if isinstance(inner, dict | list)]):
            return value
    return text


def _word(value: object) -> str | None:
    return str(value) if isinstance(value, str | int) else None


def _turn(item: object) -> Turn | None:
    if not isinstance(item, dict):
        return None
    role, name = item.get("role"), _word(item.get("name"))
    if not isinstance(role, str):
        # The Responses form lists calls, results and reasoning beside the messages, and a reply is a list of blocks.
        if not isinstance(item.get("type"), str):
            return None
        part = _block(item)
        return Turn("tool" if isinstance(part, ToolResult) else "assistant", [part])
    if not item.keys() & {"content", "tool_calls", "function_call", "refusal"}:
        return None
    parts = _parts(item.get("content"))
    extra = {key: value for key, value in item.items() if key not in _READ | _BOOKKEEPING and value not in (None, [])}
    if role in ("tool", "function"):
        return Turn("tool", [ToolResult(_word(item.get("tool_call_id")), name, parts)], extra=extra)
    if isinstance(thought := item.get("reasoning_content"), str) and thought:
        parts.insert(0, Thought(thought))
    calls = item.get("tool_calls") or item.get("function_call") or []
    parts += _parts(item.get("refusal"))
    parts += map(_call, calls if isinstance(calls, list) else [calls])
    return Turn(role, parts, name, extra)


def _parts(content: object) -> list[Part]:
    if content in (None, ""):
        return []
    if isinstance(content, list) and all(isinstance(each, dict) and "type" in each for each in content):
        return [_block(each) for each in content]
    return [Text(content) if isinstance(content, str) else Unknown(content)]


def _call(call: object) -> Part:
    if not isinstance(call, dict):
        return Unknown(call)
    inner = call.get("function") or call.get("custom") or call
    if not isinstance(inner, dict) or not isinstance(inner.get("name"), str):
        return Unknown(call)
    given = [inner[key] for key in ("arguments", "input") if key in inner]
    arguments = given[0] if given else {key: inner[key] for key in inner if key not in ("name", "id", "type")}
    arguments = decoded(arguments) if isinstance(arguments, str) else arguments
    return ToolCall(_word(call.get("call_id") or call.get("id")), inner["name"], arguments)


def _block(block: dict[str, Any]) -> Part:
    match block:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return Text(text)
        case {"type": "refusal", "refusal": str(text)}:
            return Text(text)
        case {"type": "thinking", "thinking": str(text)}:
            return Thought(text)
        case {"type": "redacted_thinking"}:
            return Thought("")
        case {"type": "reasoning", "summary": list(summary)}:
            said = summary + (content if isinstance(content := block.get("content"), list) else [])
            return Thought("\n\n".join(str(each.get("text", "")) for each in said if isinstance(each, dict)))
        case {"type": "tool_use" | "server_tool_use" | "mcp_tool_use" | "function_call" | "custom_tool_call"}:
            return _call(block)
        case {"type": str(), "tool_use_id": str(id_)}:
            return ToolResult(id_, None, _parts(block.get("content")), block.get("is_error") is True)
        case {"type": "function_call_output" | "custom_tool_call_output", "output": output}:
            return ToolResult(_word(block.get("call_id")), None, _parts(output))
        case {"type": str(kind)} if kind in _ATTACHMENTS and "text" not in str(_nested(block, "source", "type")):
            places = [("filename",), ("title",), ("image_url",), ("file_url",), ("file_id",)]
            names = [_nested(block, *place) for place in places]
            names += [_nested(block, part, key) for part in (kind, "source") for key in ("filename", "url", "file_id")]
            named = (name for name in names if isinstance(name, str) and not name.startswith("data:"))
            return Attachment(_ATTACHMENTS[kind], next(named, ""))
    return Unknown(block)


def _nested(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _paired(turns: list[Turn]) -> list[Turn]:
    """Logs reuse ids, so a result answers the latest call of its id. With two of those open, it is left apart."""
    waiting: dict[tuple[str | None, str | None], list[ToolCall]] = {}
    kept = []
    for turn in turns:
        own, opened = [], set()
        for part in turn.parts:
            if isinstance(part, ToolCall):
                key = (part.id, None if part.id else part.name)
                if key not in opened:
                    opened.add(key)
                    waiting[key] = []
                waiting[key].append(part)
            elif isinstance(part, ToolResult):
                key = (part.call_id, None if part.call_id else part.name)
                if len(waiting.get(key, ())) == 1:
                    waiting.pop(key)[0].result = part
                    continue
            own.append(part)
        if own or turn.extra or not turn.parts:
            turn.parts = own
            kept.append(turn)
    return kept
