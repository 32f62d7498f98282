"""Which parts of a datapoint to show, and how two values differ."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import structs
from rapidfuzz.distance import Indel

from marksheet.datasets.rows import ABSENT, Rows
from marksheet.evaluators import paths
from marksheet.model import conversations
from marksheet.model.browsing import Row
from marksheet.model.datasets import LATENCY, UID
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Execution, Result, Series
from marksheet.server.web.transcripts import holds_conversation, telling

_EXPECTED = ("expected", "reference")
_ACTUAL = ("actual", "output", "response")
_BOOKKEEPING = ("id", "split", LATENCY, UID)
_COLUMNS = 3
_TAKEN_APART = 12
_WORD = re.compile(r"(?:\w+(?:[.,]\d+)*|\W) ?")
# Aligning two texts takes time and memory in proportion to the product of their lengths.
_LONGEST_ALIGNED = 20_000

# Stretches of a text, each with whether the other text lacks it.
Marked = list[tuple[str, bool]]
Steps = tuple[str | int, ...]


class Pair(NamedTuple):
    first: Marked
    second: Marked


def as_text(value: object, indent: int | None = None) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent, default=str)


def difference(first: object, second: object) -> Pair | None:
    """Word by word. Very long texts are left unmarked, and conversations are read and not marked."""
    if holds_conversation(first) or holds_conversation(second):
        return None
    one, other = as_text(first, 2), as_text(second, 2)
    if max(len(one), len(other)) > _LONGEST_ALIGNED:
        return Pair([(one, False)], [(other, False)])
    left, right = _WORD.findall(one), _WORD.findall(other)
    steps = Indel.opcodes([word.removesuffix(" ") for word in left], [word.removesuffix(" ") for word in right])
    return Pair(
        [("".join(left[s.src_start : s.src_end]), s.tag != "equal") for s in steps if s.tag != "insert"],
        [("".join(right[s.dest_start : s.dest_end]), s.tag != "equal") for s in steps if s.tag != "delete"],
    )


def _at(datapoint: dict[str, Any], path: str) -> Any:
    if path in datapoint:
        return datapoint[path]
    return _values(path, datapoint, Rows.of_objects([datapoint]))[0]


def _values(path: str, fields: Collection[str], rows: Rows) -> list[Any]:
    try:
        return paths.parse(path, fields).values(rows)
    except InvalidInput:
        # The name of a field that these rows lack need not be a valid path.
        return [ABSENT] * len(rows)


def inputs(series: Series, row: Row) -> dict[str, Any]:
    """What an evaluator could read of a row: a literal wins, then a path, then a field."""
    mapped = {name: _at(row.datapoint, path) for name, path in series.mapping.path_mapping.items()}
    found = row.datapoint | mapped | series.mapping.literal_mapping
    return {name: value for name, value in found.items() if value is not ABSENT}


def expected_and_actual(series: Series, row: Row) -> Pair | None:
    found = inputs(series, row)
    expected, actual = ([found[name] for name in names if name in found] for names in (_EXPECTED, _ACTUAL))
    return difference(expected[0], actual[0]) if expected and actual else None


def said_once(results: Sequence[Result]) -> list[Result]:
    """One row's results from one call. An error is given once, and what all the others share goes with the last."""
    if results[0].error is not None:
        return [structs.replace(results[0], key=None)]
    *rest, last = results
    shared = [part for part in ("rationale", "metadata") if all(getattr(r, part) == getattr(last, part) for r in rest)]
    return [*(structs.replace(each, **dict.fromkeys(shared)) for each in rest), last]


def results_of(step: Execution, row: Row) -> Iterable[tuple[Series, Result | None]]:
    found = [row.results.get(series.name) for series in step.series]
    return zip(step.series, found if None in found else said_once(list(filter(None, found))))


def by_row(results: Sequence[Result]) -> list[list[Result]]:
    """A preview has a result for each row and series."""
    return [said_once(list(own)) for _, own in groupby(results, lambda result: result.id)]


def _content(fields: Iterable[str]) -> list[str]:
    return [name for name in fields if name not in _BOOKKEEPING]


