"""Watches, which score a dataset's traffic as it comes, and what their results add up to."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from marksheet.model.output_configs import Direction, OutputConfig
from marksheet.model.runs import Result

# The random groups by which stored `Sums` are kept.
LOTS = 64

# A judge leaves out the rows that are `unsampled`, and those that were `over_budget` for a whole day.
# A row that someone has `removed` from the dataset is in no hour's count.
State = Literal["waiting", "done", "unsampled", "over_budget", "removed"]


class WatchSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Judges score the share `sample_rate` of the rows, and together spend at most so many dollars or calls a day."""

    sample_rate: float = 1.0
    daily_cost: float | None = None
    daily_calls: int | None = None

    def changed(self, sample_rate: float | None, daily_cost: float | None, daily_calls: int | None) -> "WatchSettings":
        """What is None stays, but a budget is replaced whole."""
        if (daily_cost, daily_calls) == (None, None):
            daily_cost, daily_calls = self.daily_cost, self.daily_calls
        return WatchSettings(self.sample_rate if sample_rate is None else sample_rate, daily_cost, daily_calls)


class WatchedEvaluator(Struct, frozen=True):
    """How many rows are in each state, what was spent today, and why scoring is held up, if it is."""

    name: str
    calls_model: bool
    done: int
    errors: int
    waiting: int
    unsampled: int
    over_budget: int
    calls_today: int
    # None if a price is unknown.
    cost_today: float | None
    problem: str | None


class Watch(Struct, frozen=True):
    """`attended` says that a server or a worker has lately looked for its rows."""

    dataset: str
    active: bool
    settings: WatchSettings
    attended: bool
    evaluators: list[WatchedEvaluator]


class Sums(Struct, omit_defaults=True):
    """Of one series. `numbers` rows have a score, which for `fractions` of them is neither 0 nor 1.

    `lots` has the count and the sum of the scores in each of 64 random groups, which keep a session's rows together.
    `in_sessions` of the scores have a session. `direction` is the one that the results themselves name.
    """

    scored: int = 0
    numbers: int = 0
    sum: float = 0.0
    squares: float = 0.0
    fractions: int = 0
    labels: dict[str, int] = {}
    lots: dict[int, tuple[int, float]] = {}
    in_sessions: int = 0
    direction: Direction | None = None


class Scored(Struct, omit_defaults=True):
    """What one state of an evaluator made of so many `rows`. The plain series has the key ""."""

    rows: int = 0
    errors: int = 0
    series: dict[str, Sums] = {}
    output: OutputConfig = OutputConfig()


class Hour(Struct, omit_defaults=True):
    """One link's rows that began in one hour. `scored` is by fingerprint, and `revision` rises with each change."""

    states: dict[State, int] = {}
    scored: dict[str, Scored] = {}
    revision: int = 0


class WatchedRow(Struct, frozen=True):
    """One row for one link, with its result in each series once it is done. `version` has the values that gave it."""

    id: str
    started_at: datetime
    session: str | None
    state: State
    fingerprint: str | None
    results: list[Result] | None
    version: int | None
