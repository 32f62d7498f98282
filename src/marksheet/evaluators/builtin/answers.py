"""Comparisons of a short answer with its reference, which overlook how it is written."""

import re
import string
from collections import Counter
from decimal import MAX_EMAX, Context, Decimal
from typing import Annotated

from marksheet.evaluators.builtin.definition import Prepared, builtin
from marksheet.evaluators.builtin.parameters import SHARE, Actual, Expected, References
from marksheet.model.errors import RowError, shown

_NUMBER = re.compile(
    r"""
    ((?<![\w)\]%-])[-−][$€£¥]?)?              # A dash after a value is a subtraction or a range, not a sign.
    ((?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)
    ([eE][-+]?\d{1,3}(?!\w))?
    """,
    re.VERBOSE,
)
_UP_TO_LAST_DIGIT = re.compile(r".*\d", re.DOTALL)
_EXACT = Context(prec=100, Emax=MAX_EMAX)
_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def _last_number(text: str) -> Decimal | None:
    if (last_digit := _UP_TO_LAST_DIGIT.match(text)) is None:
        return None
    # No number spans a space, so only the word of the last digit is searched.
    sign, digits, exponent = _NUMBER.findall(text, text.rfind(" ", 0, last_digit.end()) + 1, last_digit.end() + 1)[-1]
    return Decimal(("-" if sign else "") + digits.replace(",", "") + exponent)


def _tolerance(value: float) -> Decimal:
    if value < 0:
        raise ValueError(f"must be 0 or more, but is {value}")
    return Decimal(str(value))


@builtin()
def numeric_match(
    expected: Expected,
    actual: Actual,
    tolerance: Annotated[Decimal, Prepared("number", _tolerance), "The largest difference that passes."] = 0,  # type: ignore[assignment]
) -> bool:
    """Whether the last number in each text is the same. Commas may separate thousands, and `1.50` equals `1.5`. An
    answer without a number fails, and a reference without one is an error."""
    wanted, given = _last_number(expected), _last_number(actual)
    if wanted is None:
        raise RowError(f"Input 'expected' has no number in it: {shown(expected)}.")
    return given is not None and _EXACT.subtract(given, wanted).copy_abs() <= tolerance


def _tokens(text: str) -> list[str]:
    """The normalisation of SQuAD (Rajpurkar et al. 2016, arXiv 1606.05250)."""
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()


@builtin()
def normalized_match(expected: References, actual: Actual) -> bool:
    """Whether the text equals any reference, ignoring case, ASCII punctuation, the words a, an and the, and extra
    white space. This is SQuAD's exact match."""
    return _tokens(actual) in map(_tokens, expected)


def _f1(wanted: Counter[str], given: Counter[str]) -> float:
    size = wanted.total() + given.total()
    return 2 * (wanted & given).total() / size if size else 1.0


@builtin(SHARE)
def token_f1(expected: References, actual: Actual) -> float:
    """The F1 of the words shared with the closest reference, normalised as for `normalized_match`. Two texts without
    words score 1. This is SQuAD's F1."""
    given = Counter(_tokens(actual))
    return max(_f1(Counter(_tokens(reference)), given) for reference in expected)
