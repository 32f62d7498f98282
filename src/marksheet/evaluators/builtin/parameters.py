"""Parameters and outputs that several built-ins have in common."""

from typing import Annotated

from marksheet.evaluators.builtin.definition import Prepared
from marksheet.model.evaluators import OutputConfig

DISTANCE = OutputConfig("continuous", "MINIMIZE", lower=0.0)
SHARE = OutputConfig("continuous", lower=0.0, upper=1.0)


def _references(value: str | list[str]) -> list[str]:
    if value == []:
        raise ValueError("is an empty list, but needs at least one reference")
    return [value] if isinstance(value, str) else value


Text = Annotated[str, "The text to check."]
Actual = Annotated[str, "The text to score."]
Expected = Annotated[str, "The reference text."]
References = Annotated[list[str], Prepared("texts", _references), "One reference, or a list of them."]
CaseSensitive = Annotated[bool, "Whether upper and lower case differ."]
