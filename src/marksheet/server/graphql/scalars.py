"""The API's own scalars, and the rule for inputs that offer a choice."""

from typing import Any, NewType

import strawberry

from marksheet.model.errors import InvalidInput, shown
from marksheet.model.names import check_identifier

Identifier = NewType("Identifier", str)


def _identifier(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"An Identifier is a string, not {shown(value)}.")
    return check_identifier(value)


SCALARS: dict[object, Any] = {
    Identifier: strawberry.scalar(
        name="Identifier",
        description="Lower-case ASCII letters, digits, _ and -, beginning and ending with a letter or digit.",
        serialize=str,
        parse_value=_identifier,
    )
}


def check_one_of(**options: object) -> None:
    given = [name for name, value in options.items() if value is not None]
    if len(given) != 1:
        raise InvalidInput(f"Give exactly one of {', '.join(options)}. Found: {', '.join(given) or 'none'}.")
