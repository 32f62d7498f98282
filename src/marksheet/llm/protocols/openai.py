"""OpenAI's Chat Completions, which most other providers and local servers speak too."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from marksheet.datasets.text import as_text
from marksheet.llm.completions import TOKEN_PARAMETERS, Completion, Finish, Request, Tokens
from marksheet.model.conversations import decoded
from marksheet.model.errors import shown
from marksheet.model.evaluators import Message, ToolUse
from marksheet.model.judges import Connection

BASE_URL, PATH = "https://api.openai.com/v1", "chat/completions"
KEY_HEADER = "authorization", "Bearer "
HEADERS: dict[str, str] = {}
HEADER_VARIABLES = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
REFUSED: tuple[str, ...] = ()
# Many servers count a cap against the context, or against the tokens allowed in a minute.
DEFAULT_TOKEN_CAP: int | None = None

_FINISHES = {
    "length": Finish.TOKEN_CAP,
    "model_length": Finish.CONTEXT_FULL,
    "content_filter": Finish.FILTERED,
    "schema_enforcement_failed": Finish.OFF_SCHEMA,
}


def _token_parameter(connection: Connection) -> str:
    # OpenAI's reasoning models refuse max_tokens, and Ollama reads nothing else.
    host = urlsplit(connection.base_url or BASE_URL).hostname or ""
    return connection.token_parameter or TOKEN_PARAMETERS[host.endswith((".openai.com", ".azure.com"))]


def _message(message: Message) -> dict[str, Any]:
    if message.result_of:
        return {"role": "tool", "tool_call_id": message.result_of, "content": message.content}
    sent: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        sent["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
            for call in message.tool_calls
        ]
    return sent


def _is_strict(schema: Any) -> bool:
    """Strict mode refuses a schema unless each of its objects requires all its properties and allows no others."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, Mapping):
        return True
    named = [schema.get(key) or {} for key in ("properties", "$defs", "definitions")]
    if "properties" in schema or "object" in str(schema.get("type")):
        closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(named[0])
        if not closed:
            return False
    inner = [schema.get("items"), schema.get("anyOf"), *(each for own in named for each in own.values())]
    return _is_strict(inner)


def body(connection: Connection, request: Request) -> dict[str, Any]:
    sent = {name: value for name, value in request.parameters.items() if name not in TOKEN_PARAMETERS}
    sent["model"] = request.model_name
    sent["messages"] = list(map(_message, request.messages))
    if request.tools:
        sent["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if request.token_cap is not None:
        sent[_token_parameter(connection)] = request.token_cap
    if request.schema and connection.reply_format == "schema":
        schema = {"name": "reply", "strict": _is_strict(request.schema), "schema": request.schema}
        sent["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif request.schema and connection.reply_format == "json":
        sent["response_format"] = {"type": "json_object"}
    return sent


def _parts(content: Any, type_: str) -> str:
    """Mistral gives a list of parts, and its thinking is a part that holds such a list."""
    if not isinstance(content, list):
        return content + "" if content and type_ == "text" else ""
    return "".join(_parts(part[type_], "text") for part in content if part["type"] == type_)


def completion(document: Mapping[str, Any]) -> Completion:
    (choice,) = document["choices"]
    # Gemini says "content_filter: PROHIBITED_CONTENT", and sends no message with it.
    reason, _, detail = (choice.get("finish_reason") or "").partition(": ")
    finish = _FINISHES.get(reason, Finish.DONE)
    message = choice["message"] if finish is Finish.DONE else choice.get("message") or {}
    if refusal := message.get("refusal"):
        return Completion("", None, Finish.REFUSED, f"It said {shown(refusal, 200)}")
    content = message.get("content")
    reasoning = message.get("reasoning_content") or message.get("reasoning") or _parts(content, "thinking")
    return Completion(
        _parts(content, "text"),
        reasoning if reasoning and isinstance(reasoning, str) else None,
        finish,
        detail and f"Its reason was {shown(detail)}.",
        tool_calls=tuple(map(_tool_use, message.get("tool_calls") or ())) if finish is Finish.DONE else (),
    )


def _tool_use(call: Mapping[str, Any]) -> ToolUse:
    name, arguments = call["function"]["name"] + "", call["function"].get("arguments") or {}
    return ToolUse(str(call.get("id") or ""), name, decoded(arguments) if isinstance(arguments, str) else arguments)


def tokens(usage: Mapping[str, Any]) -> Tokens:
    prompt, details = usage["prompt_tokens"], usage.get("prompt_tokens_details") or {}
    # Gemini and xAI count thinking in the total alone.
    total = usage.get("total_tokens")
    output = max(usage.get("completion_tokens") or 0, total - prompt) if total else usage["completion_tokens"]
    return Tokens(prompt, output, details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0)
