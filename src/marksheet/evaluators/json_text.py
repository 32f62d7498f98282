"""Objects and lists that are stored as text, as in a CSV, a span's attributes or a tool call's arguments."""

from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode


def opened(value: Any) -> Any:
    """The object or list that a text spells in JSON. Any other value stays as it is."""
    if type(value) is str and value.lstrip().startswith(("{", "[")):
        try:
            return _decode(value)
        except (ValueError, RecursionError):
            pass
    return value


def all_opened(values: list[Any]) -> list[Any]:
    return list(map(opened, values)) if str in set(map(type, values)) else values
