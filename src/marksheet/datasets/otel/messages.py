"""The messages of one span in OpenAI's chat form, from any of the ways in which instrumentors record them."""

from typing import Any

import msgspec

from marksheet.datasets.otel.attributes import Attributes, as_text, first, listed, structured, word
from marksheet.datasets.otel.spans import Span

Message = dict[str, Any]
_DETAILS = "gen_ai.client.inference.operation.details"
_PARTS = {"gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.output.messages"}


def exchange(span: Span, events: list[Attributes]) -> tuple[list[Message], list[Message]]:
    """What a model was sent, and its reply. Of several choices, the reply is the first."""
    given = span.attributes
    for event in events:
        if event["name"] in (_DETAILS, "gen_ai.content.prompt", "gen_ai.content.completion"):
            given = event["attributes"] | (body if type(body := event.get("body")) is dict else {}) | given
    sent = [_flat(each) for each in listed(given, "llm.input_messages.", "message.")]
    replies = [_flat(each) for each in listed(given, "llm.output_messages.", "message.")]
    if len(replies) > 1 and not _has_choices(given):
        # OpenInference lists the items of one reply of the Responses API as messages.
        replies = [_joined(replies)]
    if not (sent and replies):
        others = _with_parts(given) if not _PARTS.isdisjoint(given) else ([], [])
        told = _from_events(events)
        sent = sent or others[0] or told[0] or _older(given, "gen_ai.prompt", "user") or _prompts(given)
        replies = replies or others[1] or told[1] or _older(given, "gen_ai.completion", "assistant") or _choices(given)
    return sent, replies[:1]


def text_of(message: Message) -> str | None:
    content = message["content"]
    if type(content) is list:
        texts = [each["text"] for each in content if each["type"] == "text" and type(each.get("text")) is str]
        return "\n\n".join(texts) if texts else None
    return content if type(content) is str else None


def call(id_: Any, name: Any, arguments: Any) -> Message:
    """Arguments that were not recorded are left out, since none at all would be a claim about the call."""
    function = {"name": word(name) or ""} | ({} if arguments is None else {"arguments": as_text(arguments)})
    return {"id": word(id_), "type": "function", "function": function}


def message(role: Any, content: Any, calls: list[Message] | None = None, answers: Any = None) -> Message:
    if type(content) is list and all(type(each) is dict and type(each.get("type")) is str for each in content):
        if all(each["type"] == "text" and type(each.get("text")) is str for each in content):
            content = "\n\n".join(each["text"] for each in content) if content else None
    elif content is not None:
        content = as_text(content)
    role = word(role) or "user"
    made: Message = {"role": {"human": "user", "model": "assistant", "ai": "assistant"}.get(role, role)}
    made["content"] = content
    if calls:
        made["tool_calls"] = calls
    if answers is not None:
        made["tool_call_id"] = word(answers)
    return made


def _flat(given: Attributes) -> Message:
    """OpenInference's message."""
    content = first(given, "content")
    if len(given) == 2 and content is not None:
        return message(given.get("role"), content)
    if blocks := [_flat_block(each) for each in listed(given, "contents.", "message_content.")]:
        content = blocks if content is None else [{"type": "text", "text": as_text(content)}, *blocks]
    calls = [
        call(each.get("id"), each.get("function.name"), first(each, "function.arguments"))
        for each in listed(given, "tool_calls.", "tool_call.")
    ]
    if not calls and "function_call_name" in given:
        calls = [call(None, given["function_call_name"], first(given, "function_call_arguments_json"))]
    return message(given.get("role") or ("assistant" if calls else None), content, calls, given.get("tool_call_id"))


def _flat_block(given: Attributes) -> Message:
    if given.get("type") == "reasoning":
        return {"type": "thinking", "thinking": word(given.get("text")) or ""}
    if "image.image.url" in given:
        return {"type": "image_url", "image_url": {"url": given["image.image.url"]}}
    if "text" in given:
        return {"type": "text", "text": word(first(given, "text")) or ""}
    return given | {"type": word(given.get("type")) or "unknown"}


def _has_choices(given: Attributes) -> bool:
    settings = structured(given.get("llm.invocation_parameters"))
    return type(settings) is dict and first(settings, "n", "candidate_count") not in (None, 1)


