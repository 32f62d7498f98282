"""Reads a provider's reply. Nothing is repaired or guessed: what is not one clear verdict is an error."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from marksheet.datasets.text import as_text, well_formed
from marksheet.evaluators.wrappers import unfenced, without_reasoning
from marksheet.model.errors import RowError, shown
from marksheet.model.judges import Protocol, Verdict

_CUT = "The reply was cut short by the token cap. Raise `max_tokens` in the judge's parameters."
_FILTERED = "The provider's content filter withheld the reply."
_STOPS = {
    "length": _CUT,
    "max_tokens": _CUT,
    "content_filter": _FILTERED,
    "refusal": "The model refused to answer.",
    "model_context_window_exceeded": "The reply was cut short, because the prompt nearly fills the model's context.",
    "schema_enforcement_failed": "The provider could not make the reply fit the schema.",
}


class Tokens(NamedTuple):
    """`cached` are those of the input that the provider read from its own cache."""

    input: int
    output: int
    cached: int


class Reply(NamedTuple):
    verdict: Verdict | None
    error: str | None
    tokens: Tokens | None


def read(body: str, protocol: Protocol, labels: Sequence[str]) -> Reply:
    tokens = None
    try:
        document = json.loads(body)
        tokens = _tokens(document.get("usage"))
        return Reply(verdict(_text(document, protocol), labels), None, tokens)
    except RowError as error:
        return Reply(None, str(error), tokens)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return Reply(
            None, f"The provider's answer is not a reply of the {protocol} protocol: {shown(body, 200)}", tokens
        )


def _tokens(usage: Any) -> Tokens | None:
    if not isinstance(usage, dict):
        return None
    read_cache, written = (usage.get(f"cache_{use}_input_tokens") or 0 for use in ("read", "creation"))
    counts: tuple[Any, Any, Any] = (
        usage["input_tokens"] + read_cache + written if "input_tokens" in usage else usage.get("prompt_tokens"),
        usage.get("completion_tokens", usage.get("output_tokens")),
        read_cache or (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
    )
    return Tokens(*counts) if all(type(count) is int and 0 <= count < 2**40 for count in counts) else None


def _text(document: Any, protocol: Protocol) -> str:
    if protocol == "anthropic":
        stop, text = document.get("stop_reason"), "".join(b["text"] for b in document["content"] if b["type"] == "text")
    else:
        (choice,) = document["choices"]
        stop, text = choice.get("finish_reason"), choice["message"].get("content") or ""
        if refusal := choice["message"].get("refusal"):
            raise RowError(f"{_STOPS['refusal']} It said {shown(refusal, 200)}")
    if stop in _STOPS:
        raise RowError(_STOPS[stop])
    return text


def _only_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if sum(key == "label" for key, _ in pairs) > 1:
        raise RowError("The reply is unreadable: it gives more than one label.")
    return dict(pairs)


def verdict(text: str, labels: Sequence[str]) -> Verdict:
    """Raises RowError unless the text is one clear verdict."""
    offered = {label.casefold(): label for label in labels}
    text = unfenced(without_reasoning(text)).strip()
    if label := offered.get(text.casefold()) or offered.get(text.strip("\"'*.").casefold()):
        return Verdict(label, None)
    try:
        answer = json.loads(text, object_pairs_hook=_only_once, strict=False)
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict) or not isinstance(answer.get("label"), str | int):
        raise RowError(f"The reply is unreadable: it has no label. It was {shown(text, 200)}")
    if (label := offered.get(as_text(answer["label"]).strip().casefold())) is None:
        raise RowError(
            f"The reply's label {shown(answer['label'])} was not offered. The labels are: {', '.join(labels)}."
        )
    explanation = answer.get("explanation")
    return Verdict(label, None if explanation is None else well_formed(str(explanation)))
