"""The one way to select the rows of a run."""

from typing import Literal

from msgspec import Struct


class RowQuery(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Conditions that a row must all meet, and an order.

    `outcome`, `label`, `bar`, the scores and `sort` are about the series `evaluator`, by default the run's first.
    `bar` names a bar of its distribution. `text` is looked for, ignoring case, in the id, the datapoint's values, and
    that series' rationale and error. `field` must have the `value`, or be in the report's group of that name.
    `expected` and `predicted` name a row and a column of a classification's confusion matrix.
    `failed` names a series that the row failed. `where` is the text of a rule, which may name series as well as fields.
    """

    evaluator: str | None = None
    outcome: Literal["scored", "abstained", "error"] | None = None
    label: str | None = None
    min_score: float | None = None
    max_score: float | None = None
    split: str | None = None
    slice: str | None = None
    field: str | None = None
    value: str | None = None
    text: str | None = None
    sort: Literal["position", "lowest", "highest"] = "position"
    bar: str | None = None
    expected: str | None = None
    predicted: str | None = None
    failed: str | None = None
    where: str | None = None
