"""The one rule for turning a JSON value into text, for reading text as a number, and for matching a name."""

import re
from collections.abc import Collection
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


def as_key(value: Any) -> str:
    """Text by which values are matched: 18, 18.0 and "18" are the same, since formats differ on that."""
    return as_text(int(value) if type(value) is float and value.is_integer() else value)


def as_number(text: str) -> int | float | None:
    """A number as people type one, such as `0042`, `1.50` or `.5`. It is infinite if it is too large for a float."""
    text = text.strip()
    return int(text) if _INTEGER.fullmatch(text) else float(text) if _DECIMAL.fullmatch(text) else None


def well_formed(text: str) -> str:
    """Text that can be stored: half a surrogate pair becomes U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)


def field_named(name: str, fields: Collection[str]) -> str:
    """The one field that differs from `name` only by case or outer spaces. With none or several, `name` itself."""
    if name in fields:
        return name
    plain = name.strip().casefold()
    near = [field for field in fields if field.strip().casefold() == plain]
    return near[0] if len(near) == 1 else name
