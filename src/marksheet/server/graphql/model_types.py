"""GraphQL types that are derived from the model's structs, so that a field is declared once.

A resolver returns the struct itself, and is annotated with it.
"""

import inspect
from collections.abc import Callable
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import strawberry
from msgspec import NODEFAULT, Struct, structs
from strawberry.scalars import JSON

from marksheet.server.graphql.scalars import Long

T = TypeVar("T")

_MIRRORS: dict[type, type] = {}


@cache
def _enum(name: str, values: tuple[str, ...]) -> Any:
    return strawberry.enum(Enum(name, {value.upper(): value for value in values}))  # type: ignore[call-overload]


def _translated(hint: Any, enum_name: str = "") -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _translated(parts[0], enum_name)
    if origin is Literal:
        return _enum(enum_name, parts)
    if origin is dict:
        return JSON
    if origin in (list, tuple):
        return list.__class_getitem__(_translated(parts[0], enum_name))
    if origin in (Union, UnionType):
        options = [each for each in parts if each is not NoneType]
        one = _translated(options[0], enum_name) if len(options) == 1 else JSON
        return one | None if NoneType in parts else one
    if isinstance(hint, type) and issubclass(hint, Struct):
        return _MIRRORS.get(hint) or mirror(hint)(type(hint.__name__, (), {}))
    return hint


def _fill(cls: type, struct: type[Struct], is_input: bool) -> type:
    own = inspect.get_annotations(cls)
    annotations = {}
    for field in structs.fields(struct):
        if field.name in own or field.name in vars(cls):
            continue
        # Structs that inherit a field share its enum.
        owner = next(each for each in struct.__mro__ if field.name in inspect.get_annotations(each))
        hint = _translated(field.type, owner.__name__ + field.name.title().replace("_", ""))
        if field.name.endswith("_tokens"):
            hint = Long if hint is int else Long | None
        annotations[field.name] = hint
        if field.name == "id":
            # Clients' caches take an `id` to be unique across datasets.
            setattr(cls, field.name, strawberry.field(name="datapointId"))
        elif is_input and field.default is not NODEFAULT:
            is_enum = isinstance(hint, type) and issubclass(hint, Enum)
            setattr(cls, field.name, hint(field.default) if is_enum else field.default)
    cls.__annotations__ = annotations | own
    return strawberry.type(cls, is_input=is_input, description=inspect.cleandoc(struct.__doc__ or "") or None)


def mirror(struct: type[Struct]) -> Callable[[type[T]], type[T]]:
    """Make a class the type of a struct, with the fields that it does not declare. Only needed to differ from it."""

    def decorate(cls: type[T]) -> type[T]:
        _MIRRORS[struct] = _fill(cls, struct, False)
        return cls

    return decorate


def mirror_input(struct: type[Struct]) -> Callable[[type[T]], type[T]]:
    """Make a class the input for a struct, with the fields and defaults that it does not declare."""
    return lambda cls: _fill(cls, struct, True)


def built(struct: type[T], given: object, **own: Any) -> T:
    """The struct that its input describes."""
    return struct(**{name: each.value if isinstance(each, Enum) else each for name, each in vars(given).items()} | own)


def holding(hint: Any) -> Any:
    """A field whose value is made of structs."""
    return strawberry.field(graphql_type=_translated(hint))


def answering(description: str) -> Callable[[Callable[..., Any]], Any]:
    """A field whose resolver returns structs."""
    return lambda resolver: strawberry.field(
        resolver=resolver, description=description, graphql_type=_translated(resolver.__annotations__["return"])
    )
