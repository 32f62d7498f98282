"""Kinds of failure, as a model proposes them and a judge sorts rows into them."""

from msgspec import Struct

from marksheet.model.analysis import Matching
from marksheet.model.judges import Spending
from marksheet.model.runs import Run


class KindsRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """Sort the rows that failed `evaluator` in a run or, with `against`, those that got worse since that run.

    Either a `model` proposes the kinds, or `judge` names an evaluator of the dataset whose labels they are.
    A proposed judge is shown the `fields` that are named, or else the whole row.
    """

    run: str | int
    evaluator: str | None = None
    model: str | None = None
    judge: str | None = None
    against: str | int | None = None
    fields: tuple[str, ...] = ()
    spending: Spending = Spending()
    matching: Matching = Matching()


class Example(Struct, frozen=True):
    id: str
    rationale: str | None


class FailureKind(Struct, frozen=True):
    """`description` is what the judge's prompt says of it, on a line that begins `- name:`."""

    name: str
    description: str | None
    rows: int
    examples: list[Example]


class Sorting(Struct, frozen=True):
    """What the run of a judge of kinds has found so far, commonest first. `unsorted` rows have no kind."""

    run: Run
    judge: str
    kinds: list[FailureKind]
    unsorted: int

    @property
    def sorted(self) -> int:
        """How many rows have a kind. Shares are of these, since nothing is known of the others."""
        return sum(kind.rows for kind in self.kinds)
