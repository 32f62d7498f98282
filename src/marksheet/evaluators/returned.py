"""Reads what an evaluator returned for one row. Other libraries' results are known by their shape."""

import math
import numbers
from array import array
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets.pieces import is_metadata
from marksheet.model import limits
from marksheet.model.errors import RowError, shown
from marksheet.model.output_configs import Direction

# The first that is present is the rationale.
RATIONALES = ("rationale", "explanation")
# The columns of a frame function's result that have a meaning of their own.
RESERVED = ("score", "label", *RATIONALES)
_OBJECT_RATIONALES = (*RATIONALES, "reason", "comment")
_RESERVED = frozenset(("score", "label", *RATIONALES))
_DIRECTIONS: dict[str, Direction] = {"minimize": "MINIMIZE", "neutral": "NONE"}
_PLAIN_NUMBERS = frozenset((bool, int, float))
_NUMBERS = numbers.Real | np.bool_ | Decimal


class Reading(msgspec.Struct, gc=False):
    """One row's result, apart from the objects that gave it. `metadata` is JSON text, and `keyed` has more series."""

    score: float = math.nan
    label: str | None = None
    rationale: str | None = None
    metadata: str | None = None
    direction: Direction | None = None
    keyed: "dict[str, Reading] | None" = None


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"


def read(value: Any) -> Reading:
    """Raises RowError where the value is no result, or is itself one."""
    kind = type(value)
    if kind is Reading:
        return value  # type: ignore[no-any-return]
    if kind is dict:
        return _of_mapping(value) if "score" in value or "label" in value else _of_several(value)
    if value is None or kind in _PLAIN_NUMBERS:
        return Reading(_number(value))
    if isinstance(value, RowError):
        raise RowError(value.message)
    if isinstance(value, str):
        return Reading(label=str(value))
    if isinstance(value, Mapping):
        return read(dict(value))
    if hasattr(value, "score"):
        return _of_object(value)
    if isinstance(value, list | tuple):
        return _of_named(value)
    return Reading(_number(value))


def _is_result(value: Any) -> bool:
    return ("score" in value or "label" in value) if isinstance(value, Mapping) else hasattr(value, "score")


def _number(value: Any) -> float:
    try:
        if type(value) in _PLAIN_NUMBERS:
            return float(value)
        return math.nan if is_missing(value) else array("d", [value])[0]
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        raise RowError(f"The score is {shown(value)}. Return a boolean, a number, a label or None.") from None


def _text(value: Any) -> str | None:
    return value if value is None or type(value) is str else None if is_missing(value) else str(value)


def _reading(score: Any, label: Any, rationale: Any, metadata: str | None) -> Reading:
    if isinstance(score, str) and label is None:
        score, label = None, score
    return Reading(_number(score), _text(label), _text(rationale), metadata)


def _rationale(values: Mapping[Any, Any]) -> Any:
    return values.get("rationale", values.get("explanation"))


def _of_mapping(values: Mapping[Any, Any], *skipped: str) -> Reading:
    metadata = None
    if not values.keys() <= _RESERVED:
        metadata = as_metadata({k: v for k, v in values.items() if k not in _RESERVED and k not in skipped})
    return _reading(values.get("score"), values.get("label"), _rationale(values), metadata)


def _of_object(result: Any) -> Reading:
    if error := getattr(result, "error", None):
        raise RowError(f"The scorer reported an error: {error}")
    rationale = next(filter(None, (getattr(result, name, None) for name in _OBJECT_RATIONALES)), None)
    metadata = as_metadata({"metadata": own}) if (own := getattr(result, "metadata", None)) is not None else None
    reading = _reading(result.score, getattr(result, "label", None), rationale, metadata)
    reading.direction = _DIRECTIONS.get(str(getattr(result, "direction", None)))
    return reading


def _of_several(values: Mapping[Any, Any]) -> Reading:
    """A series for each number, boolean or result. The rest is metadata."""
    keyed: dict[str, Reading] = {}
    rest = {}
    for key, value in values.items():
        if key in RATIONALES or is_missing(value):
            continue
        if type(value) in _PLAIN_NUMBERS or isinstance(value, _NUMBERS) or _is_scalar_array(value):
            _add(keyed, key, Reading(_number(value)))
        elif key != "metadata" and _is_result(value):
            _add(keyed, key, read(value))
        else:
            rest[key] = value
    return Reading(rationale=_text(_rationale(values)), metadata=as_metadata(rest) if rest else None, keyed=keyed)


def _is_scalar_array(value: Any) -> bool:
    return getattr(value, "ndim", None) == 0 and isinstance(value.item(), _NUMBERS)


def _of_named(results: Sequence[Any]) -> Reading:
    keyed: dict[str, Reading] = {}
    for result in results:
        is_mapping = isinstance(result, Mapping)
        name = result.get("name") if is_mapping else getattr(result, "name", None) or getattr(result, "key", None)
        if _is_result(result) and name is None and len(results) == 1:
            return read(result)
        if not _is_result(result) or name is None:
            raise RowError(
                f"The result is a list with {shown(result)}. Give each item a `name` and a `score`, or return a dict."
            )
        _add(keyed, name, _of_mapping(result, "name") if is_mapping else _of_object(result))
    return Reading(keyed=keyed)


def _add(keyed: dict[str, Reading], key: Any, reading: Reading) -> None:
    if (name := str(key)) in keyed:
        raise RowError(f"The result has two scores named {shown(name)}. Return a dict with a key for each.")
    keyed[name] = reading


def _plain(value: Any) -> Any:
    for method in ("model_dump", "tolist"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    return dict(value) if isinstance(value, Mapping) else None if is_missing(value) else str(value)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def as_metadata(values: dict[Any, Any]) -> str | None:
    """JSON text. A score is not lost for its metadata's sake, so what JSON cannot hold is kept as text."""
    if isinstance(own := values.get("metadata"), Mapping) and not own.keys() & (values.keys() - {"metadata"}):
        values = {key: value for key, value in values.items() if key != "metadata"} | dict(own)
    if not values:
        return None
    text = _json(values) or _json({_key(k): v if _json({"": v}) else _spelled(v) for k, v in values.items()}) or "{}"
    if len(text) <= limits.METADATA_LENGTH:
        return text
    # Escaping at most doubles JSON text.
    return _json({"clipped": text[: limits.METADATA_LENGTH // 2 - 50], "length": len(text)})


def _json(values: dict[Any, Any]) -> str | None:
    try:
        text = _encode(values).decode()
    except Exception:
        return None
    return text if is_metadata(text) else None


def _key(key: Any) -> str:
    return str(key).encode(errors="backslashreplace").decode()


def _spelled(value: Any) -> str:
    try:
        return _key(value)
    except Exception:
        return f"<{type(value).__name__}>"
