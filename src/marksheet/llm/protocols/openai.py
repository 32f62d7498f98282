"""OpenAI's Chat Completions, which most other providers and local servers speak too."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from marksheet.llm.completions import TOKEN_PARAMETERS, Completion, Finish, Request, Tokens
from marksheet.model.errors import shown
from marksheet.model.judges import Connection

SDK, CLIENT, PATH = "openai", "AsyncOpenAI", "chat/completions"
KEY_HEADER = "Authorization", "Bearer "
HEADERS: tuple[str, ...] = ()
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
    host = urlsplit(connection.base_url or "https://api.openai.com").hostname or ""
    return connection.token_parameter or TOKEN_PARAMETERS[host.endswith((".openai.com", ".azure.com"))]


def body(connection: Connection, request: Request) -> dict[str, Any]:
    sent = {name: value for name, value in request.parameters.items() if name not in TOKEN_PARAMETERS}
    sent["model"] = request.model_name
    sent["messages"] = [{"role": message.role, "content": message.content} for message in request.messages]
    if request.token_cap is not None:
        sent[_token_parameter(connection)] = request.token_cap
    if request.schema and connection.reply_format == "schema":
        schema = {"name": "reply", "strict": True, "schema": request.schema}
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
    )


def tokens(usage: Mapping[str, Any]) -> Tokens:
    prompt, details = usage["prompt_tokens"], usage.get("prompt_tokens_details") or {}
    # Gemini and xAI count thinking in the total alone.
    total = usage.get("total_tokens")
    output = max(usage.get("completion_tokens") or 0, total - prompt) if total else usage["completion_tokens"]
    return Tokens(prompt, output, details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0)
