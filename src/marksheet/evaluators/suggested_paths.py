"""The paths that some datapoints offer to a mapping."""

import json
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

from marksheet.datasets.rows import Rows
from marksheet.datasets.text import as_text
from marksheet.evaluators.json_text import opened
from marksheet.evaluators.paths import Path, Plural, Singular

_NESTED_PATHS = 300
_DEPTH = 5
_EXAMPLE_LENGTH = 120

Steps = tuple[str | int, ...]


def spelled_step(step: str | int) -> str:
    if isinstance(step, str) and step.isascii() and step.replace("_", "a").isalnum():
        return f".{step}"
    return f"[{json.dumps(step, ensure_ascii=False)}]"


def _spelled(steps: Steps, fields: Collection[str]) -> str:
    if len(steps) == 1:
        return str(steps[0])
    rooted = "$" + "".join(map(spelled_step, steps))
    # A field that is called `a.b` takes the short form for itself.
    return rooted if (short := rooted.removeprefix("$.")) in fields else short


def offered(fields: Collection[str], objects: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Each path with an example, grouped by field. A list offers its first and last items."""
    examples: dict[Steps, str] = {(name,): "" for name in fields}
    waiting: deque[tuple[Steps, Any]] = deque(((name,), value) for each in objects for name, value in each.items())
    while waiting:
        steps, value = waiting.popleft()
        if steps not in examples and len(examples) >= len(fields) + _NESTED_PATHS:
            continue
        if not examples.get(steps):
            examples[steps] = "" if value is None else as_text(value)[:_EXAMPLE_LENGTH]
        value = opened(value)
        if len(steps) < _DEPTH and isinstance(value, dict):
            waiting.extend(((*steps, name), inner) for name, inner in value.items())
        elif len(steps) < _DEPTH and isinstance(value, list):
            waiting.extend(((*steps, index), value[index]) for index in (0, -1)[: len(value)])
    order: dict[str | int, int] = {name: number for number, name in enumerate(fields)}
    return {_spelled(steps, fields): examples[steps] for steps in sorted(examples, key=lambda steps: order[steps[0]])}


def offered_within(fields: Collection[str], rows: Rows) -> list[str]:
    """The paths into some fields that the first rows have, as the remedy for a mistyped one."""
    cells = zip(*(rows.values(name, None)[:100] for name in fields))
    return list(offered(fields, [dict(zip(fields, row)) for row in cells]))


class UnmatchedKey:
    """Where a path with a wildcard runs out, in all the rows seen. `others` are the keys that stand there in place of
    `name`. It is empty if the path runs out at an empty list or a filter, as a right path may."""

    def __init__(self, path: Plural) -> None:
        self._path, self._depth = path, 0
        self.name = ""
        self.others: dict[str, None] = {}

    def found_in(self, rows: Rows) -> bool:
        from jsonpath_rfc9535 import JSONPathQuery
        from jsonpath_rfc9535.selectors import NameSelector

        if any(self._path.values(rows)):
            return True
        query = self._path.query
        for depth in range(len(query.segments) - 1, max(self._depth, 1) - 1, -1):
            start = self._path._replace(query=JSONPathQuery(env=query.env, segments=query.segments[:depth]))
            if reached := [opened(value) for matches in start.values(rows) for value in matches]:
                if depth > self._depth:
                    self._depth, self.others = depth, {}
                if isinstance(selector := query.segments[depth].selectors[0], NameSelector):
                    self.name = selector.name
                    self.others.update((key, None) for value in reached if type(value) is dict for key in value)
                break
        return False


def _joined(steps: Steps, value: Any) -> Steps | None:
    """The steps that lead somewhere in a value, if a run of them may be one key with dots in it."""
    if not steps:
        return ()
    value, first = opened(value), steps[0]
    if type(value) is list and type(first) is int and -len(value) <= first < len(value):
        return None if (rest := _joined(steps[1:], value[first])) is None else (first, *rest)
    for count in range(1, len(steps) + 1) if type(value) is dict else ():
        key = ".".join(map(str, steps[:count]))
        if key in value and (rest := _joined(steps[count:], value[key])) is not None:
            return key, *rest
    return None


def with_dotted_keys(path: Path, fields: Collection[str], rows: Rows) -> str | None:
    """The path that was meant by `attributes.output.value`, where `output.value` is one key."""
    if not (steps := path.steps if isinstance(path, Singular) else ()):
        return None
    found = (_joined(steps, {steps[0]: cell}) for cell in rows.values(str(steps[0]), None))
    meant = next(filter(None, found), None)
    return _spelled(meant, fields) if meant else None


def from_dotted_field(path: Path, fields: Collection[str]) -> str | None:
    """The path that was meant by `output.value.answer`, where `output.value` is a field."""
    steps = path.steps if isinstance(path, Singular) else ()
    names = ((".".join(map(str, steps[:count])), steps[count:]) for count in range(len(steps), 1, -1))
    return next((_spelled((name, *rest), fields) for name, rest in names if name in fields), None)
