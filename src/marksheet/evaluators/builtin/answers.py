"""Comparisons of a short answer with its reference, which overlook how it is written."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib import import_module
from numbers import Rational
from types import ModuleType
from typing import Annotated, Any, Literal

from marksheet.datasets.numerals import CommaCell
from marksheet.evaluators.builtin.definition import Prepared, Trait, builtin
from marksheet.evaluators.builtin.parameters import SHARE, Actual, Extract, References, answer_in, verdict
from marksheet.evaluators.builtin.screens import UNMATCHABLE_REFERENCES, UNMATCHABLE_WHOLES
from marksheet.model.errors import RowError, shown
from marksheet.model.remedies import remedy

Rules = Annotated[
    Literal["meaning", "squad"], Trait.ONLY_MAPPED, "`squad` gives SQuAD's published metric, which drops all signs."
]
Decimal = Annotated[
    Literal["auto", "point", "comma"],
    Trait.ONLY_MAPPED,
    "The decimal mark. With `auto`, a row whose verdict depends on it is an error.",
]
_NO_ANSWER = "The output has no answer: it is all reasoning, or `extract` found nothing."


def _reader(name: str) -> dict[str, Callable[[], ModuleType]]:
    """A reader compiles many patterns, which only a run that uses it should wait for."""
    return {"reader": partial(import_module, f"{__package__}.{name}")}


def _tolerance(value: float) -> int | Rational:
    from fractions import Fraction

    if value < 0:
        raise ValueError(f"must be 0 or more, but is {value}")
    return value if isinstance(value, int) else Fraction(str(value))


@builtin(load=_reader("numbers"), screen=UNMATCHABLE_REFERENCES, reads_numbers=True)
def numeric_match(
    expected: References,
    actual: Actual,
    tolerance: Annotated[int | Rational, Prepared("number", _tolerance), "The largest difference that passes."] = 0,
    extract: Extract = None,
    decimal: Decimal = "auto",
    *,
    reader: ModuleType,
) -> dict[str, Any]:
    """Whether the final number of the answer equals that of a reference. That is the number in the last `\\boxed{}`,
    or else the last one of the marked answer or the text, read whole. The rationale gives both numbers."""
    comma = decimal == "comma"
    try:
        wanted = list(map(reader.comma_reference if comma else reader.final_number, expected))
        if decimal == "point" and (lists := [number.written for number in wanted if number.members]):
            raise reader.Unreadable(f"is the list {lists[0]}, which is not one number")
    except reader.Unreadable as error:
        raise RowError(f"Input 'expected' {error}. For other references, use normalized_match or a judge.") from None
    if (answer := answer_in(actual, extract)) is None:
        return verdict(False, _NO_ANSWER)
    answer = reader.marked_answer(answer)
    listed = wanted[0].written if len(wanted) == 1 else " or ".join(number.written for number in wanted)
    try:
        given = reader.final_number(answer, comma)
        if given.members and decimal == "point":
            raise reader.Unreadable(f"is the list {given.written}, which is not one number")
        reason = f"Expected {listed}, and found {given.written}."
    except reader.Unreadable as error:
        given, reason = None, f"Expected {listed}. The answer {error}."
    open_question = None
    for number in wanted:
        passed = given is not None and reader.same(number, given, tolerance)
        if decimal == "auto" and type(expected[0]) is CommaCell:
            # An answer's own column settles `1,250`. Elsewhere, it may follow the reference's notation or the usual.
            passed = passed or (given is not None and reader.same(number, reader.final_number(answer, True), tolerance))
        elif decimal == "auto" and (doubt := reader.doubt(number, given, answer)):
            open_question = doubt
            continue
        if passed:
            return verdict(True, reason)
    if open_question:
        either = " or ".join(remedy("input", "decimal", mark) for mark in ("comma", "point"))
        raise RowError(f"{reason} But {open_question}. Give {either}.")
    return verdict(False, reason)


@builtin(load=_reader("mathematics"), requires={"math_verify": "marksheet[math]"}, screen=UNMATCHABLE_REFERENCES)
def math_match(expected: References, actual: Actual, extract: Extract = None, *, reader: ModuleType) -> dict[str, Any]:
    """Whether the final answer is mathematically equal to a reference, by `math-verify`: `0.5` is `\\frac{1}{2}`, and
    `(x+1)^2` is `x^2+2x+1`. The answer is in the last `\\boxed{}`, or else is the final formula. Plain numbers are
    read as for `numeric_match`. Decimals are compared to six places, and `10%` equals both `0.1` and `10`. A row that
    SymPy cannot settle in 5 seconds is an error."""
    wanted = [reader.read(reference, True) for reference in expected]
    if not all(wanted):
        unread = shown(expected[wanted.index([])])
        raise RowError(f"Input 'expected' is {unread}, which is not one formula. Give it alone, or in \\boxed{{}}.")
    if (answer := answer_in(actual, extract)) is None:
        return verdict(False, _NO_ANSWER)
    passed, listed, found = reader.compare(expected, answer)
    return verdict(passed, f"Expected {listed}, and found {found}.")


@builtin(load=_reader("words"), screen=UNMATCHABLE_WHOLES)
def normalized_match(
    expected: References, actual: Actual, rules: Rules = "meaning", extract: Extract = None, *, reader: ModuleType
) -> bool:
    """Whether the answer has the same words as a reference. Case, articles, Unicode forms and the punctuation of
    sentences are ignored. Signs, decimal points and symbols count."""
    if (answer := answer_in(actual, extract)) is None:
        return False
    if answer in expected:
        return True
    if rules == "squad":
        return reader.squad_words(answer) in map(reader.squad_words, expected)
    return any(reader.same_words(reference, answer) for reference in expected)


def _f1(wanted: list[str], given: Counter[str], size: int) -> float:
    counts = Counter(wanted)
    common = counts.keys() & given.keys()
    shared = sum(map(min, map(counts.__getitem__, common), map(given.__getitem__, common)))
    return 2 * shared / (len(wanted) + size) if wanted or size else 1.0


@builtin(SHARE, load=_reader("words"), screen=UNMATCHABLE_REFERENCES)
def token_f1(
    expected: References, actual: Actual, rules: Rules = "meaning", extract: Extract = None, *, reader: ModuleType
) -> float:
    """The F1 of the words shared with the closest reference, read as for `normalized_match`. Two blank texts
    score 1."""
    if (answer := answer_in(actual, extract)) is None:
        return 0.0
    split = reader.squad_words if rules == "squad" else reader.words
    counts = Counter(given := split(answer))
    return max(_f1(split(reference), counts, len(given)) for reference in expected)


@builtin(load=_reader("words"), screen=UNMATCHABLE_REFERENCES)
def includes(expected: References, actual: Actual, extract: Extract = None, *, reader: ModuleType) -> bool:
    """Whether the answer holds a reference as a whole phrase: `12` is not in `120` or `-12`. Words are read as for
    `normalized_match`, but articles count. A blank reference is in no answer."""
    given = f" {' '.join(reader.words(answer_in(actual, extract) or '', articles=True))} "
    phrases = (" ".join(reader.words(reference, articles=True)) for reference in expected)
    return any(phrase and f" {phrase} " in given for phrase in phrases)


@builtin(load=_reader("letters"), screen=UNMATCHABLE_REFERENCES)
def choice(expected: References, actual: Actual, extract: Extract = None, *, reader: ModuleType) -> dict[str, Any]:
    """Whether the answer chooses the reference's letter in a multiple-choice question. An answer that commits to no
    single letter fails. The rationale gives both letters."""
    if None in (wanted := list(map(reader.chosen_letter, expected))):
        unread = shown(expected[wanted.index(None)])
        raise RowError(f"Input 'expected' is {unread}, which is not one option's letter, such as B or (B).")
    if (answer := answer_in(actual, extract)) is None:
        return verdict(False, _NO_ANSWER)
    given = reader.chosen_letter(answer)
    return verdict(given in wanted, f"Expected {' or '.join(wanted)}, and found {given or 'no single choice'}.")
