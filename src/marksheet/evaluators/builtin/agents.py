"""Whether an agent called the tools that it should have."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import UNSET

from marksheet.evaluators.builtin.definition import Batch, Fallback, Objection, Prepared, Screen, builtin
from marksheet.evaluators.builtin.parameters import SHARE
from marksheet.evaluators.returned import Reading
from marksheet.evaluators.wrappers import unfenced, without_reasoning
from marksheet.model import conversations
from marksheet.model.errors import RowError, shown
from marksheet.model.output_configs import PASS_FAIL
from marksheet.model.remedies import remedy

Call = tuple[str, Any]

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_PYTHON = re.compile(r"\s*(\[\s*\{?|\{)\s*'|\s*\[?\w+Message\(")
_MOST_LISTED = 5
_LONGEST = 200


def _calls(name: str, value: Any) -> list[Call] | None:
    """None for an output that is only words. A model wrote those, so they are a failure and no error."""
    if type(value) is str:
        try:
            value = _decode(unfenced(without_reasoning(value)))
        except (ValueError, RecursionError):
            if _PYTHON.match(value):
                raise ValueError(
                    f"is {shown(value)}, which is written in Python's notation. Write it as JSON"
                ) from None
    if type(value) in (list, dict):
        return conversations.calls(value)
    if name == "expected":
        raise ValueError(f"is {shown(value)}, but must be a list of calls or of messages. Write [] for no call")
    return [] if value is None else None


def _paths_to_calls(value: Any, path: str, depth: int = 4) -> Iterator[str]:
    with suppress(ValueError):
        if any(arguments is not UNSET for _, arguments in _calls("actual", value) or ()):
            yield path
            return
    if depth and type(value) is dict:
        for key, inner in value.items():
            yield from _paths_to_calls(inner, path + (f".{key}" if key.isidentifier() else f"[{key!r}]"), depth - 1)
    elif depth and type(value) is list and len(value) == 1:
        yield from _paths_to_calls(value[0], f"{path}[0]", depth - 1)


def _problem(name: str, value: Any) -> str | None:
    try:
        return "holds only text, and no calls or messages" if _calls(name, value) is None else None
    except ValueError as error:
        return str(error)


def _wrong_shape(batch: Batch) -> Objection | None:
    """Refuses an input that no row can be scored by. A single such row reports itself when it is scored."""
    for name in ("expected", "actual"):
        values, path = batch.column(name), batch.path(name)
        if values and (name == "expected" or path) and all(_problem(name, value) for value in values):
            found = next((each for value in values[:200] for each in _paths_to_calls(value, path or "")), None)
            advice = f" Map it to the calls, as in {remedy('map', name, found or 'FIELD')}." if path else ""
            return Objection([], f"Input {name!r} {_problem(name, values[0])}.{advice}")
    return None


def _compared(name: str, value: Any, ignore_arguments: bool, ignored: frozenset[str] | None) -> list[Call] | None:
    try:
        calls = _calls(name, value)
    except ValueError as error:
        raise RowError(f"Input {name!r} {error}.") from None
    if calls and ignored:
        calls = [call for call in calls if call[0] not in ignored]
    if calls and ignore_arguments:
        return [(tool, UNSET) for tool, _ in calls]
    for tool, arguments in calls or ():
        if arguments is UNSET:
            by_name = remedy("input", "ignore_arguments", "true")
            raise RowError(f"Input {name!r} names {shown(tool)} without arguments. Add them, or give {by_name}.")
    return calls


def _same_booleans(left: Any, right: Any) -> bool:
    """For two values that Python finds equal, as it does true and 1."""
    if type(left) is dict:
        for key, value in left.items():
            if type(value) is not str and not _same_booleans(value, right[key]):
                return False
        return True
    if type(left) is list:
        return all(map(_same_booleans, left, right))
    return (type(left) is bool) == (type(right) is bool)


def _equal(left: Any, right: Any) -> bool:
    return bool(left == right) and _same_booleans(left, right)


def _place(call: Call, among: list[Call], start: int = 0) -> int | None:
    for index in range(start, len(among)):
        if among[index] == call and _same_booleans(call[1], among[index][1]):
            return index
    return None


def _without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if type(value) is list else value


def _unmatched(wanted: list[Call], made: list[Call]) -> tuple[list[Call], list[Call]]:
    missing, extra = [], made.copy()
    for call in wanted:
        if (place := _place(call, extra)) is None:
            missing.append(call)
        else:
            del extra[place]
    return missing, extra


def _refuse_if_nulls_decide(missing: list[Call], extra: list[Call]) -> None:
    """A null may be meant, as to clear a field, or be padding from Parquet or a strict schema. A row cannot tell."""
    if b"null" not in _encode([given for side in (missing, extra) for _, given in side if given is not UNSET]):
        return
    for tool, wanted in missing:
        for other, given in extra:
            if other == tool and _equal(_without_nulls(wanted), _without_nulls(given)):
                same, apart = (remedy("input", "ignore_nulls", value) for value in ("true", "false"))
                raise RowError(
                    f"The arguments to {shown(tool)} differ only in that one side has null where the other has "
                    f"nothing. Give {same} if that is the same call, or {apart} if it is not."
                )


def _json(value: Any) -> str:
    text = "absent" if value is UNSET else _encode(value).decode()
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def _spelled(call: Call) -> str:
    return call[0] if call[1] is UNSET else f"{call[0]}({_json(call[1])})"


def _missing(call: Call, extra: list[Call]) -> str:
    """The call, and how the nearest unmatched call of that tool differs."""
    tool, wanted = call
    nearest = None
    for other, given in extra:
        if other == tool and type(wanted) is dict and type(given) is dict:
            keys = [key for key in wanted | given if not _equal(wanted.get(key, UNSET), given.get(key, UNSET))]
            if nearest is None or len(keys) < len(nearest[0]):
                nearest = keys, given
    if nearest is None:
        return f"Not called: {_spelled(call)}."
    keys, given = nearest
    changes = (f"{key} is {_json(given.get(key, UNSET))}, expected {_json(wanted.get(key, UNSET))}" for key in keys)
    return f"Other arguments to {tool}: {'; '.join(changes)}."


def _some(sentences: list[str], total: int) -> str:
    return " ".join(sentences) + (f" And {total - len(sentences)} more." if total > len(sentences) else "")


def _misplaced(wanted: list[Call], made: list[Call]) -> str | None:
    after = 0
    for number, call in enumerate(wanted):
        if (place := _place(call, made, after)) is None:
            return f"Out of order: {_spelled(call)} should come after {_spelled(wanted[number - 1])}."
        after = place + 1
    return None


def _names(value: str | list[str]) -> frozenset[str]:
    return frozenset(map(str.strip, value.split(",") if isinstance(value, str) else value))


@builtin(series={"match": PASS_FAIL, "precision": SHARE, "recall": SHARE}, screen=Screen("actual", _wrong_shape))
def tool_calls(
    expected: Annotated[Any, "The calls that should be made, each with a `name` and `arguments`, or a transcript."],
    actual: Annotated[Any, Fallback("tool_calls"), "The calls that were made, or a transcript."],
    in_order: Annotated[bool, "Whether the expected calls must come in their order. Others may come between."] = False,
    allow_extra: Annotated[bool, "Whether calls that were not expected may be made."] = True,
    ignore_arguments: Annotated[bool, "Whether calls are compared by name alone."] = False,
    ignore_tools: Annotated[
        frozenset[str] | None, Prepared("texts", _names), "Tools to leave out of both sides: a list, or with commas."
    ] = None,
    ignore_nulls: Annotated[
        bool | None, "Whether a null argument equals an absent one. Unless given, a row where that decides is an error."
    ] = None,
) -> Reading:
    """Whether every expected call was made, with equal arguments. A call that is expected twice must be made twice.
    `precision` is the share of the calls made that were expected, and `recall` the share of the expected calls that
    were made; each abstains where it is a share of none. A transcript is a list of messages in OpenAI's chat or
    Responses form, Anthropic's or LangChain's. Arguments are compared as JSON: the order of keys does not count, and 1
    equals 1.0 but not "1" or true. An output that is null or plain text made no call."""
    wanted = _compared("expected", expected, ignore_arguments, ignore_tools) or []
    found = _compared("actual", actual, ignore_arguments, ignore_tools)
    made = found or []
    if ignore_nulls:
        wanted, made = ([(tool, _without_nulls(given)) for tool, given in side] for side in (wanted, made))
    missing, extra = _unmatched(wanted, made)
    if missing and extra and ignore_nulls is None:
        _refuse_if_nulls_decide(missing, extra)
    lacking = surplus = None
    if missing:
        lacking = _some([_missing(call, extra) for call in missing[:_MOST_LISTED]], len(missing))
        lacking = f"The output is text, with no calls. {lacking}" if found is None else lacking
    if extra:
        surplus = _some([f"Not expected: {_spelled(call)}." for call in extra[:_MOST_LISTED]], len(extra))
    reason = lacking or (_misplaced(wanted, made) if in_order else None)
    if surplus and not allow_extra:
        reason = f"{reason} {surplus}" if reason else surplus
    hits = len(wanted) - len(missing)
    return Reading(
        keyed={
            "match": Reading(float(reason is None), None, reason),
            "precision": Reading(hits / len(made), None, surplus) if made else Reading(rationale="No call was made."),
            "recall": Reading(hits / len(wanted), None, lacking) if wanted else Reading(rationale="None was expected."),
        }
    )
