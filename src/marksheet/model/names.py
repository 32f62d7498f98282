"""What may be a name."""

import re
from collections.abc import Container
from itertools import count

from marksheet.model import limits
from marksheet.model.errors import InvalidInput, shown

STORE_FOLDER = ".marksheet"
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\ud800-\udfff]"


def identifier(text: str) -> str:
    """The nearest valid name for an evaluator."""
    return re.sub(r"[^a-z0-9_-]+", "_", text.lower())[:100].strip("_-") or "evaluator"


def unused(name: str, taken: Container[str]) -> str:
    """The first of `name`, `name_2`, `name_3` and so on that is not taken."""
    return next(free for number in count(1) if (free := f"{name}_{number}" if number > 1 else name) not in taken)


def check_name(what: str, name: str) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > limits.NAME_LENGTH or re.search(_UNPRINTABLE, name):
        raise InvalidInput(f"{what} must be 1 to {limits.NAME_LENGTH} printable characters, not {shown(name)}.")
    return name


def check_identifier(name: str, what: str = "an evaluator") -> str:
    if len(name) > limits.NAME_LENGTH or not re.fullmatch(r"[a-z0-9](?:[a-z0-9_-]*[a-z0-9])?", name):
        raise InvalidInput(
            f"{shown(name)} cannot name {what}. Use lower-case letters, digits, _ and -, and begin and end "
            f"with a letter or digit, as in {identifier(name)!r}."
        )
    return name
