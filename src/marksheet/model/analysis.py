"""What runs are asked in order to decide something, and their answers. An undefined figure is None, with a note."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from msgspec import Struct

from marksheet.model.benchmarks import Label
from marksheet.model.classes import Classes, Confusion
from marksheet.model.output_configs import Direction
from marksheet.model.trials import Reliability

Names = str | Sequence[str] | None
Interval = tuple[float, float]
Conclusion = Literal["better", "worse", "inconclusive"]
GroupKind = Literal["all", "split", "slice", "value"]


class Figures(Reliability, frozen=True):
    """One evaluator on one group of rows. Where they are trials, `units` is the number of cases that have a score."""

    evaluator: str
    scored: int
    abstained: int
    errors: int
    mean: float | None
    ci: Interval | None
    pass_rate: bool
    note: str | None
    standard_error: float | None = None
    units: int | None = None


class Group(Struct, frozen=True):
    kind: GroupKind
    name: str
    rows: int
    evaluators: list[Figures]


class Report(Struct, frozen=True):
    """The first group is all of the run's rows. Then come its splits, its dataset's slices and a field's values.

    `trial_of` is the unit of sampling that the intervals use.
    """

    run: int
    groups: list[Group]
    trial_of: str | None = None
    notes: list[str] = []
    classes: list[Classes] = []


class Difference(Struct, frozen=True, kw_only=True):
    """The new run's mean minus the base's, on the rows that both scored."""

    paired: int
    base: float | None = None
    new: float | None = None
    difference: float | None = None
    ci: Interval | None = None
    p: float | None = None
    improved: int = 0
    regressed: int = 0
    verdict: Conclusion = "inconclusive"


class GroupDifference(Difference, frozen=True, kw_only=True):
    """Its `p` and verdict are adjusted for the number of groups, by Holm's method. Its interval is not."""

    kind: GroupKind
    name: str


class Matching(Struct, frozen=True, forbid_unknown_fields=True):
    """What the user says about two runs' rows, where the runs do not show it.

    Rows with the same values of `pair_by` are paired, whatever their ids. `case_fields` are questions or references,
    and `output_fields` are what each run made for itself. `trial_of` takes the place of the runs' unit of sampling.
    """

    pair_by: tuple[str, ...] = ()
    case_fields: tuple[str, ...] = ()
    output_fields: tuple[str, ...] = ()
    trial_of: str | None = None

    @classmethod
    def of(cls, pair_by: Names, case_fields: Names, output_fields: Names, trial_of: str | None) -> Self:
        """Each list may be given as one name."""
        given = (pair_by, case_fields, output_fields)
        key, case, output = ((names,) if isinstance(names, str) else tuple(names or ()) for names in given)
        return cls(key, case, output, trial_of)


class Change(Struct, frozen=True):
    """One row in two runs, with its position in each. It has no `new` score if it is now an error."""

    id: str
    base: float
    new: float | None
    base_position: int
    new_position: int


class ChangedCase(Struct, frozen=True):
    """A pair of rows that are no longer the same case, with the questions or references that differ."""

    id: str
    fields: list[str]
    base_position: int
    new_position: int


class EvaluatorComparison(Difference, frozen=True, kw_only=True):
    """`unpaired` rows are left out, for lack of a score in one run or both.

    `new_errors` had a score in the base and are now errors. They are paired with the worst possible score. Where
    there is no worst, they are unpaired, and still count as regressed.
    """

    name: str
    base_execution: int
    new_execution: int
    direction: Direction
    pass_rate: bool
    unpaired: int
    new_errors: int
    notes: list[str]
    regressions: list[Change]
    groups: list[GroupDifference]


class Comparison(Struct, frozen=True):
    """`changed` pairs have another question or reference, and are in no figure. `changes` lists some of them.

    `trial_of` is the unit of sampling that the tests use, unless that is the row.
    """

    base: int
    new: int
    evaluators: list[EvaluatorComparison]
    notes: list[str]
    changed: int = 0
    changes: list[ChangedCase] = []
    trial_of: str | None = None


