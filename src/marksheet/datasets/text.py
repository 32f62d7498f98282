"""The one rule for turning a JSON value into text."""

import re
from typing import Any

import msgspec

_sorted = msgspec.json.Encoder(order="sorted")
_SURROGATE = re.compile("[\ud800-\udfff]")


def as_text(value: Any) -> str:
    """Text stays as it is. Anything else becomes JSON with sorted keys, spaced as Python's `json` spaces it."""
    if type(value) is str:
        return value
    if type(value) is float:
        return repr(value)
    return msgspec.json.format(_sorted.encode(value), indent=0).decode()


def well_formed(text: str) -> str:
    """Text that can be stored: half a surrogate pair becomes U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)
