"""The ways in which Chinese, Japanese and Korean write one number in several parts."""

import re

from marksheet.evaluators.builtin.units import SCALES

_MYRIAD, _SMALL = "[万萬만亿億억]", "[千천百](?![克米瓦卡])"
_DIGITS = r"(?:\d,\d{3}|\d{1,4})(?!\d)"
_GROUP = rf"(?=\d)(?:\d{_SMALL}){{0,2}}(?:{_DIGITS})?"
_COMPOUND = re.compile(rf"(?<![\d.,])(?:{_GROUP}{_MYRIAD} ?){{1,2}}{_GROUP}{_MYRIAD}?")
_PART = re.compile(rf"(\d*)({_SMALL}|{_MYRIAD}|\Z)")
# Spoken Chinese drops the last scale, so 3万5 may be 35,000.
_CLIPPED = re.compile(r"\D\d\Z")
_FRACTION = re.compile(r"(?<![\d.,])(\d+)(?:分之|分の|분의 ?)(\d+)")
_PERCENTAGE = re.compile(r"百分之(\d+(?:\.\d+)?)")


def _summed(found: re.Match[str]) -> str:
    if _CLIPPED.search(found[0]):
        return found[0]
    total, group, last = 0, 0, 10**12
    for digits, mark in _PART.findall(re.sub("[, ]", "", found[0])):
        if (scale := SCALES.get(mark, 1)) < 10**4:
            group += int(digits or 0) * scale
        elif scale >= last:
            return found[0]
        else:
            total, group, last = total + (group + int(digits or 0)) * scale, 0, scale
    return str(total + group)


def in_digits(text: str) -> str:
    """With `3万5000` as `35000`, `3分の1` as `1/3` and `百分之8` as `8%`."""
    if text.isascii():
        return text
    return _PERCENTAGE.sub(r"\1%", _FRACTION.sub(r"\2/\1", _COMPOUND.sub(_summed, text)))
