"""The one rule for turning a JSON value into text, and the one for reading text as a number."""

import re
from typing import Any

import msgspec

_sorted = msgspec.json.Encoder(order="sorted")
_SURROGATE = re.compile("[\ud800-\udfff]")
_INTEGER = re.compile(r"[-+]?[0-9]{1,4000}")
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def as_text(value: Any) -> str:
    """Text stays as it is. Anything else becomes JSON with sorted keys, spaced as Python's `json` spaces it."""
    if type(value) is str:
        return value
    if type(value) is float:
        return repr(value)
    return msgspec.json.format(_sorted.encode(value), indent=0).decode()


def as_number(text: str) -> int | float | None:
    """A number as people type one, such as `0042`, `1.50` or `.5`. It is infinite if it is too large for a float."""
    text = text.strip()
    return int(text) if _INTEGER.fullmatch(text) else float(text) if _DECIMAL.fullmatch(text) else None


def well_formed(text: str) -> str:
    """Text that can be stored: half a surrogate pair becomes U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)
