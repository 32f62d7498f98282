"""A judge with new examples, against the judge as it was."""

from msgspec import Struct

from marksheet.model.analysis import Difference
from marksheet.model.examples import Example


class Improvement(Struct, frozen=True, kw_only=True):
    """The `run` that scores both versions of an `evaluator` on rows that were `held_out` from the run `source`.

    `change` is in agreement, on the rows that both scored. It is None until the run has completed.
    `version` names the stored version that has these examples, once they are adopted.
    """

    run: int
    source: int
    evaluator: str
    examples: list[Example]
    held_out: int
    change: Difference | None
    version: str | None
    notes: list[str]
