"""What a provider's refusal means: try again, give up on the row, or stop everything.

The status and the error's codes decide. Its message is read only where providers give no code, and the rest of a
body never is, since it may quote the row or the model.
"""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import StrEnum
from typing import Any, NamedTuple

from marksheet.llm.completions import Request, Tokens
from marksheet.model.remedies import remedy


class FailureKind(StrEnum):
    THROTTLED = "throttled"  # Wait, and send more slowly.
    PASSING = "passing"  # Try again.
    TIMEOUT = "timeout"  # The provider may have done the work, and may bill it.
    UNREACHABLE = "unreachable"  # Nothing was sent.
    ROW = "row"  # This request will never succeed, and others may.
    DOUBTFUL = "doubtful"  # The row's, if the same settings have worked for another row. Otherwise fatal.
    COUNTED = "counted"  # One row's share in the failure of a request, which has been judged as a whole.
    FATAL = "fatal"  # No request will succeed until something is changed.


class Failure(NamedTuple):
    """`wait` is the provider's advice, in seconds. A call that broke off may come with the `tokens` that it used.

    An `unanswered` call was sent, and then timed out or lost its connection, so it may be billed.
    """

    kind: FailureKind
    message: str
    wait: float | None = None
    tokens: Tokens | None = None
    cost: float | None = None
    unanswered: bool = False


_FATAL_CODES = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "budget_exceeded",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "invalid_api_key",
    "API_KEY_INVALID",
    "model_not_found",
}
_ROW_CODES = {"content_filter", "content_policy_violation", "invalid_prompt", "json_validate_failed"}
_TOO_LARGE_CODES = {"context_length_exceeded", "exceed_context_size_error", "string_above_max_length"}
# For an error that comes in the body of a 200 with no number.
_STATUS_OF_CODE = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "overloaded_error": 529,
    "server_error": 500,
    "api_error": 500,
}

# What follows a colon or a quotation mark may be the row's text.
_NO_CREDIT = re.compile(r'[^:"]*(insufficient_quota|credit balance|spend(ing)? limit|usage limit)', re.I)
_DAILY = re.compile(r"per[ _-]?day", re.I)
_FLAGGED = re.compile(r"content[ _](filter|policy|management)|requires moderation", re.I)
_TOO_LARGE = re.compile(r"context[ _](length|size|window|limit)|too long|too many tokens", re.I)
# llama-server reports a text that is too long to embed as a fault of its own.
_PAST_BATCH = re.compile(r"too large to process")
# One request exceeds the whole allowance of tokens for a minute, so no wait would help.
_PAST_ALLOWANCE = re.compile(r"request too large for", re.I)
# Azure words that as ordinary throttling, but tells the caller to wait for a day.
_TOKEN_RATE, _WAIT_A_DAY = re.compile(r"token rate limit", re.I), re.compile(r"retry after 86400 seconds", re.I)
_NAMES_CAP = re.compile(r"max_(completion_|new_)?tokens")
_NAMES_FORMAT = re.compile(r"response_format|output_config|json_schema")
_BYTES_IN_A_TOKEN = 4


class _Error(NamedTuple):
    """`details` are Google's: a reason, the quotas that were passed and a delay."""

    message: str
    codes: tuple[str, ...] = ()
    param: str = ""
    flagged: bool = False
    details: tuple[Mapping[str, Any], ...] = ()


def _objects(value: Any) -> Iterator[Mapping[str, Any]]:
    return (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))


def _error_of(document: Any) -> _Error:
    """Most servers send {"error": {...}}. Gemini puts that in a list, and some send the inner object or only text."""
    outer = next(_objects(document), {})
    error = next(_objects(outer.get("error")), outer)
    details, metadata = tuple(_objects(error.get("details"))), next(_objects(error.get("metadata")), {})
    codes = [error.get("code"), error.get("type"), *(each.get("reason") for each in details)]
    message = error.get("message") or error.get("error") or error.get("detail") or document
    return _Error(
        " ".join((message if isinstance(message, str) else json.dumps(message)).split())[:2_000],
        tuple(str(code) for code in codes if code),
        str(error.get("param") or ""),
        "flagged_input" in metadata or "reasons" in metadata,
        details,
    )


def classify(status: int, headers: Mapping[str, str], body: str, request: Request, cap: int | None) -> Failure:
    """The meaning of an HTTP error. `cap` is the token cap that was sent."""
    if 300 <= status < 400:
        message = f"The provider answered {status}, a redirect, which is not followed. Fix the base URL."
        return Failure(FailureKind.FATAL, message)
    try:
        error = _error_of(json.loads(body))
    except (ValueError, RecursionError):
        error = _error_of(body)
    return _failure(status, headers, error, request, cap)


