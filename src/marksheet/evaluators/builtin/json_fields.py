"""Compares an extracted object with its reference, field by field."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any
from zlib import crc32

import msgspec

from marksheet.evaluators.builtin.definition import Batch, Objection, Screen, Trait, builtin
from marksheet.evaluators.builtin.parameters import SHARE
from marksheet.evaluators.builtin.structured import differences
from marksheet.evaluators.json_text import opened
from marksheet.evaluators.wrappers import unfenced, without_reasoning
from marksheet.model import limits
from marksheet.model.errors import RowError, shown
from marksheet.model.output_configs import PASS_FAIL
from marksheet.model.remedies import remedy

Keys = tuple[str, ...]

_MISSING = object()
_MOST_FIELDS = limits.SERIES - 2
_decode = msgspec.json.Decoder().decode


def _fields(wanted: dict[str, Any], given: Any, above: Keys = ()) -> Iterator[tuple[Keys, Any, Any]]:
    """Each innermost field of `wanted`, with its value there and in `given`."""
    for key, value in wanted.items():
        found = given.get(key, _MISSING) if type(given) is dict else _MISSING
        if type(value) is dict and value:
            yield from _fields(value, found, (*above, key))
        else:
            yield (*above, key), value, found


def _extras(wanted: Any, given: Any, above: Keys = ()) -> Iterator[Keys]:
    for key in given if type(wanted) is dict and type(given) is dict else ():
        yield from _extras(wanted[key], given[key], (*above, key)) if key in wanted else [(*above, key)]


@lru_cache(maxsize=4096)
def _name(keys: Keys) -> str:
    """Different fields have different names, each of which can name a series."""
    name = ".".join(
        key if key.replace("-", "_").isidentifier() else json.dumps(key, ensure_ascii=not key.isprintable())
        for key in keys
    )
    return name if len(name) <= 150 else f"{name[:140]}…{crc32(name.encode()):08x}"


def _misshapen(value: Any, path: str | None = None) -> str:
    problem = f"Input 'expected' is {shown(value)}, but must be a JSON object."
    if path and type(items := opened(value)) is list and len(items) == 1 and type(items[0]) is dict:
        return f"{problem} Map the object inside it, as in {remedy('map', 'expected', f'{path}[0]')}."
    return f"{problem} For other JSON, use json_distance."


def _wrong_references(batch: Batch) -> Objection | None:
    column = batch.column("expected")
    objects = (value for value in map(opened, column) if type(value) is dict)
    if (first := next(objects, None)) is None:
        indexes = [index for index, value in enumerate(column) if value not in (None, "")]
        return Objection(indexes, _misshapen(column[indexes[0]], batch.path("expected"))) if indexes else None
    if not any(batch.column("by_field")):
        return None
    if len({keys for each in (first, *objects) for keys, _, _ in _fields(each, None)}) <= _MOST_FIELDS:
        return None
    message = f"The references have over {_MOST_FIELDS} different fields, which is too many for a series each."
    return Objection(list(range(len(column))), f"{message} Give {remedy('input', 'by_field', 'false')}.")


def _object_in(actual: Any, allow_fence: bool) -> tuple[dict[str, Any] | None, str | None]:
    """The output's object, or else why it has none."""
    if type(actual) is str:
        text = without_reasoning(actual)
        try:
            actual = _decode(unfenced(text) if allow_fence else text)
        except (ValueError, RecursionError) as error:
            if not allow_fence and unfenced(text) != text:
                return None, "The output is in a code fence, which only `allow_fence` accepts."
            return None, f"The output is not JSON ({error})."
    return (actual, None) if type(actual) is dict else (None, f"The output is {_spelled(actual)}, not an object.")


def _spelled(value: Any) -> str:
    text = "nothing" if value is _MISSING else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:79]}…"


@builtin(PASS_FAIL, series={"all": PASS_FAIL, "share": SHARE}, screen=Screen("expected", _wrong_references))
def json_fields(
    expected: Annotated[Any, "The reference: an object, or its JSON text."],
    actual: Annotated[Any, "The output: an object, or its JSON text."],
    allow_extra: Annotated[bool, Trait.ONLY_MAPPED, "Whether `all` overlooks fields beyond the reference's."] = True,
    allow_fence: Annotated[bool, Trait.ONLY_MAPPED, "Whether a Markdown code fence may surround the output."] = False,
    by_field: Annotated[bool, Trait.ONLY_MAPPED, f"Whether each field, of up to {_MOST_FIELDS}, has a series."] = True,
) -> dict[str, Any]:
    """Whether `all` the reference's fields have the same value in the output, and the `share` that do. Each field
    also has a series, such as `field.address.city`. A list is compared whole and in order. `1` equals `1.0`, but not
    `"1"` or `true`, and a missing field is not null. An output that is not a JSON object fails in every series."""
    if type(wanted := opened(expected)) is not dict:
        raise RowError(_misshapen(expected))
    given, failure = _object_in(actual, allow_fence)
    passes, faults = {}, []
    for keys, value, found in _fields(wanted, given):
        same = passes[f"field.{_name(keys)}"] = not differences(value, found)
        if not same and not failure:
            faults.append(f"{_name(keys)}: expected {_spelled(value)}, and found {_spelled(found)}.")
    if not allow_extra:
        faults += [f"{_name(keys)}: not in the reference." for keys in _extras(wanted, given)]
    if len(faults) > 10:
        faults[10:] = [f"And {len(faults) - 10} more."]
    reason = failure or " ".join(faults)
    if not passes:
        return {"all": False if reason else None, "rationale": reason or "The reference has no fields."}
    totals = {"all": not reason, "share": sum(passes.values()) / len(passes), "rationale": reason or None}
    return totals | passes if by_field else totals
