"""Holds the arguments of the SDK's calls to their annotations, so that only plain, valid types reach a store."""

import inspect
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, Unpack, get_args, get_origin

import numpy as np
import pandas as pd

from marksheet.model.errors import InvalidInput, shown

P = ParamSpec("P")
R = TypeVar("R")

FilePath = str | os.PathLike[str]

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_WORDS = {
    NoneType: "None",
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "text",
    os.PathLike: "a path",
    Callable: "a function",
}


class _Mismatch(Exception):
    """Carries the part of a value that does not fit."""


def _spelled_out(signature: inspect.Signature) -> inspect.Signature:
    """With a keyword for each key of a last parameter `**options: Unpack[...]`."""
    parameters = list(signature.parameters.values())
    if parameters and get_origin(parameters[-1].annotation) is Unpack:
        [keys] = get_args(parameters.pop().annotation)
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in keys.__annotations__.items()
        ]
    return signature.replace(parameters=parameters)


def checks_arguments(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse an argument that does not fit its annotation. NumPy's scalars become Python's, and iterables lists."""
    signature = _spelled_out(inspect.signature(function))

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.__qualname__}(): {error}") from None
        for name, value in bound.arguments.items():
            if (hint := signature.parameters[name].annotation) is not signature.empty:
                bound.arguments[name] = conformed(name, value, hint)
        return function(*bound.args, **bound.kwargs)

    return call


def conformed(name: str, value: Any, hint: Any) -> Any:
    try:
        return _conform(name, value, hint)
    except _Mismatch as mismatch:
        [part] = mismatch.args
        problem = "not" if part is value else "but it holds"
        raise InvalidInput(f"{name} must be {_described(hint)}, {problem} {_instance(part)}.") from None


def at_least_one(name: str, count: int | None) -> int | None:
    if count is not None and count < 1:
        raise InvalidInput(f"{name} must be 1 or more, not {count}.")
    return count


def _instance(value: Any) -> str:
    return f"a {type(value).__name__}" if isinstance(value, pd.DataFrame | pd.Series) else shown(value)


@cache
def _kind(hint: Any) -> Any:
    origin = get_origin(hint) or hint
    return Union if origin is UnionType else origin


def _parts(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    # A cache would take `int | str` for `str | int`, and their order counts.
    return _kind(hint), getattr(hint, "__args__", ())


def _conform(name: str, value: Any, hint: Any) -> Any:
    kind, inner = _parts(hint)
    if kind is Any:
        return value
    if kind is Union:
        culprit = value
        for option in inner:
            try:
                return _conform(name, value, option)
            except _Mismatch as mismatch:
                culprit = culprit if mismatch.args[0] is value else mismatch.args[0]
        raise _Mismatch(culprit)
    if kind is Mapping:
        if isinstance(value, Mapping):
            return {_conform(name, key, inner[0]): _conform(name, item, inner[1]) for key, item in value.items()}
    elif kind is Iterable:
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | pd.DataFrame):
            return [_conform(name, item, inner[0]) for item in value]
    elif kind is Literal:
        if isinstance(value, str) and value in inner:
            return value
    else:
        return _scalar(name, value, kind)
    raise _Mismatch(value)


def _scalar(name: str, value: Any, kind: type) -> Any:
    plain = value.item() if isinstance(value, np.bool_ | np.number | np.str_) else value
    if kind in (int, float):
        if isinstance(plain, bool) or not isinstance(plain, int if kind is int else numbers.Real):
            raise _Mismatch(value)
        if abs(plain) >= 2**63:  # type: ignore[operator]
            raise InvalidInput(f"{name} is too large: {shown(plain)}.")
        return plain if kind is int else float(plain)
    if not isinstance(plain, kind):
        raise _Mismatch(value)
    if isinstance(plain, str) and _UNSTORABLE.search(plain):
        raise InvalidInput(f"{name} holds a NUL or half a surrogate pair, which cannot be stored: {shown(plain)}.")
    return plain


def _described(hint: Any) -> str:
    kind, inner = _parts(hint)
    if kind in (Union, Literal):
        *others, last = map(_described if kind is Union else repr, inner)
        return f"{', '.join(others)} or {last}" if others else last
    if kind is Mapping:
        return "a dict" + ("" if inner[1] is Any else f" from {_described(inner[0])} to {_described(inner[1])}")
    if kind is Iterable:
        return f"a list (each item {_described(inner[0])})"
    return _WORDS.get(kind) or f"{'an' if kind.__name__[0] in 'AEIOU' else 'a'} {kind.__name__}"