def classify_body(document: Mapping[str, Any], request: Request, cap: int | None) -> Failure | None:
    """The error in the body of a 200, if there is one. OpenRouter sends the status before the model has answered."""
    for holder in (document, *_objects(document.get("choices"))):
        if holder.get("error"):
            error = _error_of(holder)
            statuses = (
                int(code) if re.fullmatch("[45][0-9]{2}", code) else _STATUS_OF_CODE.get(code) for code in error.codes
            )
            return _failure(next(filter(None, statuses), 400), {}, error, request, cap)
        if holder.get("finish_reason") == "error":
            return Failure(FailureKind.PASSING, "The provider broke off its reply, and gave no reason.")
    return None


def _failure(status: int, headers: Mapping[str, str], error: _Error, request: Request, cap: int | None) -> Failure:
    codes, text, advice = set(error.codes), f"{error.param} {error.message}", ""
    invalid = status in (400, 422)
    past_allowance = status in (413, 429) and _PAST_ALLOWANCE.match(error.message)
    if codes & _FATAL_CODES or (status in (400, 403, 429) and _NO_CREDIT.match(error.message)):
        kind = FailureKind.FATAL
    elif codes & _ROW_CODES or error.flagged or (status in (400, 403, 422) and _FLAGGED.search(error.message)):
        kind = FailureKind.ROW
    elif status == 413 or past_allowance or codes & _TOO_LARGE_CODES or (invalid and _TOO_LARGE.search(error.message)):
        kind = FailureKind.ROW
        if cap and (past_allowance or _NAMES_CAP.search(text) or re.search(rf"\b{cap}\b", text)):
            advice = f"The token cap of {cap:,} counts towards that limit. Set a lower {remedy('max_tokens')}."
            # A cap that is the larger part of the request is likely to fail every row.
            if cap * _BYTES_IN_A_TOKEN > sum(len(message.content.encode()) for message in request.messages):
                kind = FailureKind.DOUBTFUL
    elif status == 429 and any(map(_DAILY.search, _quotas(error) or [error.message])):
        kind, advice = FailureKind.FATAL, "The quota for the day is used up."
    elif status == 429 and _TOKEN_RATE.search(error.message):
        allowance = headers.get("x-ratelimit-limit-tokens", "")
        never = _WAIT_A_DAY.search(error.message) or (allowance.isdecimal() and 0 < float(allowance) < (cap or 0))
        kind = FailureKind.DOUBTFUL if never else FailureKind.THROTTLED
        if cap:
            advice = f"The token cap of {cap:,} counts towards that limit. Set a lower {remedy('max_tokens')}."
        elif never:
            advice = (
                f"The prompt and the longest reply count towards that limit. Set {remedy('max_tokens')}, "
                "or raise the limit."
            )
    elif request.embeds and status in (500, 501) and (status == 501 or _PAST_BATCH.search(error.message)):
        kind = FailureKind.FATAL if status == 501 else FailureKind.ROW
    elif status in (429, 529):
        kind = FailureKind.THROTTLED
    elif status in (408, 409) or status >= 500:
        kind = FailureKind.PASSING
    elif invalid or status == 403:
        kind = FailureKind.DOUBTFUL
        if request.schema and _NAMES_FORMAT.search(text):
            advice = f"If it takes no JSON schema, set the connection's {remedy('reply_format')} to json, or else text."
        elif cap and _NAMES_CAP.search(text):
            advice = f"The token cap was {cap:,}. {remedy('max_tokens')} sets it."
    else:
        kind = FailureKind.FATAL
    named = next((f" ({code[:60]})" for code in error.codes if not code.isdigit()), "")
    message = f"The provider answered {status}{named}: {error.message[:500].rstrip('.')}. {advice}".rstrip()
    return Failure(kind, message, _wait(headers, error))


def _quotas(error: _Error) -> list[str]:
    return [str(each.get("quotaId")) for detail in error.details for each in _objects(detail.get("violations"))]


def _wait(headers: Mapping[str, str], error: _Error) -> float | None:
    delays = [(headers.get("retry-after-ms", ""), 0.001), (headers.get("retry-after", ""), 1.0)]
    delays += [(str(detail.get("retryDelay")).removesuffix("s"), 1.0) for detail in error.details]
    for text, unit in delays:
        with suppress(ValueError):
            if math.isfinite(seconds := float(text) * unit):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None
