"""What a provider's refusal means: try again, give up on the row, or stop everything."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import StrEnum
from typing import Any, NamedTuple

from marksheet.llm.completions import Request, Tokens

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance|spend(ing)?[ _]limit|usage limits?|billing_(hard|not|error)", re.I
)
_THIS_ROW = re.compile(
    r"context[ _](length|size|window|limit)|too long|request too large|too many tokens|"
    r"content[ _](filter|policy|management)|invalid_prompt",
    re.I,
)
_SETTING = re.compile(
    r"temperature|top_p|max_(completion_)?tokens|response_format|output_config|json_schema|api.key|"
    r"(unknown|unsupported|unrecognized|invalid)[ _](parameter|request argument|model)|model_not_found",
    re.I,
)


class FailureKind(StrEnum):
    THROTTLED = "throttled"  # Wait, and send more slowly.
    PASSING = "passing"  # Try again.
    TIMEOUT = "timeout"  # The provider may have done the work, and may bill it.
    UNREACHABLE = "unreachable"  # Nothing was sent.
    ROW = "row"  # This request will never succeed, and others may.
    DOUBTFUL = "doubtful"  # The row's, if the same settings have worked for another row. Otherwise fatal.
    FATAL = "fatal"  # No request will succeed until something is changed.


class Failure(NamedTuple):
    """`wait` is the provider's advice, in seconds. A call that broke off may come with the `tokens` that it used."""

    kind: FailureKind
    message: str
    wait: float | None = None
    tokens: Tokens | None = None
    cost: float | None = None


def classify_body(document: Any, headers: Mapping[str, str], request: Request, cap: int | None) -> Failure | None:
    error = document.get("error")
    return classify(error["code"], headers, str(error), request, cap) if error else None


def classify(
    status: int, headers: Mapping[str, str], body: str, request: Request | None = None, cap: int | None = None
) -> Failure:
    if 300 <= status < 400:
        return Failure(
            FailureKind.FATAL, f"The provider answered {status}, a redirect, which is not followed. Fix the base URL."
        )
    if status in (400, 402, 403, 429) and _NO_CREDIT.search(body):
        kind = "fatal"
    elif status == 413 or (status in (400, 422) and _THIS_ROW.search(body)):
        kind = "row"
    elif status == 429 and "request too large" in body.lower():
        # One request exceeds the whole allowance of tokens for a minute, so no wait would help.
        kind = "row"
    elif status in (429, 529):
        kind = "throttled"
    elif status in (408, 409) or status >= 500:
        kind = "passing"
    else:
        kind = "doubtful" if status in (400, 422) and not _SETTING.search(body) else "fatal"
    return Failure(FailureKind(kind), f"The provider answered {status}: {' '.join(body.split())[:500]}", _wait(headers))


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None
