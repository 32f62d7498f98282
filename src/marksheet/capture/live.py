"""Takes hold of any callable for one run, with as much of it as can be stored."""

import hashlib
import inspect
import keyword
import re
import secrets
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from types import FunctionType, NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from msgspec import structs

from marksheet.capture import definitions
from marksheet.capture.functions import from_function
from marksheet.capture.state import kept_by
from marksheet.capture.survey import Survey, survey
from marksheet.evaluators.code.live import Held, parameters_of
from marksheet.evaluators.code.signature import signature
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Live


def stored(function: Callable[..., Any], seen: Survey | None = None, cautious: bool = False) -> Code:
    """Source that scores as the callable would now, in any number of processes."""
    seen = seen or survey(function)
    code = from_function(function, seen, cautious)
    if signature(code).frame or not seen.writes:
        return code
    if name := seen.state or kept_by(code):
        raise InvalidInput(
            f"`{name}` cannot be stored with the evaluator, because the code may change it, and each process would "
            "have its own. Use functools.cache for a cache, a tuple or frozenset for constants, and a DataFrame to "
            "look at other rows."
        )
    return code


def hold(function: Callable[..., Any]) -> tuple[Code, Held | None]:
    """What the store keeps of a callable, and what the run keeps in memory."""
    seen = survey(function)
    if seen.lacks_imports:
        # It cannot be called as it stands. Stored source is given `pd` and `np`.
        return stored(function, seen), None
    try:
        code, unstored = stored(function, seen, cautious=True), None
    except InvalidInput as refusal:
        code, unstored = _outline(function), refusal.message
    if unstored or seen.in_caller:
        digest = hashlib.sha256(seen.pickled).hexdigest()[:16] if seen.pickled else secrets.token_hex(8)
        code = structs.replace(code, live=Live(unstored, seen.in_caller, digest if unstored else ""))
    held = Held(function, seen.pickled, seen.in_turn, frozenset(seen.files), copy_context())
    return code, held._replace(
        settings=tuple(seen.settings), unseen=seen.in_caller if unstored or seen.in_turn else None
    )


def name_of(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__name__", None)
    name = re.sub(r"\W", "", name if isinstance(name, str) else type(function).__name__)
    return "function" if keyword.iskeyword(name) or not name.isidentifier() else name


def _outline(function: Callable[..., Any]) -> Code:
    """A `def` with the callable's parameters and none of its values, from which its inputs are read as from any."""
    found = parameters_of(function)
    if not any(each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in found):
        # A wrapper that passes everything on takes what the function inside it does.
        inner = [layer for layer in definitions.layers(function)[1:] if isinstance(layer, FunctionType)]
        found = parameters_of(inner[-1]) if inner else found
    parts: list[str] = []
    for each in found:
        if each.kind is each.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if each.kind is each.VAR_KEYWORD:
            parts.append(f"**{each.name}")
        elif each.kind is not each.VAR_POSITIONAL:
            annotation = "" if each.annotation is each.empty else f": {_spelled(each.annotation)}"
            default = "" if each.default is each.empty else " = None" if each.default is None else " = ..."
            parts.append(each.name + annotation + default)
    name = name_of(function)
    body = '"""This ran as it was in the memory of the program that called marksheet.run, and is not stored."""'
    return Code(f"def {name}({', '.join(parts)}):\n    {body}\n", name)


def _spelled(annotation: Any) -> str:
    if isinstance(annotation, str):
        return repr(annotation.strip("'\""))
    if get_origin(annotation) in (Union, UnionType):
        return " | ".join(map(_spelled, get_args(annotation)))
    return (
        "None" if annotation in (None, NoneType) else name_of(annotation) if inspect.isclass(annotation) else "object"
    )
