"""Anthropic's Messages."""

from collections.abc import Mapping
from typing import Any

from marksheet.llm.completions import TOKEN_PARAMETERS, Completion, Finish, Request, Tokens
from marksheet.model.evaluators import Message, ToolUse
from marksheet.model.judges import Connection

BASE_URL, PATH = "https://api.anthropic.com", "v1/messages"
KEY_HEADER = "x-api-key", ""
HEADERS = {"anthropic-version": "2026-10-21"}
HEADER_VARIABLES: dict[str, str] = {}
# Since that version of the API.
REFUSED: tuple[str, ...] = ("temperature", "top_p", "top_k")
# The cap counts thinking, so it is far above the length of an answer.
DEFAULT_TOKEN_CAP: int | None = 8_000

_FINISHES = {
    "max_tokens": Finish.TOKEN_CAP,
    "model_context_window_exceeded": Finish.CONTEXT_FULL,
    "refusal": Finish.REFUSED,
    "schema_enforcement_failed": Finish.OFF_SCHEMA,
}


def _message(message: Message) -> dict[str, Any]:
    """The API joins messages of one role that follow each other, so each result may be a message."""
    content: Any = message.content
    if message.result_of:
        content = [{"type": "tool_result", "tool_use_id": message.result_of, "content": content}]
    elif message.tool_calls:
        uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.tool_calls]
        content = [{"type": "text", "text": content}, *uses] if content else uses
    return {"role": message.role, "content": content}


def body(connection: Connection, request: Request) -> dict[str, Any]:
    sent = {name: value for name, value in request.parameters.items() if name not in TOKEN_PARAMETERS}
    sent["model"] = request.model_name
    sent["max_tokens"] = DEFAULT_TOKEN_CAP if request.token_cap is None else request.token_cap
    sent["messages"] = [_message(each) for each in request.messages if each.role != "system"]
    if request.tools:
        sent["tools"] = [
            {"input_schema" if key == "parameters" else key: value for key, value in tool.items()}
            for tool in request.tools
        ]
    if system := "\n\n".join(each.content for each in request.messages if each.role == "system"):
        sent["system"] = system
    if request.schema and connection.reply_format == "schema":
        format_ = {"type": "json_schema", "schema": request.schema}
        sent["output_config"] = {**sent.get("output_config", {}), "format": format_}
    return sent


def completion(document: Mapping[str, Any]) -> Completion:
    text, thinking = (
        "".join(block[type_] for block in document["content"] if block["type"] == type_)
        for type_ in ("text", "thinking")
    )
    finish = _FINISHES.get(document.get("stop_reason", ""), Finish.DONE)
    uses = [block for block in document["content"] if block["type"] == "tool_use" and finish is Finish.DONE]
    calls = tuple(ToolUse(block["id"] + "", block["name"] + "", block["input"]) for block in uses)
    return Completion(text, thinking or None, finish, tool_calls=calls)


def tokens(usage: Mapping[str, Any]) -> Tokens:
    cached, written = (usage.get(f"cache_{use}_input_tokens") or 0 for use in ("read", "creation"))
    for_an_hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return Tokens(usage["input_tokens"] + cached + written, usage["output_tokens"], cached, written, for_an_hour)
