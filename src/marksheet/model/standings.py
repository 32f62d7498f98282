"""Several runs in one table. An undefined figure is None."""

from typing import Literal

from msgspec import Struct

from marksheet.model.analysis import Interval
from marksheet.model.browsing import Row
from marksheet.model.output_configs import Direction
from marksheet.model.runs import Status
from marksheet.model.totals import Latency
from marksheet.model.trials import Reliability

Rank = Literal["best", "tied", "behind"]


class Standing(Reliability, frozen=True):
    """One series of one run. The mean and its interval are the run's own, over the rows that it scored.

    A run is `tied` if the rows cannot tell it from the best. `difference` is its mean minus the best's on their
    `paired` rows, where an error counts as the worst possible score. `p` allows for every pair of the runs.
    """

    evaluator: str
    scored: int
    abstained: int
    errors: int
    mean: float | None
    ci: Interval | None
    pass_rate: bool
    rank: Rank | None = None
    paired: int | None = None
    difference: float | None = None
    p: float | None = None


class Contender(Struct, frozen=True):
    """One run. `errors` counts the rows on which the task or any evaluator failed.

    `cost` is what the task's replies cost when they were made, in dollars, so the cache does not lower it, nor the
    `latency`. It is None without a priced model. `spent` is what this run paid, its judges included.
    """

    run: int
    name: str
    status: Status
    rows: int
    errors: int
    cost: float | None
    cost_per_row: float | None
    spent: float | None
    latency: Latency | None
    scores: list[Standing]

    def score(self, evaluator: str) -> Standing | None:
        return next((each for each in self.scores if each.evaluator == evaluator), None)


class Contest(Struct, frozen=True):
    """A series that some of the runs have."""

    name: str
    direction: Direction


class Standings(Struct, frozen=True):
    """The runs are in the order given. `trial_of` is the unit of sampling of the tests, unless that is the row."""

    runs: list[Contender]
    evaluators: list[Contest]
    notes: list[str]
    trial_of: str | None = None


class SideBySide(Struct, frozen=True):
    """One of `total` cases, as each run has it. A run that lacks it has None. Past the last, `rows` is empty.

    `outputs` are the fields that the runs' tasks wrote their outputs to.
    """

    total: int
    rows: list[Row | None]
    outputs: list[str] = []
