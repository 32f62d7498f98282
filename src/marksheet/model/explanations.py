"""Where a run's failures gather."""

from msgspec import Struct


class FailedRow(Struct, frozen=True):
    """`text` is the start of the row's input, and `reason` of its rationale or error."""

    id: str
    position: int
    text: str
    reason: str | None


class FailureGroup(Struct, frozen=True):
    """The run's `rows` that meet a rule. The rates are of the rows that `counted`, in the group and outside it.

    `cases` is the number of units of sampling among those, if the unit is not the row.
    """

    rule: str
    rows: int
    counted: int
    failed: int
    rate: float
    rest_rate: float
    cases: int | None
    examples: list[FailedRow]


class Explanation(Struct, frozen=True):
    """Groups, strongest first. With `against`, to fail is to have regressed since that run.

    `counted` rows could have failed, and `failed` did. `left_out` are the paths that were not searched.
    """

    run: int
    evaluator: str
    against: int | None
    trial_of: str | None
    rows: int
    counted: int
    failed: int
    groups: list[FailureGroup]
    left_out: list[str]
    notes: list[str]

    @property
    def verb(self) -> str:
        return "failed" if self.against is None else "regressed"

    @property
    def headline(self) -> str:
        counts = f"{self.failed:,} of {self.counted:,} rows failed."
        if self.against is not None:
            counts = f"Of {self.counted:,} rows that could get worse than in run {self.against}, {self.failed:,} did."
        if self.groups or not self.failed:
            return counts
        return f"{counts} No group stands out from the rest by more than chance."
