"""Checks on JSON."""

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import msgspec

from marksheet.evaluators.builtin.definition import Prepared, builtin
from marksheet.evaluators.builtin.parameters import DISTANCE, Extract, Text, answer_in, verdict
from marksheet.evaluators.wrappers import unfenced
from marksheet.model.errors import RowError, shown
from marksheet.model.remedies import remedy

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_decode = msgspec.json.Decoder().decode


def _parsed(name: str, value: Any) -> Any:
    try:
        return _decode(value) if type(value) is str else value
    except (ValueError, RecursionError) as error:
        plain = remedy("input", "parse_strings", "false")
        raise RowError(f"Input {name!r} is not JSON ({error}). Give {plain} to compare it as plain text.") from None


def differences(expected: Any, actual: Any) -> int:
    pairs, count = [(expected, actual)], 0
    while pairs:
        left, right = pairs.pop()
        if type(left) is dict and type(right) is dict:
            count += len(left.keys() ^ right.keys())
            pairs += [(value, right[key]) for key, value in left.items() if key in right]
        elif type(left) is list and type(right) is list:
            count += abs(len(left) - len(right))
            pairs += zip(left, right)
        elif left != right or (type(left) is bool) != (type(right) is bool):
            count += 1
    return count


@builtin(DISTANCE)
def json_distance(
    expected: Annotated[Any, "The reference value."],
    actual: Annotated[Any, "The value to score."],
    parse_strings: Annotated[bool, "Whether an input that is text is first parsed as JSON."] = True,
) -> int:
    """The number of places where two JSON values differ. Arrays are compared by position. A missing key, an extra
    element or a value of another type counts once, whatever its size."""
    if parse_strings:
        expected, actual = _parsed("expected", expected), _parsed("actual", actual)
    return differences(expected, actual)


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a $ref is never fetched, so put what it refers to under $defs")


@lru_cache(maxsize=256)
def _compiled(document: str | bytes) -> "Validator":
    import jsonschema_rs

    try:
        schema = _decode(document)
        if not isinstance(schema, dict | bool):
            raise ValueError(f"{shown(schema)} is not an object")
        return jsonschema_rs.validator_for(schema, retriever=_refuse_to_fetch)
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"is not a valid JSON Schema: {reason}") from None


def validator(schema: Any) -> "Validator":
    return _compiled(schema if isinstance(schema, str) else msgspec.json.encode(schema))


def misfit(schema: "Validator", value: Any) -> str | None:
    if schema.is_valid(value):
        return None
    first = next(schema.iter_errors(value))
    return f"${''.join(f'[{step!r}]' for step in first.instance_path)}: {first.message}"


@builtin()
def json_valid(
    text: Text,
    schema: Annotated[
        Any, Prepared("any", validator), "A JSON Schema to satisfy. A `$ref` must stay inside it."
    ] = None,
    allow_fence: Annotated[bool, "Whether a Markdown code fence may surround the JSON."] = False,
    extract: Extract = None,
) -> bool | dict[str, Any]:
    """Whether the answer is JSON, and satisfies the schema if there is one. A failure gives its reason."""
    text = answer_in(text, extract) or ""
    try:
        value = _decode(unfenced(text) if allow_fence else text)
    except (ValueError, RecursionError) as error:
        return verdict(False, str(error))
    reason = None if schema is None else misfit(schema, value)
    return True if reason is None else verdict(False, reason)
