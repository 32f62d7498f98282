"""Looking through a run's rows."""

from typing import Any, Literal

from msgspec import Struct

from marksheet.model.runs import Result


class RowQuery(Struct, frozen=True, forbid_unknown_fields=True):
    """Conditions that a row must all meet, and an order.

    `outcome`, `label`, the scores and `sort` are about the series `evaluator`, by default the run's first. `text` is
    looked for, ignoring case, in the id, the datapoint, and that series' rationale and error. `field` must equal
    `value`.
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


class Row(Struct, frozen=True):
    """A datapoint with its results so far, by the name of the series."""

    position: int
    id: str
    split: str
    datapoint: dict[str, Any]
    results: dict[str, Result]


class RowPage(Struct, frozen=True):
    total: int
    rows: list[Row]
