"""Turns the body of a successful HTTP answer into a completion with its cost, or the failure that it holds."""

import json
import re
import string
from typing import Any

import msgspec

from marksheet.datasets.readers.json_values import BadValue, value_of
from marksheet.llm import prices
from marksheet.llm.completions import Completion, Finish, Request, Tokens
from marksheet.llm.failures import Failure, classify_body
from marksheet.llm.protocols import ADAPTERS, embeddings, ollama, token_cap
from marksheet.model.errors import shown
from marksheet.model.judges import Connection

_WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, BadValue)
# Tokenizers give about one token or more to each of these.
_AT_LEAST_A_TOKEN = re.compile(
    r"""
      [A-Za-z\u00c0-\u024f\u1e00-\u1eff]{1,20}  # a word in Latin letters
    | [0-9]{1,3}
    | [!-/:-@\[-`{-~]+ [A-Za-z]{0,20}           # punctuation, which may join the next word
    | [\u0370-\u1dff]{1,6}                      # letters of other alphabets
    | [\u3040-\u9fff\uac00-\ud7af]{1,2}         # Chinese, Japanese and Korean
    """,
    re.VERBOSE,
)
# Few tokenizers give more than one token to each of these.
_AT_MOST_A_TOKEN = re.compile(r"[A-Z]?[a-z]{1,3}|[^ ]| (?=[0-9])| {2,4}")
# No model's context is too short for this many tokens.
_ALWAYS_FITS = 1_000
_LETTERS = string.ascii_letters.encode()


def read(connection: Connection, request: Request, raw: str, by_ollama: bool = False) -> Completion | Failure:
    tokens = cost = None
    try:
        document = ollama.as_openai(json.loads(raw)) if by_ollama else json.loads(raw)
        tokens, cost = _bill(connection, request, document)
        if failure := classify_body(document, request, token_cap(connection, request)):
            return failure._replace(tokens=tokens, cost=cost)
        adapter = ADAPTERS[connection.protocol]
        said = embeddings.completion(document, request) if request.embeds else adapter.completion(document)
        finish, detail = said.finish, said.detail
        # Whatever is stored must be valid UTF-8, and within the limits of a row.
        if said.tool_calls:
            value_of(msgspec.json.encode(said.tool_calls).decode(), set())
    except _WRONG_SHAPE:
        detail = f"The connection expects {connection.protocol}, and got {shown(raw, 200)}"
        return Completion("", None, Finish.MALFORMED, detail, tokens, cost, raw)
    if tokens and (least := _more_than_counted(request, tokens.input)):
        finish, detail = Finish.PROMPT_CUT, f"It counted {tokens.input:,} tokens of about {least:,} or more."
    elif tokens and document.get("system_fingerprint") == "fp_ollama" and (context := _cut_to(request, tokens.input)):
        finish = Finish.PROMPT_CUT
        detail = f"It counted {tokens.input:,} tokens, which is what Ollama leaves in a context of {context:,}."
    return said._replace(finish=finish, detail=detail, tokens=tokens, cost=cost, raw=raw)


def billed(connection: Connection, model: str, raw: str) -> tuple[Tokens | None, float | None, bool]:
    """The tokens and cost in a body, without its request, and whether it is a reply and not an error."""
    request = Request(model, (), {})
    try:
        document = json.loads(raw)
        return *_bill(connection, request, document), not classify_body(document, request, None)
    except _WRONG_SHAPE:
        return None, None, True


def _bill(connection: Connection, request: Request, document: Any) -> tuple[Tokens | None, float | None]:
    if not (tokens := _tokens(connection, request, document.get("usage"))):
        return None, None
    tier = prices.tier_of(request.parameters, document, document["usage"])
    return tokens, prices.cost(connection, request.model, tokens, tier)


def _tokens(connection: Connection, request: Request, usage: Any) -> Tokens | None:
    try:
        tokens = embeddings.tokens(usage) if request.embeds else ADAPTERS[connection.protocol].tokens(usage)
    except _WRONG_SHAPE:
        return None
    return tokens if all(type(count) is int and 0 <= count < 2**40 for count in tokens) else None


def _more_than_counted(request: Request, counted: int) -> int | None:
    """The fewest tokens that the prompt has, if the provider counted far fewer."""
    if not counted or sum(len(message.content) for message in request.messages) < max(counted, _ALWAYS_FITS):
        return None
    text = "\n".join(message.content for message in request.messages)
    if _most_matches(text) <= max(_ALWAYS_FITS, counted / 0.9):
        return None
    least = len(_AT_LEAST_A_TOKEN.findall(text))
    return least if least > _ALWAYS_FITS and counted < 0.9 * least else None


def _most_matches(text: str) -> int:
    """Spares most prompts the search. A match starts at a byte that is no letter, after one, or after 20 letters."""
    others = text.encode(errors="replace").translate(None, _LETTERS)
    return 1 + 2 * len(others) - others.count(b" ") + len(text) // 20


def _cut_to(request: Request, counted: int) -> int | None:
    """The context that Ollama cut the prompt for, if it counted just what a cut leaves and the text may be longer.

    It reports no error. It leaves half of the context and 2 or 3 tokens (`contextShiftPromptLimit` in its
    llm/llama_server.go), and its older versions leave the whole context or a token less.
    """
    if counted < _ALWAYS_FITS:
        return None
    halved = [(size, 0.8) for size in (2 * counted - 4, 2 * counted - 6) if not (size % 1024 and size % 1000)]
    filled = [(size, 1.0) for size in (counted, counted + 1) if size.bit_count() == 1 and size >= 2048]
    for context, share in halved + filled:
        if sum(len(_AT_MOST_A_TOKEN.findall(message.content)) for message in request.messages) > share * context:
            return context
    return None
