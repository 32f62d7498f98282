"""A watch's scores by hour or day, and the rows that failed."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct

from marksheet.model.analysis import Interval
from marksheet.model.errors import InvalidInput
from marksheet.model.output_configs import Direction

By = Literal["hour", "day"]
LENGTH: dict[By, timedelta] = {"hour": timedelta(hours=1), "day": timedelta(days=1)}
SHOWN: dict[By, int] = {"hour": 48, "day": 30}
MOST: dict[By, int] = {"hour": 744, "day": 366}


def in_utc(moment: datetime) -> datetime:
    """A time without a zone is in UTC already."""
    if not 1970 <= moment.year < 9000:
        raise InvalidInput(f"The time {moment.isoformat()} is out of range. Give one from 1970 to 8999.")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def start_of(moment: datetime, by: By) -> datetime:
    hour = moment.replace(minute=0, second=0, microsecond=0)
    return hour if by == "hour" else hour.replace(hour=0)


def title(start: datetime, by: By) -> str:
    return start.strftime("%Y-%m-%d %H:%M" if by == "hour" else "%Y-%m-%d")


class Period(Struct, frozen=True):
    """The `rows` that began from `start` until `end`, and what one state of the evaluator made of them.

    A period in which the evaluator changed comes once for each `fingerprint`, with the same `rows`, `waiting` and
    `left_out`, which a judge's sample or budget did not reach. It is `current` if the evaluator is still in that state.
    `before` is the mean of the earlier periods with that fingerprint, and `worse` says that this one is clearly worse.
    """

    start: datetime
    end: datetime
    rows: int
    waiting: int
    left_out: int
    fingerprint: str | None = None
    current: bool = True
    scored: int = 0
    errors: int = 0
    mean: float | None = None
    ci: Interval | None = None
    before: float | None = None
    worse: bool = False
    labels: dict[str, int] = {}


class History(Struct, frozen=True):
    """One series in the periods that have rows, oldest first."""

    evaluator: str
    direction: Direction
    pass_rate: bool
    periods: list[Period]


class PeriodScores(Struct, frozen=True):
    """The scores of a watched dataset's rows that began from `since` until `until`. Days are those of UTC."""

    dataset: str
    by: By
    since: datetime
    until: datetime
    series: list[History]


class FailureQuery(Struct, frozen=True, forbid_unknown_fields=True):
    """The rows that failed the series `evaluator`, and began from `since` until `until`, by default in the last day.

    With `worse_than`, a row fails if its score is worse than that.
    """

    evaluator: str
    since: datetime | None = None
    until: datetime | None = None
    worse_than: float | None = None


class FailedRow(Struct, frozen=True):
    """`data` has the `input` and `output` that were scored, from the version `scored_in`.

    `position` is the row's place in the current version, which may have other values.
    """

    id: str
    started_at: datetime
    session: str | None
    score: float
    label: str | None
    rationale: str | None
    position: int | None
    data: dict[str, Any]
    scored_in: int


class FailedRows(Struct, frozen=True):
    """Some of `total` rows, worst first. A row that the dataset's `version` no longer has is without a position.

    Where nothing says which scores fail, all that have one are listed, and `only_failures` is false.
    """

    since: datetime
    until: datetime
    total: int
    only_failures: bool
    version: int
    rows: list[FailedRow]
