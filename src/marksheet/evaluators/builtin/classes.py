"""Which class an output names. `stats/classes.py` makes the run's figures from the metadata of these results."""

import re
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from marksheet.datasets.text import as_key, well_formed
from marksheet.evaluators.builtin.definition import builtin
from marksheet.evaluators.builtin.parameters import CaseSensitive, Extract, answer_in
from marksheet.evaluators.builtin.screens import SEVERAL_CLASSES
from marksheet.evaluators.returned import Reading, is_missing
from marksheet.model.browsing import short_name
from marksheet.model.classes import NO_ANSWER, OTHER_ANSWERS, Answer
from marksheet.model.errors import shown

_WHOLE = re.compile(r"(-?[0-9]+)\.0+")


def _text(value: Any) -> str:
    return "" if is_missing(value) else as_key(value)


def _name(text: str, case_sensitive: bool) -> str:
    name = well_formed(text if case_sensitive else text.lower()).strip()
    # One stray answer makes a CSV column text, so a number or a boolean must be the same class however it is read.
    if whole := _WHOLE.fullmatch(name):
        return short_name(whole[1])
    if name.lower() in ("true", "false"):
        return name.lower()
    return f'"{name}"' if name in (NO_ANSWER, OTHER_ANSWERS) else short_name(name)


@lru_cache(maxsize=4096)
def _result(expected: str, actual: str, case_sensitive: bool) -> Reading:
    truth, given = _name(expected, case_sensitive), _name(actual, case_sensitive)
    if not truth:
        return Reading(rationale="The row has no expected class.")
    reason = None if truth == given else f"Expected {shown(truth)}, but got {shown(given) if given else 'no answer'}."
    return Reading(float(truth == given), None, reason, msgspec.json.encode(Answer(truth, given or NO_ANSWER)).decode())


@builtin(screen=SEVERAL_CLASSES)
def classification(
    expected: Annotated[Any, "The true class: a text, a number or a boolean. A row without one abstains."],
    actual: Annotated[Any, "The class that was predicted."],
    case_sensitive: CaseSensitive = True,
    extract: Extract = None,
) -> Reading:
    """Whether the predicted class is the true one. The run also gets precision, recall and F1 by class, a confusion
    matrix, and macro F1, which is compared and gated as `NAME.macro_f1`."""
    answer = answer_in(actual if type(actual) is str else _text(actual), extract)
    return _result(expected if type(expected) is str else _text(expected), answer or "", case_sensitive)
