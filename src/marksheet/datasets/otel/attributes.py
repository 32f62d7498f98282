"""Reads a span's attributes, any of which may hold a value of any type."""

from contextvars import ContextVar
from typing import Any

import msgspec

from marksheet.model.conversations import decoded

Attributes = dict[str, Any]
# Three characters of JSON can become a message of hundreds of bytes. Past this many in one trace, JSON text stays text.
DECODED_VALUES = 1_000_000
_values_left = ContextVar("values_left", default=DECODED_VALUES)
# What OpenInference records in place of a value that it was told to hide.
_HIDDEN = "__REDACTED__"
_OPERATIONS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion"), "LLM"),
    **dict.fromkeys(("invoke_agent", "create_agent"), "AGENT"),
    "embeddings": "EMBEDDING",
    "retrieval": "RETRIEVER",
    "execute_tool": "TOOL",
    "invoke_workflow": "CHAIN",
}


def kind_of(given: Attributes) -> str:
    """What a span did, in OpenInference's words. It is empty for a span of neither standard, such as a query's."""
    if type(kind := given.get("openinference.span.kind")) is str and (kind := kind.upper()) != "UNKNOWN":
        return kind
    if type(operation := given.get("gen_ai.operation.name")) is str:
        return _OPERATIONS.get(operation, "CHAIN")
    if "gen_ai.tool.name" in given:
        return "TOOL"
    if "gen_ai.request.model" in given or "llm.model_name" in given:
        return "EMBEDDING" if given.get("llm.request.type") == "embedding" else "LLM"
    return ""


def first(given: Attributes, *keys: str) -> Any:
    for key in keys:
        if (value := given.get(key)) is not None and value != _HIDDEN:
            return value
    return None


def listed(given: Attributes, prefix: str, inner: str = "") -> list[Attributes]:
    """The items of a list that was flattened into keys such as `PREFIX0.INNERname`, in order."""
    items: dict[int, Attributes] = {}
    skip = len(prefix)
    for key in given:
        if key.startswith(prefix):
            index, _, rest = key[skip:].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[rest.removeprefix(inner)] = given[key]
    return [items[index] for index in sorted(items)] if items else []


def structured(value: Any) -> Any:
    """Lists and objects are often sent as JSON text."""
    if type(value) is not str or not value.lstrip().startswith(("{", "[")):
        return value
    if (left := _values_left.get() - value.count(",") - value.count("[") - value.count("{")) < 0:
        return value
    _values_left.set(left)
    return decoded(value)


def begin_trace() -> None:
    _values_left.set(DECODED_VALUES)


def as_text(value: Any) -> str:
    return value if type(value) is str else msgspec.json.encode(value).decode()


def word(value: Any) -> str | None:
    return None if value is None or value == "" else as_text(value)


def count(value: Any) -> int | None:
    if type(value) is str and value.isdecimal() and len(value) < 16:
        return int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 1e15 else None
