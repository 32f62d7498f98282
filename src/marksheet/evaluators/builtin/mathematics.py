"""Reads and compares mathematics with math-verify. It imports SymPy, so only a run that needs it loads it."""

import re
from functools import lru_cache
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify
from math_verify.errors import TimeoutException
from sympy import Number

from marksheet.model.errors import RowError

SECONDS = 5

_TOO_SLOW = f"It took over {SECONDS} seconds to work out whether the answer is equal."
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_DELIMITED = re.compile(r"(?<!\\)\$(?:[^\s$]|[^\s$][^$]*[^\s$])\$(?!\d)|\$\$|\\[(\[]|\A\$[^$]+\$\Z")
_IN_FORMULAS = "and|or|sin|cos|tan|cot|sec|csc|log|ln|exp|pi|mod"
# Letters beside an operator, as in `xy + 1`, are a product. A sign, as in `is -1`, has no space after it.
_PROSE = re.compile(
    rf"(?<![-+*/^=] )(?<!\S)(?!(?:{_IN_FORMULAS})\b)(?:[^\W\d_]{{2,}}(?:['’]\w+)?|I)[.,:;!?]?(?!\S)(?! [-+*/^=] )"
    r"|\n|(?<=\S)[.:] "
)
_BOLD = re.compile(r"(?<![\w)}])\*\*(?=\S)(.+?)\*\*(?![\w(])")
_EDGES = re.compile(r"\A(?:[\s$,]|(?:and|or)\b)+|(?<![\s.,;])(?:[\s.,;]|\b(?:and|or)\b)++\Z")
_AS_LATEX = [LatexExtractionConfig()]


def _last_box(text: str) -> str | None:
    if not (boxes := list(_BOX.finditer(text))):
        return None
    start, depth = boxes[-1].end(), 1
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return text[start : brace.start()]
    return ""


def _formulas(text: str) -> list[str]:
    """What stands between the words of a text. Words within braces, as in `\\text{}`, belong to a formula."""
    text = _BOLD.sub(r"\1", text)
    pieces, start = [], 0
    for word in _PROSE.finditer(text):
        if text.count("{", start, word.start()) <= text.count("}", start, word.start()):
            pieces.append(text[start : word.start()])
            start = word.end()
    trimmed = (_EDGES.sub("", piece) for piece in (*pieces, text[start:]))
    return [piece for piece in trimmed if any(map(str.isalnum, piece))] or [text]


@lru_cache(maxsize=1024)
def read(text: str, is_reference: bool) -> list[Any]:
    """The final answer, as SymPy's expression if it has one, and then as text. Empty if there is none, or if
    a reference has several and marks none.

    Outside `$`, the library reads only plain arithmetic, and would take `2\\sqrt{2}` for 2. So it is given a box.
    """
    text = text.strip()
    if (formula := _last_box(text)) is None and not _DELIMITED.search(text):
        *earlier, formula = _formulas(text)
        if earlier and is_reference:
            return []
    if formula is not None:
        if not formula.strip():
            return []
        formula = re.sub(r"(?<![\w.])(\d+(?:\.\d+)?)[eE]\+?(-?\d+)\b", r"(\1 \\cdot 10^{\2})", formula)
        text = f"$\\boxed{{{formula.replace('**', '^')}}}$"
    try:
        return list(parse(text, _AS_LATEX, extraction_mode="first_match", parsing_timeout=SECONDS, raise_on_error=True))
    except TimeoutException:
        raise RowError(_TOO_SLOW) from None


def _far_apart(wanted: Any, given: Any) -> bool:
    """The library rounds decimals to six places, which makes all small numbers equal."""
    return (
        isinstance(wanted, Number)
        and isinstance(given, Number)
        and bool(0 < abs(wanted - given) < 1e-5)
        and bool(abs(wanted - given) > 1e-5 * abs(wanted))
    )


def same(wanted: list[Any], given: list[Any]) -> bool:
    if wanted[-1] == given[-1]:
        return True
    try:
        return bool(verify(wanted, given, timeout_seconds=SECONDS, raise_on_error=True)) and not _far_apart(
            wanted[0], given[0]
        )
    except TimeoutException:
        raise RowError(_TOO_SLOW) from None
    except (TypeError, AttributeError):
        # SymPy cannot compare things of different sorts, such as a matrix and a set.
        return False