def entries(datapoint: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A row's fields, with small objects taken apart. Tall JSON goes after any conversation, which it would bury."""
    fields = list(datapoint.items())
    if any(map(holds_conversation, datapoint.values())):
        fields.sort(key=lambda field: isinstance(field[1], dict | list) and not holds_conversation(field[1]))
    for name, value in fields:
        if isinstance(value, dict) and 0 < len(value) <= _TAKEN_APART and not conversations.read(value):
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            yield name, value


def gist(series: Series, datapoint: dict[str, Any]) -> dict[str, Any]:
    """What it takes to label a row: its own fields, and of those that nest others, what the evaluator was given."""
    mapped = {path: _at(datapoint, path) for path in series.mapping.path_mapping.values() if datapoint}
    own = {name: datapoint[name] for name in _content(datapoint) if not (mapped and isinstance(datapoint[name], dict))}
    return own | {path: value for path, value in mapped.items() if value is not ABSENT}


def columns(series: Series, rows: Sequence[Row]) -> dict[str, list[Any]]:
    """The few values that say most in a table: those that were scored, and before them conversations and long texts."""
    objects = [row.datapoint for row in rows]
    fields = _content(dict.fromkeys(name for each in objects for name in each))
    mapped = [*series.mapping.path_mapping.values(), *(name for name in (*_ACTUAL, *_EXPECTED) if name in fields)]
    scored = list(dict.fromkeys(mapped))[: _COLUMNS - 1]
    others = [name for name in fields if name not in scored]
    others.sort(key=lambda name: -sum(len(text) for each in objects if isinstance(text := each.get(name), str)))
    others.sort(key=lambda name: not any(holds_conversation(each.get(name)) for each in objects))
    chosen, batch = [*others[: _COLUMNS - len(scored)], *scored] if rows else [], Rows.of_objects(objects)
    return {path: telling("" if each is ABSENT else each for each in _values(path, fields, batch)) for path in chosen}


class Contrast(NamedTuple):
    """One row in two runs. Each value is in one place: what both had, or what differs, as the base's and the new.

    `shared` has the lesser fields that both had. `beside` has the changed fields that a scored input is part of.
    """

    same: dict[str, Any]
    changed: dict[str, tuple[Any, Any]]
    shared: dict[str, Any]
    beside: dict[str, tuple[Any, Any]]


def _leaves(value: Any, steps: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    if steps and (not isinstance(value, dict) or not value or len(steps) > 2 or conversations.read(value)):
        yield steps, value
    else:
        for name in value if steps else _content(value):
            yield from _leaves(value[name], (*steps, name))


def _sources(series: Series, row: Row) -> Iterator[Steps]:
    """Where mapped inputs come from. A path that gathers values gives only the fields that it looks into."""
    for name, text in series.mapping.path_mapping.items():
        if name not in series.mapping.literal_mapping:
            with suppress(InvalidInput):
                path = paths.parse(text, row.datapoint)
                yield from [path.steps] if isinstance(path, paths.Singular) else ((f, -1) for f in path.fields or ())


def _is_prose(value: object) -> bool:
    return isinstance(value, str) or holds_conversation(value)


def contrast(base: Series, before: Row, new: Series, after: Row) -> Contrast:
    old, now = inputs(base, before), inputs(new, after)
    mapped = [name for each in (base, new) for name in each.mapping.path_mapping | each.mapping.literal_mapping]
    sources = {*_sources(base, before), *_sources(new, after)}
    given = [*mapped, *(name for name in _EXPECTED if (name,) not in sources)]
    scored = {name: (old.get(name, ""), now.get(name, "")) for name in given if name in old or name in now}
    found = Contrast({}, {}, {}, {})
    first, second = dict(_leaves(before.datapoint)), dict(_leaves(after.datapoint))
    for steps in first | second:
        if steps[0] in scored or any(steps[: len(source)] == source for source in sources):
            continue
        name, pair = ".".join(map(str, steps)), (first.get(steps, ""), second.get(steps, ""))
        if pair[0] != pair[1]:
            holds_input = any(source[: len(steps)] == steps for source in sources)
            (found.beside if holds_input else found.changed)[name] = pair
        elif len(found.same) < _COLUMNS and _is_prose(pair[1]):
            found.same[name] = pair[1]
        else:
            found.shared[name] = pair[1]
    others = dict(sorted(found.changed.items(), key=lambda each: not _is_prose(each[1][1])))
    return found._replace(
        same=found.same | {name: pair[1] for name, pair in scored.items() if pair[0] == pair[1]},
        changed={name: pair for name, pair in scored.items() if pair[0] != pair[1]} | others,
    )
