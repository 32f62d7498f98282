"""What one value says to a slice's rule. A value that the rule cannot be applied to is never just false."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Final
from unicodedata import normalize

import msgspec

from marksheet.datasets.numerals import written_number
from marksheet.datasets.rows import ABSENT
from marksheet.datasets.text import as_number, as_text
from marksheet.model.benchmarks import Rule

# The answers. UNLIKE is a plain no from a value of another type, as when a word is asked whether it is 3.
NO: Final = 0
YES: Final = 1
UNLIKE: Final = 2
MISSING: Final = 3

Test = Callable[[Any], int]

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_BOOLEANS = {"true": True, "false": False}
_NEARLY_BOOLEANS = {"yes", "no", "y", "n", "1", "0", "1.0", "0.0"}
_NEARLY_NUMBER = re.compile(r"[-+\u2212(]?[$€£¥]? ?[.,]?\d[\d.,'\u2019\s]*[%$€£¥)]?")
_ISO_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_OTHER_DAY = re.compile(r"\d{1,2}([./-])\d{1,2}\1(?:\d{4}|\d\d)\b")
_DIGITS = re.compile("([0-9]{1,100})")


class Unclear(Exception):
    """Why a rule cannot be applied to a value, and the remedy. It continues "The row has VALUE, "."""


def test_of(rule: Rule, several: bool) -> Test:
    """With `several`, a row's value is the list of a path's matches, and one that meets the rule is enough."""
    if rule.operator in ORDERS:
        test = _order(rule.value, ORDERS[rule.operator])
    elif rule.operator == "mentions":
        test = _mentions(rule)
    else:
        test = _contains(rule) if rule.operator == "contains" else _equal(rule.value, rule.path)
    whole: Test = (lambda values: _any(test, values)) if several else test
    opposite = {YES: NO, NO: YES}
    return (lambda value: opposite.get(answer := whole(value), answer)) if rule.operator == "!=" else whole


def _any(test: Test, values: Iterable[Any]) -> int:
    found, doubt = MISSING, None
    for value in values:
        try:
            if (answer := test(value)) == YES:
                return YES
            found = min(found, answer)
        except Unclear as error:
            doubt = doubt or error
    if doubt:
        raise doubt
    return found


def _number(value: Any) -> int | float | None:
    if type(value) is str:
        return written_number(value) if (number := as_number(value)) is None else number
    return value if type(value) in (int, float) else None


def _boolean(value: Any) -> bool | None:
    return value if type(value) is bool else _BOOLEANS.get(value.strip().lower()) if type(value) is str else None


def folded(text: str) -> str:
    return normalize("NFC", text).casefold()


def _equal(wanted: Any, path: str) -> Test:
    text, number, boolean = normalize("NFC", as_text(wanted)), _number(wanted), _boolean(wanted)
    nested = None
    if text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            nested = as_text(msgspec.json.decode(text))

    def test(value: Any) -> int:
        kind = type(value)
        if kind is str and type(wanted) is str:
            return normalize("NFC", value) == text
        if value is None or value is ABSENT or (kind is str and not value.strip()):
            return YES if text == "null" else MISSING
        if text == "null":
            return NO
        if kind is list or kind is dict:
            if nested is not None:
                return as_text(value) == nested
            remedy = f"Use contains, or the path {path}[*]" if kind is list else "Name a field inside it"
            raise Unclear(f"which is not one value. {remedy}.")
        if kind is bool or type(wanted) is bool:
            if boolean is not None and (own := _boolean(value)) is not None:
                return own == boolean
            if as_text(wanted if kind is bool else value).strip().lower() in _NEARLY_BOOLEANS:
                raise Unclear("and only true and false are booleans. Write the rule's value as the rows do.")
            return UNLIKE
        if number is not None and (read := _number(value)) is not None:
            return read == number
        if kind is str and _NEARLY_NUMBER.fullmatch(value.strip()):
            raise Unclear("which is not plainly one number. Correct it, or quote the rule's value to compare texts.")
        if kind is not str and _NEARLY_NUMBER.fullmatch(text):
            raise Unclear("and the rule's value is not plainly one number. Write it like 1234.5.")
        return UNLIKE

    return test


def _moment(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text) if _ISO_DAY.match(text) else None
    return None


def _order(wanted: Any, holds: Callable[[Any, Any], bool]) -> Test:
    number, text = _number(wanted), as_text(wanted)
    moment = _moment(text)
    is_word = type(wanted) is str and (text.count(".") > 1 or not _NEARLY_NUMBER.fullmatch(text))

    def of_number(value: Any) -> bool:
        if (own := _number(value)) is None:
            raise Unclear("which is not plainly a number. Write it like 1234.5, or leave it empty.")
        return holds(own, number)

    def of_moment(value: Any) -> bool:
        assert moment
        if type(value) is not str or (own := _moment(value.strip())) is None:
            raise Unclear("which is not a date such as 2025-01-31. Write it so, or leave it empty.")
        if _ISO_DAY.fullmatch(text):
            return holds(own.date(), moment.date())
        if (own.tzinfo is None) != (moment.tzinfo is None):
            raise Unclear("and only one of the two times has a zone. Write the rule's value as the rows do.")
        return holds(own, moment)

    def of_text(value: Any) -> bool:
        if type(value) is not str or not is_word:
            raise Unclear("which has no order with the rule's value. Compare with a number such as 1234.5.")
        if _OTHER_DAY.match(value) or _OTHER_DAY.match(text):
            raise Unclear("and only dates such as 2025-01-31 have a known order. Write them so.")
        if (answer := holds(value, text)) != holds(_by_numbers(value), _by_numbers(text)):
            raise Unclear("whose order as text is not that of its digits. Use a field that holds a number.")
        return answer

    compare = of_number if number is not None else of_moment if moment else of_text

    def test(value: Any) -> int:
        if number is not None and type(value) in (int, float):
            return holds(value, number)
        return MISSING if value is None or value is ABSENT or value == "" else compare(value)

    return test


def _by_numbers(text: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(_DIGITS.split(text))]


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, dict):
        for inner in value.values() if type(value) is dict else value:
            yield from _leaves(inner)
    elif value is not None:
        yield value


def _contains(rule: Rule) -> Test:
    text, equal = folded(as_text(rule.value)), _equal(rule.value, rule.path)

    def as_item(item: Any) -> int:
        if type(item) is dict or type(item) is list:
            return test(item)
        if type(item) is not str:
            return equal(item)
        if (own := folded(item)) != text and text in own and len(own.split()) > 1:
            raise Unclear(
                f"where it is only part of an item. Write {rule.path}[*] with contains to search within the items, "
                "or with == for whole ones."
            )
        return YES if own == text else equal(item)

    def test(value: Any) -> int:
        if type(value) is str:
            return text in folded(value)
        if value is None or value is ABSENT:
            return MISSING
        if type(value) is list:
            return YES if _any(as_item, value) == YES else NO
        if type(value) is dict and text in map(folded, value):
            return YES
        return any(text in folded(as_text(leaf)) for leaf in _leaves(value))

    return test


def _mentions(rule: Rule) -> Test:
    word = folded(as_text(rule.value))
    # With the word first, the search skips to it.
    whole = re.compile(rf"{re.escape(word)}(?<!\w{re.escape(word)})(?!\w)").search

    def test(value: Any) -> int:
        if type(value) is str:
            return whole(value.lower() if value.isascii() else folded(value)) is not None
        if value is None or value is ABSENT:
            return MISSING
        return any(whole(folded(as_text(leaf))) for leaf in _leaves(value))

    return test


def length_of(value: Any) -> int | None:
    """The characters of a text, or the items of a list or an object. A number is measured as it is written."""
    if type(value) in (str, list, dict):
        return len(value)
    return None if value is None or value is ABSENT else len(as_text(value))
