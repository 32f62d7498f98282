"""The API's own scalars, and the checks of inputs that GraphQL's types cannot make."""

from typing import Any, NewType, TypeVar

import msgspec
import strawberry

from marksheet.model.errors import InvalidInput, shown
from marksheet.model.names import check_identifier

T = TypeVar("T")

Identifier = NewType("Identifier", str)
Long = NewType("Long", int)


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
    ),
    Long: strawberry.scalar(name="Long", description="An integer that may not fit in 32 bits.", serialize=int),
}


def check_one_of(**options: object) -> None:
    given = [name for name, value in options.items() if value is not None]
    if len(given) != 1:
        raise InvalidInput(f"Give exactly one of {', '.join(options)}. Found: {', '.join(given) or 'none'}.")


def converted(given: object, type_: type[T], requirement: str) -> T:
    try:
        return msgspec.convert(given, type_)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{requirement}: {error}") from None