class Gate(Struct, frozen=True, forbid_unknown_fields=True):
    """Conditions on one evaluator of a run. Each that is set is checked.

    `max_errors` and `max_abstained` are counts if they are 1 or more, and else shares of the rows. A condition on the
    mean allows half of the rows to abstain, unless `max_abstained` is set. Against a `baseline` run, the mean may be
    worse by no more than `tolerance`. With `errors="fail"`, a condition must hold even if every errored row had the
    worst score.

    The baseline must have a result for the same case on `min_coverage` of the run's rows. `pair_by`, `case_fields`,
    `output_fields` and `trial_of` are as in a comparison.
    """

    evaluator: str
    min: float | None = None
    max: float | None = None
    max_errors: float | None = None
    baseline: str | int | None = None
    tolerance: float | None = None
    inconclusive: Literal["fail", "pass"] = "fail"
    errors: Literal["fail", "ignore"] = "fail"
    max_abstained: float | None = None
    min_coverage: float = 0.9
    pair_by: str | tuple[str, ...] = ()
    case_fields: str | tuple[str, ...] = ()
    output_fields: str | tuple[str, ...] = ()
    trial_of: str | None = None

    @property
    def matching(self) -> Matching:
        return Matching.of(self.pair_by, self.case_fields, self.output_fields, self.trial_of)


class Check(Struct, frozen=True):
    """One condition of a gate. `passed` is what counts, once the gate's choice about `inconclusive` is applied."""

    evaluator: str
    condition: str
    outcome: Literal["pass", "fail", "inconclusive"]
    passed: bool
    message: str


class Dispute(Struct, frozen=True):
    id: str
    position: int
    truth: str
    predicted: str
    rationale: str | None = None
    row: dict[str, Any] = {}
    read: list[str] = []

    def shown(self) -> list[tuple[str, Any]]:
        """Every field that the evaluator read, and where those are few, some others."""
        return [each for each in self.row.items() if each[0] != "id"][: max(len(self.read), 4)]


class Corrected(Struct, frozen=True):
    """A pass rate corrected for the evaluator's mistakes, from `labelled` rows of a random sample of `drawn`."""

    drawn: int
    labelled: int
    uncorrected: float | None
    rate: float | None
    ci: Interval | None
    note: str | None


class Pair(Struct, frozen=True):
    """Two people, on the `n` rows that both labelled. One who labelled without a server has no name."""

    one: str | None
    other: str | None
    n: int
    agreed: int
    kappa: float | None


class People(Struct, frozen=True):
    """Of the `n` rows that several people labelled, all gave the same label on `agreed`, whatever was settled later."""

    n: int
    agreed: int
    ci: Interval
    pairs: list[Pair]


class Agreement(Struct, frozen=True, kw_only=True):
    """An evaluator against ground truth, on the `n` rows that have both. `errors` and `abstained` had only a truth.

    A continuous score has `pearson` and `mean_absolute_error` in place of the figures that count equal labels.
    `adoptable` labels are of these very rows, but are left out because they may be about other outputs.
    `revised` labels count, but were given for another version of the evaluator.
    `disagreed` rows are left out until people settle their labels. `disputes` are some of the `disputed` rows, on
    which the evaluator differs from the truth. `set_aside` rows have a truth, but are for a judge to learn from.
    """

    name: str
    n: int = 0
    agreed: int = 0
    errors: int = 0
    abstained: int = 0
    accuracy: float | None = None
    ci: Interval | None = None
    macro_f1: float | None = None
    kappa: float | None = None
    spearman: float | None = None
    pearson: float | None = None
    mean_absolute_error: float | None = None
    adoptable: int = 0
    revised: int = 0
    disagreed: int = 0
    disputed: int = 0
    set_aside: int = 0
    people: People | None = None
    confusion: Confusion | None = None
    disputes: list[Dispute] = []
    corrected: Corrected | None = None
    notes: list[str] = []


class Drawn(Struct, frozen=True):
    """A row of a random sample, with the label that counts once it has one, and the caller's `own`."""

    id: str
    position: int
    label: Label | None
    own: Label | None = None
