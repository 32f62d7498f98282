"""Turns the body of a successful HTTP answer into a completion with its cost, or the failure that it holds."""

import json
import re
from typing import Any

from marksheet.llm import prices
from marksheet.llm.completions import Completion, Finish, Request, Tokens
from marksheet.llm.failures import Failure, classify_body
from marksheet.llm.protocols import ADAPTERS, token_cap
from marksheet.model.errors import shown
from marksheet.model.judges import Connection

_WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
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
# No model's context is too short for this many tokens.
_ALWAYS_FITS = 1_000


def read(connection: Connection, request: Request, raw: str) -> Completion | Failure:
    tokens = cost = None
    try:
        document = json.loads(raw)
        if tokens := _tokens(connection, document.get("usage")):
            tier = prices.tier_of(request.parameters, document, document["usage"])
            cost = prices.cost(connection, request.model, tokens, tier)
        if failure := classify_body(document, request, token_cap(connection, request)):
            return failure._replace(tokens=tokens, cost=cost)
        text, reasoning, finish, detail, *_ = ADAPTERS[connection.protocol].completion(document)
    except _WRONG_SHAPE:
        detail = f"The connection expects {connection.protocol}, and got {shown(raw, 200)}"
        return Completion("", None, Finish.MALFORMED, detail, tokens, cost, raw)
    if tokens and (least := _more_than_counted(request, tokens.input)):
        finish, detail = Finish.PROMPT_CUT, f"It counted {tokens.input:,} tokens of about {least:,} or more."
    return Completion(text, reasoning, finish, detail, tokens, cost, raw)


def _tokens(connection: Connection, usage: Any) -> Tokens | None:
    try:
        tokens = ADAPTERS[connection.protocol].tokens(usage)
    except _WRONG_SHAPE:
        return None
    return tokens if all(type(count) is int and 0 <= count < 2**40 for count in tokens) else None


def _more_than_counted(request: Request, counted: int) -> int | None:
    """The fewest tokens that the prompt has, if the provider counted far fewer.

    Ollama cuts a prompt that passes its context to half of that context, and reports no error.
    """
    if not counted or sum(len(message.content) for message in request.messages) < max(counted, _ALWAYS_FITS):
        return None
    least = sum(len(_AT_LEAST_A_TOKEN.findall(message.content)) for message in request.messages)
    return least if least > _ALWAYS_FITS and counted < 0.9 * least else None
