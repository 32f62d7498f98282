"""Numbers written with a decimal comma or digit groups, such as `3,5` and `1,200.25`."""

import math
import re

from marksheet.datasets.text import as_number
from marksheet.model.datasets import Mark
from marksheet.model.remedies import remedy

_SPACES = " \u00a0\u202f\u2009'\u2019"


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?P<group>[{group}{_SPACES}])\d{{3}}(?:(?P=group)\d{{3}}){{0,20}}"
    lakhs = r"|[1-9]\d?(?:,\d\d){1,20},\d{3}" * (group == ",")
    return re.compile(rf"[-+]?(?:0|[1-9]\d{{0,99}}|{thousands}{lakhs})(?:[{mark}]\d+(?:[eE][-+]?\d\d?)?)?", re.ASCII)


PATTERNS: dict[Mark, re.Pattern[str]] = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
# These turn a number in either notation into Python's.
PLAIN: dict[Mark, dict[int, int | None]] = {
    "point": str.maketrans("", "", f",{_SPACES}"),
    "comma": str.maketrans(",", ".", f".{_SPACES}"),
}

POINT_OR_GROUP = re.compile(r"\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*")
UNSETTLED = (
    "which may have a decimal point or a digit group. "
    f"Import the file with {remedy('decimal', 'point')} or {remedy('decimal', 'comma')}, "
    "and with only numbers in that column"
)


class CommaCell(str):
    """A cell as typed, from a column whose decimal mark is the comma."""

    __slots__ = ()


def number_with(text: str, mark: Mark) -> int | float | None:
    """The number that a text is, given its decimal mark."""
    if PATTERNS[mark].fullmatch(text := text.strip()):
        return as_number(text.translate(PLAIN[mark]))
    if mark == "point":
        return as_number(text)
    return None if "." in text else as_number(text.replace(",", "."))


def written_number(text: str) -> int | float | None:
    """The number that a text is by itself: `1.50`, `3,5` or `1,200.25`. None for `1,200`, which may be either."""
    if (number := as_number(text)) is None:
        readings = {number_with(text, mark) for mark in PATTERNS} - {None}
        number = readings.pop() if len(readings) == 1 else None
    return None if number in (math.inf, -math.inf) else number
