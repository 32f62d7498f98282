"""The application under test, run as a row function whose score is its latency and whose rationale is its output."""

import asyncio
import inspect
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

import msgspec

from marksheet.datasets.readers.json_values import BadValue, value_of
from marksheet.model import limits
from marksheet.model.errors import RowError, shown


def _plain(value: Any) -> Any:
    for method in ("model_dump", "tolist"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    raise TypeError(f"{shown(value)} is a {type(value).__name__}")


def timed(function: Callable[..., Any]) -> Callable[..., Any]:
    loop = asyncio.Runner()

    @wraps(function, assigned=(), updated=())
    def call(**inputs: Any) -> dict[str, Any]:
        started = time.perf_counter()
        if inspect.iscoroutine(output := function(**inputs)):
            output = loop.run(output)
        seconds = time.perf_counter() - started
        try:
            text = msgspec.json.encode(output, enc_hook=_plain).decode()
            value_of(text, set())
        except (TypeError, ValueError, RecursionError, BadValue) as error:
            raise RowError(f"The output cannot be stored: {error}. Return text, or other JSON values.") from None
        if len(text) > limits.OUTPUT_LENGTH:
            raise RowError(f"The output is over {limits.OUTPUT_LENGTH // limits.MB} MB. Return less.")
        return {"score": seconds, "rationale": text}

    # The wrapper is never async, whatever it wraps.
    call.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    del call.__wrapped__
    return call
