"""Parameters and outputs that several built-ins have in common."""

import re
from typing import Annotated, Any

from marksheet.evaluators.builtin.definition import Prepared, Trait
from marksheet.evaluators.wrappers import without_reasoning
from marksheet.model.errors import shown
from marksheet.model.output_configs import OutputConfig

DISTANCE = OutputConfig("continuous", "MINIMIZE", lower=0.0)
SHARE = OutputConfig("continuous", lower=0.0, upper=1.0)


def _references(value: str | list[str]) -> list[str]:
    if value == []:
        raise ValueError("is an empty list, but needs at least one reference")
    return [value] if isinstance(value, str) else value


def compiled(value: str) -> re.Pattern[str]:
    try:
        return re.compile(value)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"is {shown(value)}, which is not a valid regular expression: {error}") from None


def _extractor(value: str) -> re.Pattern[str]:
    if not value:
        raise ValueError("is an empty pattern. Give a regular expression, or leave it out")
    return compiled(value)


_ALTERNATIVES = "One reference, or a list of alternatives."
Text = Annotated[str, "The text to check."]
Actual = Annotated[str, "The text to score."]
Expected = Annotated[str | list[str], Trait.ONLY_TEXTS, _ALTERNATIVES]
References = Annotated[list[str], Prepared("texts", _references), _ALTERNATIVES]
CaseSensitive = Annotated[bool, "Whether upper and lower case differ."]
Extract = Annotated[
    re.Pattern[str] | None,
    Prepared("text", _extractor),
    Trait.ONLY_MAPPED,
    "A regular expression whose last match, or its group, is the answer.",
]


def answer_in(output: str, extract: re.Pattern[str] | None) -> str | None:
    """The part of an output that is scored. None if `extract` finds nothing, or if it is all reasoning."""
    if "<" in output and not (output := without_reasoning(output)):
        return None
    if extract is None:
        return output
    if not (matches := list(extract.finditer(output))):
        return None
    return next((group for group in matches[-1].groups() or (matches[-1][0],) if group is not None), None)


def verdict(passed: bool, reason: str) -> dict[str, Any]:
    return {"score": float(passed), "label": "true" if passed else "false", "rationale": reason[:500]}
