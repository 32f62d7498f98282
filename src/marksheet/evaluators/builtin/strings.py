"""Checks on text as it is written. Ignoring case means `str.lower`."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

from marksheet.datasets.text import as_text
from marksheet.evaluators.builtin.definition import Prepared, builtin
from marksheet.evaluators.builtin.parameters import (
    DISTANCE,
    Actual,
    CaseSensitive,
    Expected,
    Extract,
    Text,
    answer_in,
    compiled,
)
from marksheet.evaluators.builtin.screens import (
    EMPTY_PATTERNS,
    SPLIT_REFERENCES,
    UNMATCHABLE_REFERENCES,
    UNMATCHABLE_WHOLES,
)
from marksheet.model.output_configs import OutputConfig

# Lower-cased, then as given, so that `case_sensitive` is the index.
Words = tuple[list[str], list[str]]

# Up to this many edits, the search band fits one machine word. Trying it first is cheap, and settles near matches.
_NEAR = 31


def _words(value: str | list[str]) -> Words:
    parts = map(str.strip, value.split(",")) if isinstance(value, str) else value
    words = list(filter(None, parts))
    return [word.lower() for word in words], words


def _spellings(references: list[str], actual: str) -> list[str]:
    """An answer that is itself a list is compared with the whole list, however that is spaced."""
    if actual.startswith("["):
        with suppress(ValueError, RecursionError):
            return [*references, actual if json.loads(actual) == references else as_text(references)]
    return references


def _edit_distance() -> Callable[..., int]:
    from rapidfuzz.distance import Levenshtein

    return Levenshtein.distance


@builtin(screen=SPLIT_REFERENCES)
def contains(
    text: Text,
    words: Annotated[Words, Prepared("texts", _words), "Words or phrases, separated by commas or as a list."],
    case_sensitive: CaseSensitive = False,
    require_all: Annotated[bool, "Whether every word must appear, not just one."] = False,
) -> bool:
    """Whether the text contains any of the words, or all of them. A word may be part of a longer one. To look
    for a reference, use `includes`."""
    if not case_sensitive:
        text = text.lower()
    wanted = words[case_sensitive]
    # A plain loop: any() over a generator would cost more than the search itself.
    for word in wanted:
        if (word in text) is not require_all:
            return not require_all
    return require_all and bool(wanted)


@builtin(screen=UNMATCHABLE_WHOLES)
def exact_match(expected: Expected, actual: Actual, case_sensitive: CaseSensitive = True) -> bool:
    """Whether the text is the same as a reference, white space included."""
    if isinstance(expected, str):
        return expected == actual if case_sensitive else expected.lower() == actual.lower()
    references = _spellings(expected, actual)
    return actual in references if case_sensitive else actual.lower() in map(str.lower, references)


@builtin(screen=EMPTY_PATTERNS)
def regex(
    text: Text,
    pattern: Annotated[re.Pattern[str], Prepared("text", compiled), "A regular expression, as Python's `re` reads it."],
    full_match: Annotated[bool, "Whether the whole text must match, not just a part."] = False,
) -> bool:
    """Whether the text matches a regular expression."""
    return (pattern.fullmatch(text) if full_match else pattern.search(text)) is not None


@builtin(DISTANCE, load={"distance": _edit_distance}, screen=UNMATCHABLE_REFERENCES)
def levenshtein_distance(
    expected: Expected, actual: Actual, case_sensitive: CaseSensitive = True, *, distance: Callable[..., int]
) -> int:
    """The fewest insertions, deletions and substitutions of code points that turn the text into the closest
    reference."""
    if not isinstance(expected, str):
        fold = str if case_sensitive else str.lower
        return min(distance(fold(reference), fold(actual)) for reference in _spellings(expected, actual))
    if not case_sensitive:
        expected, actual = expected.lower(), actual.lower()
    if expected == actual:
        return 0
    edits = distance(expected, actual, score_cutoff=_NEAR)
    return edits if edits <= _NEAR else distance(expected, actual)


@builtin(OutputConfig("continuous", "NONE", lower=0.0))
def length(
    text: Text,
    measure: Annotated[Literal["characters", "words", "lines"], "What to count."] = "characters",
    extract: Extract = None,
) -> int:
    """The length of the answer. Characters are code points, and words are what white space separates."""
    if extract or "<" in text:
        text = answer_in(text, extract) or ""
    if measure == "characters":
        return len(text)
    return len(text.split() if measure == "words" else text.splitlines())
