"""Reading settings that a user wrote into the struct that holds them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from marksheet.datasets.text import well_formed
from marksheet.model.errors import InvalidInput, choices, shown

S = TypeVar("S", bound=msgspec.Struct)


def refuse_unknown(keys: Iterable[str], valid: Iterable[str], place: str) -> None:
    known = list(valid)
    for key in keys:
        if key not in known:
            raise InvalidInput(f"{place}: unknown key {shown(key)}. {choices(key, known)}")


def refuse_undecoded(argument: str, place: str) -> None:
    """Python gives an argument's undecodable bytes as halves of surrogate pairs."""
    if well_formed(argument) != argument:
        raise InvalidInput(f"{place} has bytes that are not UTF-8. Set the terminal or script to UTF-8.")


def read_settings(kind: type[S], values: Mapping[str, Any], place: str, *, from_text: bool = False) -> S:
    """Build a struct, or say which setting is wrong. With `from_text`, numbers may be spelled as text."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    refuse_unknown(values, fields, place)
    for name, field in fields.items():
        if field.required and name not in values:
            raise InvalidInput(f"{place}: the key {name!r} is missing.")
    typed = {}
    for name, value in values.items():
        try:
            typed[name] = msgspec.convert(value, fields[name].type, strict=not from_text)
        except msgspec.ValidationError as error:
            valid = list(_choices(fields[name].type))
            remedy = choices(str(value), valid) if valid else f"{str(error).partition(' - at ')[0]}."
            raise InvalidInput(f"{place}: {name} cannot be {shown(value)}. {remedy}") from None
    return kind(**typed)


def _choices(annotation: Any) -> Iterator[str]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for argument in get_args(annotation):
            yield from _choices(argument)