def _joined(items: list[Message]) -> Message:
    blocks: list[Message] = []
    for item in items:
        if content := item["content"]:
            blocks += content if type(content) is list else [{"type": "text", "text": content}]
    return message("assistant", blocks, [each for item in items for each in item.get("tool_calls", ())])


def _with_parts(given: Attributes) -> tuple[list[Message], list[Message]]:
    """OpenTelemetry's messages, each a role and parts."""
    sent = _parted_list(given.get("gen_ai.input.messages"), "user")
    if instructions := structured(given.get("gen_ai.system_instructions")):
        sent = _parted("system", instructions) + sent
    return sent, _parted_list(given.get("gen_ai.output.messages"), "assistant")


def _parted_list(value: Any, role: str) -> list[Message]:
    items = structured(value)
    if type(items) is not list:
        # Such as JSON that a limit on length has cut. Its text is in the span, and is not what anyone said.
        return []
    found = []
    for item in map(structured, items):
        if type(item) is dict:
            found += _parted(item.get("role") or role, item["parts"]) if "parts" in item else [_chat(item, role)]
    return found


def _parted(role: Any, parts: Any) -> list[Message]:
    blocks, calls, results = [], [], []
    for part in parts if type(parts) is list else [] if parts is None else [parts]:
        match part:
            case {"type": "text", "content": content}:
                blocks.append({"type": "text", "text": as_text(content)})
            case {"type": "reasoning", "content": content}:
                blocks.append({"type": "thinking", "thinking": as_text(content)})
            case {"type": "tool_call"}:
                calls.append(call(part.get("id"), part.get("name"), part.get("arguments")))
            case {"type": "tool_call_response"}:
                results.append(message("tool", first(part, "response", "result"), answers=part.get("id")))
            case {"type": "blob" | "uri" | "file", "modality": modality}:
                medium = modality if modality in ("image", "audio") else "file"
                blocks.append({"type": medium, "file_url": first(part, "uri", "file_id")})
            case {"type": str()}:
                blocks.append(part)
            case _:
                blocks.append({"type": "text", "text": as_text(part)})
    return results + ([message(role, blocks, calls)] if blocks or calls or not results else [])


def _chat(given: Attributes, role: str) -> Message:
    """A message that is in the chat form already, or nearly."""
    calls = []
    made = structured(given.get("tool_calls"))
    for each in made if type(made) is list else listed(given, "tool_calls."):
        if type(each) is dict:
            inner = each["function"] if type(each.get("function")) is dict else each
            calls.append(call(each.get("id"), inner.get("name"), inner.get("arguments")))
    role = given.get("role") or role
    return message(role, given.get("content"), calls, first(given, "tool_call_id", "id") if role == "tool" else None)


def _from_events(events: list[Attributes]) -> tuple[list[Message], list[Message]]:
    sent, choices = [], []
    for event in events:
        if not (name := event["name"]).startswith("gen_ai."):
            continue
        body = structured(event.get("body") or event["attributes"].get("gen_ai.event.content") or event["attributes"])
        body = body if type(body) is dict else {"content": body}
        if name == "gen_ai.choice":
            inner = structured(body.get("message"))
            inner = inner if type(inner) is dict else {"content": inner}
            choices.append((body.get("index") not in (0, None), _chat(body | inner, "assistant")))
        elif name.endswith(".message"):
            sent.append(_chat(body, name.removeprefix("gen_ai.").removesuffix(".message")))
    return sent, [reply for _, reply in sorted(choices, key=lambda choice: choice[0])]


def _older(given: Attributes, key: str, role: str) -> list[Message]:
    if (value := given.get(key)) is None:
        return [_chat(each, role) for each in listed(given, f"{key}.")]
    try:
        items = msgspec.convert(structured(value), list[Attributes])
    except msgspec.ValidationError:
        items = []
    return [_chat(each, role) for each in items] if items and "role" in items[0] else [message(role, value)]


def _prompts(given: Attributes) -> list[Message]:
    prompts = given.get("llm.prompts") or [first(each, "text") for each in listed(given, "llm.prompts.", "prompt.")]
    return [message("user", each) for each in (prompts if type(prompts) is list else [prompts])]


def _choices(given: Attributes) -> list[Message]:
    return [message("assistant", first(each, "text")) for each in listed(given, "llm.choices.", "completion.")]
