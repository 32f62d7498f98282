"""Finds inputs that a built-in would score without complaint, although they cannot be what was meant."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any
from warnings import catch_warnings

from marksheet.evaluators.builtin.definition import Batch, Objection, Screen
from marksheet.evaluators.wrappers import unfenced, without_reasoning
from marksheet.model.errors import shown
from marksheet.model.remedies import remedy

_FIRST = itemgetter(slice(1))
_OPENING = re.compile(r"""\{\s*["']|\[\s*["'{\[]""")
# How pandas writes the lists of a Hugging Face dataset into a CSV.
_NUMPY_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=[^)]*)?\)", re.DOTALL)
_FLAT_LIST = re.compile(r"\{\}|\[(?:[-+.,\deE\s]|true|false|null)*+(?:\]|[\"'].*)", re.DOTALL)
_REFERENCE_NAME = re.compile(r"reference|refs?(?![a-z])|answer|expected|gold|truth|target|solution|label|ideal", re.I)
_LIST_NAME = re.compile(r"(?:word|term|phrase)s\W*$", re.I)
_GROUPED_DIGITS = re.compile(r"(?<![\d,])\d{1,3}(?:,\d{3})+(?!,?\d)")


def _python_value(text: str) -> Any:
    return ast.literal_eval(_NUMPY_ARRAY.sub(r"\1", text))


def _structure(reference: Any) -> Any:
    """The object or list that a reference spells in JSON or Python, or None."""
    if type(reference) is list:
        items = list(map(_structure, reference))
        return items if items and None not in items else None
    if type(reference) is str and _OPENING.match(reference := reference.lstrip()):
        for parse in (json.loads, _python_value):
            with (
                suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
                catch_warnings(action="ignore"),
            ):
                return value if isinstance(value := parse(reference), dict | list) else None
    return None


def _leaves(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and depth < 5:
        for key, inner in value.items():
            yield from _leaves(inner, path + (f".{key}" if str(key).isidentifier() else f"[{key!r}]"), depth + 1)
    elif isinstance(value, list) and value and isinstance(value[0], dict | list) and depth < 5:
        yield from _leaves(value[0], f"{path}[*]", depth + 1)
    else:
        yield path, value[0] if isinstance(value, list) and value else value


def _remedy(batch: Batch, index: int, structure: Any) -> str:
    if (path := batch.path("expected")) is None:
        return 'Give plain text, or a JSON list of alternatives such as ["a", "b"].'
    leaves = sorted(_leaves(structure, path), key=lambda leaf: not isinstance(leaf[1], str))
    mapped = " or ".join(remedy("map", "expected", each) for each, _ in leaves[:3] if each != path)
    if type(batch.cells("expected")[index]) is str:
        typed = f"It is text. Store it as JSON, which {remedy('types', path, 'json')} does for a CSV or a sheet"
        return f"{typed}, and map {mapped}." if mapped else f"{typed}."
    return (
        f"Map the answer inside it, as in {mapped}." if mapped else "Give the answer as text, or alternatives as texts."
    )


def _is_plain(answer: str) -> bool:
    return not _OPENING.search(answer) and not _FLAT_LIST.fullmatch(unfenced(answer).strip())


def _holds(structure: Any, answer: str) -> bool:
    from marksheet.evaluators.builtin.words import same_words

    if isinstance(structure, dict | list):
        return any(_holds(each, answer) for each in (structure.values() if isinstance(structure, dict) else structure))
    return same_words(str(structure), answer)


def _unmatchable_references(batch: Batch, whole: bool = False) -> Objection | None:
    """References that are objects or spelled-out lists, against plain answers.

    One answer of such a shape shows that they may be meant, so the run is not refused. Where texts are compared
    `whole`, a plain answer beside it then simply fails, unless it is a part of its reference.
    """
    references = batch.column("expected")
    with suppress(TypeError):
        if set(map(_FIRST, references)).isdisjoint("[{ \n") or not any(mark in "".join(references) for mark in "[{"):
            return None
    shaped = {index: found for index, each in enumerate(references) if (found := _structure(each)) is not None}
    if any(type(each) is str and each[:1] == "[" and index not in shaped for index, each in enumerate(references)):
        # A stored list of numbers. As text, `[1, 2]` may be an interval.
        cells = enumerate(batch.cells("expected"))
        shaped |= {index: cell for index, cell in cells if type(cell) is list and type(references[index]) is str}
    outputs = batch.column("actual")
    answers = {index: without_reasoning(outputs[index]) for index in shaped if outputs[index] is not None}
    if not (plain := [index for index, answer in answers.items() if _is_plain(answer)]):
        return None
    refuses = len(plain) == len(answers)
    return Objection(
        [index for index in plain if refuses or not whole or _holds(shaped[index], answers[index])],
        f"Input 'expected' has references such as {shown(references[plain[0]])}, which no plain answer can match. "
        + _remedy(batch, plain[0], shaped[plain[0]]),
        refuses,
    )


def _split_references(batch: Batch) -> Objection | None:
    """A field of answers that `contains` would cut at its commas."""
    if (path := batch.path("words")) is None or _LIST_NAME.search(path):
        return None
    holds_answers, cells = _REFERENCE_NAME.search(path), batch.column("words")
    indexes = [
        index
        for index, cell in enumerate(cells)
        if type(cell) is str and "," in cell and (holds_answers or _GROUPED_DIGITS.search(cell))
    ]
    if not indexes:
        return None
    return Objection(
        indexes,
        f"Input 'words' reads {path}, which holds {shown(cells[indexes[0]])}. `contains` would cut that at each comma "
        f"and pass on any part. To look for it whole, use: includes {remedy('map', 'expected', path)}. "
        "To look for the parts, store them as a list.",
    )


def _empty_patterns(batch: Batch) -> Objection | None:
    """A blank cell is its own row's error, and a pattern that is blank throughout is refused."""
    patterns = batch.column("pattern")
    if "" not in patterns:
        return None
    indexes = [index for index, pattern in enumerate(patterns) if pattern == ""]
    message = "Input 'pattern' is empty, and would match any text. Give a regular expression."
    return Objection(indexes, message, refuses=batch.path("pattern") is None)


def _several_classes(batch: Batch) -> Objection | None:
    """References that are lists or objects, or that spell them, name no one class."""
    references = batch.column("expected")
    with suppress(TypeError):
        if not any(map(_structure, set(references))):
            return None
    found = (each if type(each) in (list, dict) else _structure(each) for each in references)
    if not (shaped := {index: each for index, each in enumerate(found) if each is not None}):
        return None
    (index, structure), path = next(iter(shaped.items())), batch.path("expected")
    advice = "Give one class for each row, as a text, a number or a boolean."
    if path and type(structure) is dict:
        advice = _remedy(batch, index, structure)
    elif path and all(type(references[at]) is list and len(references[at]) == 1 for at in shaped):
        advice = f"Map the class inside it, as in {remedy('map', 'expected', f'{path}[0]')}."
    return Objection(
        list(shaped), f"Input 'expected' holds {shown(references[index])}, which is not one class. {advice}"
    )


SEVERAL_CLASSES = Screen("expected", _several_classes)
UNMATCHABLE_REFERENCES = Screen("expected", _unmatchable_references)
UNMATCHABLE_WHOLES = Screen("expected", partial(_unmatchable_references, whole=True))
SPLIT_REFERENCES = Screen("words", _split_references)
EMPTY_PATTERNS = Screen("pattern", _empty_patterns)
