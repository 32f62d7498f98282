"""The paths that some datapoints offer to a mapping."""

import json
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

from marksheet.datasets.rows import Rows
from marksheet.datasets.text import as_text

_NESTED_PATHS = 300
_DEPTH = 5
_EXAMPLE_LENGTH = 120

Steps = tuple[str | int, ...]


def _step(step: str | int) -> str:
    if isinstance(step, str) and step.isascii() and step.replace("_", "a").isalnum():
        return f".{step}"
    return f"[{json.dumps(step, ensure_ascii=False)}]"


def _spelled(steps: Steps, fields: Collection[str]) -> str:
    if len(steps) == 1:
        return str(steps[0])
    rooted = "$" + "".join(map(_step, steps))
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
