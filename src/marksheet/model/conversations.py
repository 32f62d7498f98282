"""Messages in OpenAI's chat and Responses forms, Anthropic's and LangChain's, read as one kind of turn."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from marksheet.model.errors import shown

INSTRUCTING = ("system", "developer")
_ROLES = (*INSTRUCTING, "user", "assistant", "tool", "function")
_READ = {"role", "content", "name", "tool_calls", "function_call", "tool_call_id", "refusal", "reasoning_content"}
_BOOKKEEPING = {"id", "type", "status"}
_MESSAGE_KEYS = frozenset(("content", "tool_calls", "function_call", "refusal"))
_ARGUMENTS = ("arguments", "input", "args", "kwargs")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "custom_tool_call", "mcp_call", "tool_call")
# LangChain names a message by its type, or by its class.
_LANGCHAIN = {
    name: role
    for kind, role in {"Human": "user", "AI": "assistant", "System": "system", "Tool": "tool"}.items()
    for name in (kind.lower(), f"{kind}Message", f"{kind}MessageChunk")
}
_ATTACHMENTS = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("file", "input_file", "document"), "file"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
}
# Printing JSON with indents takes room in proportion to the square of its depth.
_DEEPEST = 20
_decode = msgspec.json.Decoder().decode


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
        value = decoded(value) if '"role"' in value or '"content"' in value else None
    items: list[Any] = [_from_langchain(item) for item in (value if isinstance(value, list) else [value])]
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


def calls(value: object) -> list[tuple[str, Any]]:
    """The name and arguments of each call in a call, a message, or a list of either, in the order of writing.

    Arguments are UNSET where a call has only a name. Anything else raises ValueError, since it may hide a call.
    """
    found: list[tuple[str, Any]] = []
    item: Any
    for item in value if isinstance(value, list) else [value]:
        # In a table, such as Parquet, the items that are no messages have a null role.
        if type(item) is not dict or not (item.get("role") or (item := _from_langchain(item)).get("role")):
            found += _listed_calls(item)
            continue
        if _MESSAGE_KEYS.isdisjoint(item):
            raise ValueError(f"has {shown(item)}, which is a message with neither `content` nor `tool_calls`")
        made = item.get("tool_calls") or item.get("function_call")
        if not made and len(item) > 2 and item["role"] != "tool":
            made = _made_elsewhere(item)
        if type(content := item.get("content")) in (list, dict) and item["role"] not in ("user", "tool", "function"):
            for block in content if type(content) is list else [content]:
                if type(block) is dict and (type(content) is list or "type" in block) and not _repeats(block, made):
                    found += _listed_calls(block)
        if made:
            found += map(_named_arguments, made if type(made) is list else [made])
    return found


def _made_elsewhere(message: dict[str, Any]) -> Any:
    """A message's calls under the keys that JavaScript's SDKs and LlamaIndex use."""
    return (
        message.get("toolCalls")
        or message.get("functionCall")
        or message.get("toolInvocations")
        or ("additional_kwargs" in message and _nested(message, "additional_kwargs", "tool_calls"))
    )


def _repeats(block: Any, made: Any) -> bool:
    """LangChain keeps the provider's own block in the content, beside its reading of the same call."""
    id_ = _nested(block, "call_id") or _nested(block, "id")
    return bool(id_) and type(made) is list and any(_nested(call, "id") == id_ for call in made)


def _listed_calls(item: Any) -> list[tuple[str, Any]]:
    """The call that an item is, or none if it is a block of another known sort."""
    kind = item.get("type") if type(item) is dict else None
    if type(kind) is not str or kind in _CALLS or kind in ("function", "custom"):
        return [_named_arguments(item)]
    if kind.endswith("_call") and "name" not in item:
        # The tools that OpenAI hosts, such as web_search_call, are named only by their type.
        return [(kind.removesuffix("_call"), item.get("action", UNSET))]
    if kind in ("reasoning", "mcp_list_tools") or kind.endswith("_output") or not isinstance(_block(item), Unknown):
        return []
    return [_named_arguments(item)]


def _named_arguments(call: Any) -> tuple[str, Any]:
    if type(call) is str:
        return call, UNSET
    inner = call.get("function") or call.get("custom") or call if type(call) is dict else None
    if type(inner) is dict and type(name := inner.get("name")) is str:
        for key in _ARGUMENTS:
            if (arguments := inner.get(key)) is not None:
                if arguments == "":
                    return name, {}
                try:
                    return name, _decode(arguments) if type(arguments) is str else arguments
                except (ValueError, RecursionError):
                    return name, arguments
        if not inner.keys().isdisjoint(_ARGUMENTS):
            return name, {}
        if inner.keys() <= {"name", "call_id", *_BOOKKEEPING}:
            return name, UNSET
    raise ValueError(f"has {shown(call)}, which is neither a message nor a call with a `name` and `arguments`")


def _from_langchain(item: Any) -> Any:
    """LangChain's message, as `model_dump`, `messages_to_dict` or `dumpd` writes it, in the chat form."""
    match item:
        case {"role": str()}:
            return item
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)} | {"type": str(kind), "data": dict(fields)}:
            pass
        case {"type": str(kind)}:
            fields = item
        case _:
            return item
    if kind not in _LANGCHAIN or "content" not in fields:
        return item
    content = fields["content"]
    made = [
        each for key in ("tool_calls", "invalid_tool_calls") if type(fields.get(key)) is list for each in fields[key]
    ]
    made = made or _nested(fields, "additional_kwargs", "tool_calls")
    if type(content) is list:
        blocks = ({"type": "text", "text": each} if type(each) is str else each for each in content)
        content = [each for each in blocks if not _repeats(each, made)]
    return {
        "role": _LANGCHAIN[kind],
        "content": content,
        "tool_calls": made or _nested(fields, "additional_kwargs", "function_call"),
        "name": fields.get("name"),
        "tool_call_id": fields.get("tool_call_id"),
        "status": fields.get("status"),
    }


def decoded(text: str) -> Any:
    """The object or list that a text spells, or else the text."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        value = _decode(text)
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
    if _MESSAGE_KEYS.isdisjoint(item):
        return None
    parts = _parts(item.get("content"))
    extra = {key: value for key, value in item.items() if key not in _READ | _BOOKKEEPING and value not in (None, [])}
    if role in ("tool", "function"):
        result = ToolResult(_word(item.get("tool_call_id")), name, parts, item.get("status") == "error")
        return Turn("tool", [result], extra=extra)
    if isinstance(thought := item.get("reasoning_content"), str) and thought:
        parts.insert(0, Thought(thought))
    made = item.get("tool_calls") or item.get("function_call") or _made_elsewhere(item) or []
    parts += _parts(item.get("refusal"))
    parts += map(_call, made if isinstance(made, list) else [made])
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
    given = [inner[key] for key in _ARGUMENTS if key in inner]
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
        case {"type": str(kind)} if kind in _CALLS:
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
