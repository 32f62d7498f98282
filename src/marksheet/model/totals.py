"""What results add up to: running totals, and the figures that they give."""

from msgspec import Struct

from marksheet.model.analysis import Interval
from marksheet.model.output_configs import Direction
from marksheet.model.trials import Passes, Reliability


class ErrorGroup(Struct):
    """Errors that differ only in their values, with the first one as an example."""

    message: str
    count: int
    example_id: str
    position: int


class Units(Struct, frozen=True):
    """The `count` units of sampling that have a score, and the mean's standard `error` among them.

    The error has `df` degrees of freedom. It is None with fewer than two units, or if it overflows.
    """

    count: int
    error: float | None = None
    df: int = 1
    passes: Passes | None = None


class Anytime(Struct, frozen=True):
    """The interval of a series that was stopped by its results, after so many `numbers`. Only bounded ones have one."""

    numbers: int
    ci: Interval | None


class Totals(Struct):
    """Running totals of one execution. `values` counts scores, which are rounded once there are many different ones.

    They are those of the plain series. `keyed` counts what the other series scored, and `only_keyed` the rows that
    abstained here and were scored there. `direction` is the one that the results themselves name.
    """

    scored: int = 0
    abstained: int = 0
    errors: int = 0
    numbers: int = 0
    sum: float = 0.0
    squares: float = 0.0
    binary: bool = True
    lowest: float | None = None
    highest: float | None = None
    values: dict[float, int] = {}
    labels: dict[str, int] = {}
    error_groups: dict[str, ErrorGroup] = {}
    units: Units | None = None
    keyed: dict[str, "Totals"] = {}
    only_keyed: int = 0
    direction: Direction | None = None
    has_metadata: bool = False
    # How many of a task's calls took each time, which is rounded.
    latencies: dict[float, int] = {}
    # The rows whose result came from the cache of code.
    cached: int = 0
    anytime: Anytime | None = None
    # In a run that goes by rounds, how many rows have a result once the latest round is over.
    round_end: int = 0
    # The dollars of a generation's replies, and how many of its outputs have a price.
    cost: float = 0.0
    priced: int = 0


class Bar(Struct, frozen=True):
    label: str
    count: int


class Latency(Struct, frozen=True):
    """The seconds that a task's successful calls took, to within 0.5%."""

    median: float
    p95: float


class Summary(Reliability, frozen=True):
    """The figures of a set of results. `note` says why a mean or its 95% interval is undefined.

    `possible` is the range of a pass rate had every errored row failed, or passed. Where rows are trials,
    `units` is the number of cases that have a score, and the interval and standard error are by case.
    `numbers` counts the rows that the mean is over. A task's rows count as scored if they have an output, its mean is
    that of their latencies, and it alone has `latency`. `cached` counts the rows for which code was not called again.
    `cost` is what a generation's replies cost when they were made, in this run or an earlier one.
    """

    scored: int
    abstained: int
    errors: int
    mean: float | None
    ci: tuple[float, float] | None
    pass_rate: bool
    note: str | None
    possible: tuple[float, float] | None
    distribution: list[Bar]
    common_errors: list[ErrorGroup]
    standard_error: float | None = None
    units: int | None = None
    numbers: int = 0
    latency: Latency | None = None
    cached: int = 0
    cost: float | None = None

    @property
    def done(self) -> int:
        return self.scored + self.abstained + self.errors
