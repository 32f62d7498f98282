"""The conditions that some rows suggest: values, ranges, lengths and words, at any depth.

The masks only guide the search. A group's rows are always those that its rule selects.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from marksheet.datasets.rows import ABSENT, Rows
from marksheet.evaluators import paths
from marksheet.evaluators.conditions import folded, length_of
from marksheet.evaluators.json_text import all_opened
from marksheet.evaluators.suggested_paths import spelled_step
from marksheet.model.benchmarks import Rule
from marksheet.stats.gathering import Trait
from marksheet.stats.scores import Floats, Mask

MOST_PATHS = 300
_DEPTH = 8
_MOST_VALUES = 200
_MOST_WORDS = 1000
_LONGEST_VALUE = 100
_LONGEST_TEXT = 5000
_FEWEST_ROWS = 3
_QUANTILES = np.array([0.005, 0.02, *np.arange(1, 20) / 20, 0.98, 0.995])
_WORD = re.compile(r"\b[^\W\d_]\w+")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# These tell only that a text is long.
_FILLERS = frozenset(
    re.findall(
        r"\w+",
        "an and are as at be been but by can did do does for from had has have he her his in into is it its me my of "
        "on or our she so that the their them then there these they this to was we were will with would you your",
    )
)

# None stands for every item of a list.
Steps = tuple[str | int | None, ...]


class Column(NamedTuple):
    """The values at one path, without nulls, and the row that each is from. Under a list, a row may have several."""

    steps: Steps
    path: str
    values: list[Any]
    owners: list[int]


def steps_to(path: paths.Path) -> list[Steps]:
    """The narrowest parts of a row that hold all that a path reads."""
    if isinstance(path, paths.Singular):
        return [path.steps]
    if path.fields is None or len(path.fields) != 1:
        return [(name,) for name in path.fields] if path.fields else [()]
    steps: list[str | None] = []
    for segment in path.query.segments:
        if len(segment.selectors) != 1 or "Descent" in type(segment).__name__:
            break
        steps.append(getattr(segment.selectors[0], "name", None))
    return [tuple(steps)]


def _meet(steps: Steps, other: Steps) -> bool:
    """Whether one of two paths may lead into the other."""
    return all(one == two or None in (one, two) for one, two in zip(steps, other))


def _spelled(steps: Steps, fields: Collection[str]) -> str:
    first = str(steps[0])
    is_plain = re.fullmatch(r"\w[\w-]*", first)
    rest = "".join("[*]" if step is None else spelled_step(step) for step in steps[1:])
    if is_plain and not (rest and first + rest in fields):
        return first + rest
    return f"$[{json.dumps(first, ensure_ascii=False)}]{rest}"


def columns(rows: Rows, names: Sequence[str], fields: Collection[str], hidden: Sequence[Steps]) -> Iterator[Column]:
    """The paths into the fields `names`, outermost first, apart from those that read any part of what is `hidden`."""
    waiting: deque[tuple[Steps, Sequence[Any], Sequence[int]]]
    waiting = deque(((name,), rows.values(name), range(len(rows))) for name in names)
    while waiting:
        steps, cells, owners = waiting.popleft()
        met = [each for each in hidden if _meet(steps, each)]
        if any(len(each) <= len(steps) for each in met):
            continue
        present = [index for index, cell in enumerate(cells) if cell is not None and cell is not ABSENT]
        values, owners = all_opened([cells[index] for index in present]), [owners[index] for index in present]
        if len(values) < _FEWEST_ROWS:
            continue
        if not met:
            yield Column(steps, _spelled(steps, fields), values, owners)
        if len(steps) == _DEPTH or {dict, list}.isdisjoint(map(type, values)):
            continue
        inner: dict[str | int | None, tuple[list[Any], list[int]]] = defaultdict(lambda: ([], []))
        # Where the output is a conversation's last turn, its first is still an input.
        has_opening = bool(met) and all(each[len(steps)] == -1 for each in met)
        for value, owner in zip(values, owners):
            items: Any = value.items() if type(value) is dict else ()
            if type(value) is list:
                items = [(0, value[0])] if has_opening and len(value) > 1 else ((None, each) for each in value)
            for step, item in items:
                inner[step][0].append(item)
                inner[step][1].append(owner)
        waiting.extend(((*steps, step), *found) for step, found in inner.items())


def _mask(owners: Any, size: int) -> Mask:
    mask = np.zeros(size, np.bool_)
    mask[owners] = True
    return mask


def _trait(rule: Rule, mask: Mask) -> tuple[Rule, Trait]:
    return rule, Trait(mask, frozenset([rule]))


def _common(holders: dict[Any, list[int]], most: int, failed: Mask) -> Iterator[tuple[Any, Mask]]:
    """Those of some values that the most failures have."""
    counts = {key: int(failed[own].sum()) for key, own in holders.items() if len(own) >= _FEWEST_ROWS}
    return ((key, _mask(holders[key], len(failed))) for key in sorted(counts, key=lambda key: -counts[key])[:most])


def _cuts(numbers: Floats) -> list[int | float]:
    """Round numbers near the quantiles."""
    if len(distinct := np.unique(numbers)) <= len(_QUANTILES):
        cuts = distinct[1:].tolist()
    else:
        low, high = np.quantile(numbers, [0.25, 0.75])
        digits = 1 - int(np.floor(np.log10(high - low))) if 0 < high - low < np.inf else 6
        cuts = sorted({round(each, digits) for each in np.quantile(numbers, _QUANTILES, method="lower").tolist()})
    return [int(each) if each.is_integer() and abs(each) < 2**53 else each for each in cuts]


def _ranges(path: str, values: Any, cuts: Sequence[Any], owners: Any, size: int) -> Iterator[tuple[Rule, Trait]]:
    for cut in cuts:
        yield Rule(path, ">=", cut), Trait(_mask(owners[values >= cut], size), frozenset([path]))
        yield Rule(path, "<", cut), Trait(_mask(owners[values < cut], size), frozenset([path]))


def traits_of(column: Column, failed: Mask) -> Iterator[tuple[Rule, Trait]]:
    """Of conditions that select the same rows, the plainest comes first."""
    (steps, path, values, owners), size = column, len(failed)
    types, places, is_single = set(map(type, values)), np.array(owners), None not in steps
    holders: dict[Any, list[int]] = defaultdict(list)
    for value, owner in zip(values, owners):
        if type(value) in (bool, int, float) or (type(value) is str and len(value) <= _LONGEST_VALUE):
            holders[value].append(owner)
    for value, mask in _common(holders, _MOST_VALUES, failed):
        yield _trait(Rule(path, "==", value), mask)
        if is_single and 2 < len(holders) <= 12 and types == {str}:
            yield _trait(Rule(path, "!=", value), _mask(places, size) & ~mask)
    if is_single and len(values) < size:
        yield _trait(Rule(path, "==", "null"), ~_mask(places, size))
        yield _trait(Rule(path, "!=", "null"), _mask(places, size))
    if types <= {int, float}:
        if len(holders) > 2 and max(map(abs, holders)) < 1e300:
            numbers = np.array(values, np.float64)
            yield from _ranges(path, numbers, _cuts(numbers), places, size)
    elif types == {str} and all(map(_DAY.match, values)):
        days = np.array([value[:10] for value in values])
        cuts = np.unique(np.sort(days)[(_QUANTILES * len(days)).astype(np.int64)]).tolist()
        yield from _ranges(path, days, cuts, places, size)
    elif str in types and len(holders) <= 12 and sum(map(len, holders.values())) == len(values):
        # A few short texts are categories, whose lengths and words say nothing more.
        return
    else:
        if is_single and types <= {str, list}:
            numbers = np.array(list(map(length_of, values)), np.float64)
            yield from _ranges(f"length({path})", numbers, _cuts(numbers), places, size)
        words: dict[str, list[int]] = defaultdict(list)
        for value, owner in zip(values, owners):
            for word in set(_WORD.findall(folded(value[:_LONGEST_TEXT]))) if type(value) is str else ():
                words[word].append(owner)
        telling = {word: words[word] for word in sorted(words.keys() - _FILLERS)}
        for word, mask in _common(telling, _MOST_WORDS, failed):
            yield _trait(Rule(path, "mentions", word), mask)
