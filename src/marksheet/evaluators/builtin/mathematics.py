"""Reads and compares mathematics with math-verify. It imports SymPy, so only a run that needs it loads it."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse, verify
from math_verify.errors import TimeoutException
from sympy import Number, Rel

from marksheet.evaluators.builtin import numbers, units
from marksheet.evaluators.builtin.latex import argument, without_markup
from marksheet.evaluators.builtin.marked import marked_answer
from marksheet.model.errors import RowError

SECONDS = 5

_TOO_SLOW = f"It took over {SECONDS} seconds to work out whether the answer is equal."
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
# A `$` is money if it opens before a space, or closes after an operator, on another line or before a digit.
_DELIMITED = re.compile(
    r"\$\$.+?\$\$|(?<!\\)\$(?!\s)[^$\n]*(?:[^\s$=+*/(-]|\^[-+*])\$(?!\d)"
    r"|\\\(.+?\\\)|\\\[.+?\\\]|\A\$[^$]+\$\Z",
    re.DOTALL,
)
_STATED = re.compile(r"\b(?i:answer)(?: is\b:?|:|(?= *\n))|####|\nA:")
_ENDS_STATED = re.compile(rf"(?:{_STATED.pattern})\s*\Z")
_LETTER = re.compile(r"\s*[a-z]\.?")
_SET_OFF = re.compile(r"\*\*|`|\| ")
_NEXT_SENTENCE = re.compile(r"\n|[.!?]\s")
_MATHEMATICS = re.compile(r"[\dπ∞]|\\[a-zA-Z]")
_IN_FORMULAS = "and|or|sin|cos|tan|cot|sec|csc|log|ln|exp|pi|mod"
# Letters beside an operator, as in `xy + 1`, are a product. A sign, as in `is -1`, has no space after it.
_PROSE = re.compile(
    rf"(?<![-+*/^=] )(?<!\S)(?!(?:{_IN_FORMULAS})\b)(?:[^\W\d_¹²³⁰-⁹]{{2,}}(?:['’]\w+)?|I)"
    r"[.,:;!?]?(?!\S)(?! [-+*/^=] )"
    r"|\n|(?<=\S)[.:] |#{2,}|`+|(?<=\s)\([^\W\d_]{3,}(?: [^\W\d_]+)*\)"
    r"|(?<=[^\W\d_]{2} )a(?= [^\W\d_]{2})|(?<=\d )a(?= [^\W\d_]{3})"
)
# Markdown and HTML, and what stays of each. Emphasis opens where no operand precedes, which tells it from `2**3`.
_DRESSING: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(dressed, re.MULTILINE), bare)
    for dressed, bare in (
        (r"</?(?:b|i|u|em|strong|code|p|br|result|solution|output)>", " "),
        (r"^ *(?:>|[*•]|-(?= +(?:\*\*|[A-Z][a-z]))) +", ""),
        (r"^ *\| (.*) \| *$", lambda row: row[1].replace(" | ", "\n") if " | " in row[1] else row[0]),
        *[(r"(?<![\w)}*])(\*{1,3}|_{1,3})(?![\s*_])(.{1,500}?)(?<![\s*_])\1(?![\w(*])", r"\2")] * 2,
        (r"(?<!\w)[\"“]([^\"“”\n]+)[\"”]", r"\1"),
        (r"\\textbf\{([^{}]*[\d^+][^{}]*)\}", r"{\1}"),
        (r"[✅✓✔🎉\ufe0f]", ""),
    )
]
_UP_TO_LAST_DIGIT = re.compile(r".*\d", re.DOTALL)
# What, after the last digit, makes it part of a formula, or shows that the answer comes later.
_MORE_MATHEMATICS = re.compile(
    r"\A(?:[a-zA-Z]\b| ?(?:ab|bc|abc|mn|pq|xy|xz|yz|xyz|sin|cos|tan|cot|sec(?= ?[(a-zθ]\b)|csc|log|ln|exp)\b)"
    r"|\A!+(?:[.,;$}]|\\[)\]]| +[a-z])|[π∞]|\b(?i:answer)(?: is:?|:)\s*(?:[b-zB-HJ-Z]|[aA](?! \w))\b"
)
# Letters after a number that, unless they are a unit, multiply it.
_FACTORS = re.compile(r" (?![aI] \w\w)[a-zA-Z](?![\w'’-]|\.\w)| [a-z]{2}(?:[}$]|\\[)\]])| ?(?:\$|\\\()[a-zA-Z]")
_POWER = re.compile(r"(?<=[\w)}]) ?\*\* ?(?=[-\w(.{])")
_EDGES = re.compile(r"\A(?:[\s$,]|(?:and|or)\b)+|(?<![\s.,;])(?:[\s.,;]|\b(?:and|or)\b)++\Z")
_BARE_EXPONENT = re.compile(r"\^\s*(-?\d*\.\d+|-\d+)")
# What people type in plain text, and what it is in LaTeX.
_SPELLINGS: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(plain), latex)
    for plain, latex in (
        (r"\*\*", "^"),
        (r"[€£¥]|°", ""),
        (r"(?<![\d.])\d{1,3}(?:(?:[ \u00a0\u202f]|\\,)\d{3})+(?!\d)", lambda found: re.sub(r"\D", "", found[0])),
        (r"(?<![\w.])(\d+(?:\.\d+)?)[eE]\+?(-?\d+)\b", r"(\1 \\cdot 10^{\2})"),
        (_BARE_EXPONENT, r"^{\1}"),
        (r"(?<![\d.^/])(\d+) (\d+)/(\d+)\b", r"(\1 + \2/\3)"),
        (r"(?<![\\A-Za-z])(pi|sin|cos|tan|cot|sec|csc|log|ln|exp)\b", r"\\\1 "),
        (r"√(\d+(?:\.\d+)?|\w|\([^()]*\))", r"\\sqrt{\1}"),
        (r"[⁻⁰¹²³⁴-⁹]+", lambda found: f"^{{{normalize('NFKC', found[0]).replace('−', '-')}}}"),
        (r"[¼-¾⅐-⅞]", lambda found: "\\frac{{{}}}{{{}}}".format(*normalize("NFKC", found[0]).split("⁄"))),
    )
]
_DECIMAL_POWER = re.compile(r"\^\s*(?:\{\s*(-?\d{0,3}\.\d{1,4})\s*\}|\(\s*(-?\d{0,3}\.\d{1,4})\s*\))")
_EXCLAIMED = re.compile(r"([^!]+)!+[^\w\\(){}]*")
_GOES_ON = re.compile(r"[.,;]| +[a-z]")
_WORDS = re.compile(r"(?:[^\W\d_]|[\s,.!'’()])+")
_WORD = re.compile(r"[^\W\d_]+")
# Letters that are variables: one alone, or the usual ones in the order in which a product is written.
_VARIABLES = re.compile(r".|a?b?c?|mn|p?q?r?|x?y?z?")
_SPACED_NUMBERS = re.compile(r"-?[\d.]+(?: +[\d.]+)+")
# The library's rule for units would take the end from `\pi r h` and `x^2 + 3t`.
_AS_LATEX = [LatexExtractionConfig(normalization_config=LatexNormalizationConfig(malformed_operators=True, nits=True))]


def _last_box(text: str) -> str | None:
    boxes = list(_BOX.finditer(text))
    return argument(text, boxes[-1].end() - 1)[0] if boxes else None


def _undressed(text: str) -> str:
    for dressed, bare in _DRESSING:
        text = dressed.sub(bare, text)
    return text.strip()


def _formulas(text: str) -> list[str]:
    """What stands between the words of a text. Words within braces, as in `\\text{}`, belong to a formula."""
    pieces, start = [], 0
    for word in _PROSE.finditer(text):
        if text.count("{", start, word.start()) <= text.count("}", start, word.start()):
            pieces.append(text[start : word.start()])
            start = word.end()
    trimmed = (_EDGES.sub("", piece) for piece in (*pieces, text[start:]))
    return [piece for piece in trimmed if any(map(str.isalnum, piece))] or [text]


def _later_sentences(text: str, formula: re.Match[str]) -> bool:
    """Whether mathematics follows in another sentence, and the formula was not stated to be the answer."""
    later = _NEXT_SENTENCE.search(text, formula.end())
    return bool(later and _MATHEMATICS.search(text, later.end()) and not _ENDS_STATED.search(text, 0, formula.start()))


def _undelimited(text: str, written: str) -> str | None:
    """The part that holds the answer, unless that is between `$` or the like. An answer may be stated after them."""
    if not (delimited := list(_DELIMITED.finditer(text))):
        return text
    _, *stated = _STATED.split(rest := text[delimited[-1].end() :])
    if stated:
        return stated[-1] if _MATHEMATICS.search(stated[-1]) or _LETTER.fullmatch(stated[-1]) else None
    # Bold type, code or a table sets an answer off as well as those words do.
    lines = [line for line in written.splitlines() if _MATHEMATICS.search(line)]
    is_set_off = lines and _SET_OFF.search(lines[-1] + "`" * written.rstrip().endswith("```"))
    return rest if is_set_off and _later_sentences(text, delimited[-1]) else None


def _unexclaimed(formula: str, text: str) -> str:
    """Without a `!` that ends a sentence. It is a factorial in a formula that stands alone, or that has another."""
    if not (exclaimed := _EXCLAIMED.fullmatch(formula)):
        return formula
    before, _, after = _undressed(text).rpartition(formula)
    is_sentence = (before + after).strip() or "**!" in text
    return exclaimed[1] if is_sentence and not _GOES_ON.match(after) else formula


def _exact_power(found: re.Match[str]) -> str:
    """SymPy does not find a power with a decimal exponent equal to a root."""
    exponent = Fraction(found[1] or found[2])
    return f"^{{{exponent}}}"


def _parse(text: str) -> list[Any]:
    try:
        parsed = parse(text, _AS_LATEX, extraction_mode="first_match", parsing_timeout=SECONDS, raise_on_error=True)
    except TimeoutException:
        raise RowError(_TOO_SLOW) from None
    # The library would make one number of `2 3`.
    return list(parsed[-1:] if parsed and _SPACED_NUMBERS.fullmatch(parsed[-1]) else parsed)


@lru_cache(maxsize=1024)
def read(text: str, is_reference: bool, expects_factorial: bool = False) -> list[Any]:
    """The final answer, as SymPy's expression if it has one, and then as text. Empty if there is none, or if
    a reference has several and marks none.

    Outside `$`, the library reads only plain arithmetic, and would take `2\\sqrt{2}` for 2. So it is given a box.
    """
    written, text = text, _undressed(text)
    if (formula := _last_box(text)) is None and (plain := _undelimited(text, written)) is not None:
        *earlier, formula = _formulas(plain)
        if earlier and is_reference:
            return []
        if _WORDS.fullmatch(stated := _STATED.split(formula)[-1].replace("*", "")) and _STATED.search(formula):
            formula = stated.strip()
        elif not expects_factorial:
            formula = _unexclaimed(formula, written)
    if formula is not None:
        if not formula.strip():
            return []
        for spelling, latex in _SPELLINGS:
            formula = spelling.sub(latex, formula)
        text = f"$\\boxed{{{formula}}}$"
    else:
        text = _BARE_EXPONENT.sub(r"^{\1}", _POWER.sub("^", text))
    return _parse(_DECIMAL_POWER.sub(_exact_power, text))


def _far_apart(wanted: Any, given: Any) -> bool:
    """The library rounds decimals to six places, which makes all small numbers equal."""
    return (
        isinstance(wanted, Number)
        and isinstance(given, Number)
        and bool(0 < abs(wanted - given) < 1e-5)
        and bool(abs(wanted - given) > 1e-5 * abs(wanted))
    )


def _words(formula: str) -> list[str]:
    """The words of what has nothing else."""
    return _WORD.findall(plain) if _WORDS.fullmatch(plain := without_markup(formula)) else []


def _apart_from_unit(parsed: list[Any]) -> tuple[list[Any], tuple[str, ...]]:
    bare, unit = units.split_formula(formula := parsed[-1])
    if bare == formula or _words(formula):
        return parsed, ()
    return _parse(f"$\\boxed{{{bare}}}$") or parsed, unit


def _same(wanted: list[Any], given: list[Any]) -> bool:
    (wanted, wanted_unit), (given, given_unit) = _apart_from_unit(wanted), _apart_from_unit(given)
    if not units.agree(wanted_unit, given_unit):
        return False
    if wanted[-1] == given[-1]:
        return True
    if not all(map(_VARIABLES.fullmatch, words := _words(wanted[-1]))) and (others := _words(given[-1])):
        # As a product of letters, "no" would equal "on", and the order ABC the order CBA.
        words, others = ([word.casefold() for word in each] for each in (words, others))
        if "," not in wanted[-1] + given[-1]:
            return "".join(words) == "".join(others)
        if words == others or sorted(words) != sorted(others):
            return words == others
    try:
        return bool(verify(wanted, given, timeout_seconds=SECONDS, raise_on_error=True)) and not _far_apart(
            wanted[0], given[0]
        )
    except TimeoutException:
        raise RowError(_TOO_SLOW) from None
    except (TypeError, AttributeError):
        # SymPy cannot compare things of different sorts, such as a matrix and a set.
        return False


def _plain_number(text: str) -> numbers.Number | None:
    """The final answer as `numeric_match` reads it, if it is a number and no formula has a better claim."""
    try:
        number = numbers.final_number(text)
    except numbers.Unreadable:
        return None
    if (part := _last_box(text)) is not None:
        part = f"{{{part}}}"
    elif delimited := list(_DELIMITED.finditer(part := _undressed(text))):
        last, rest = delimited[-1], part[delimited[-1].end() :]
        if any(map(str.isdigit, rest)):
            is_final = bool(_STATED.search(rest)) or _later_sentences(part, last)
        else:
            # A formula without digits is a remark if a number was stated, as in `Answer: 18, the value of $x$`.
            _, *stated = _STATED.split(part)
            is_final = any(map(str.isdigit, last[0] + "".join(stated[-1:])))
        if not is_final:
            return None
    if number.members or not (digits := _UP_TO_LAST_DIGIT.match(part)):
        return None
    after = part[digits.end() :]
    is_formula = _MORE_MATHEMATICS.search(after) or _MATHEMATICS.search(without_markup(after))
    return None if is_formula or (not number.unit and _FACTORS.match(after)) else number


def _same_number(wanted: numbers.Number, given: numbers.Number) -> bool:
    """As for `numeric_match`, but a decimal may be rounded to six places."""
    if numbers.same(wanted, given, 0):
        return True
    is_rounded = "." in wanted.written + given.written and round(wanted.value, 6) == round(given.value, 6)
    is_near = abs(Fraction(wanted.value - given.value)) * 100_000 <= abs(Fraction(wanted.value))
    return is_rounded and is_near and units.agree(wanted.unit, given.unit)


def compare(references: Sequence[str], answer: str) -> tuple[bool, str, str]:
    """Whether the answer equals a reference, and how the references and the answer were read."""
    answer = marked_answer(answer)
    number, listed, found, passed = _plain_number(answer), [], "", False
    for reference in references:
        wanted = read(reference, True)
        plain = _plain_number(reference) if number and not isinstance(wanted[0], Rel) else None
        listed.append(plain.written if plain else str(wanted[-1]))
        if passed:
            continue
        if number and plain:
            passed, found = _same_number(plain, number), number.written
        elif given := read(answer, False, "!" in listed[-1]):
            passed, found = _same(wanted, given), str(given[-1])
    return passed, " or ".join(listed), found or "no answer"
