"""The JSON schema that a generation's replies must fit."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from marksheet.evaluators.builtin.structured import misfit, validator
from marksheet.model.errors import InvalidInput


def checker(schema: Mapping[str, Any]) -> Callable[[Any], str | None]:
    """What says how a value fails to fit, if it does."""
    try:
        return partial(misfit, validator(schema))
    except ValueError as error:
        raise InvalidInput(f"The schema {error}.") from None


def stand_in(schema: Any, text: str, whole: Any = None, depth: int = 12) -> Any:
    """A value with the schema's shape, so that paths into an output resolve before it exists. Its leaves are `text`."""
    if not isinstance(schema, Mapping) or not depth:
        return text
    inner = partial(stand_in, text=text, whole=(whole := whole or schema), depth=depth - 1)
    if isinstance(reference := schema.get("$ref"), str):
        return inner({**whole.get("$defs", {}), **whole.get("definitions", {})}.get(reference.rpartition("/")[2]))
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return inner(choices[0])
    if "properties" in schema:
        return {name: inner(own) for name, own in schema["properties"].items()}
    return [inner(schema["items"])] if "items" in schema else text
