"""What a label is about: a question, the values that were shown, and the labels on offer."""

from collections.abc import Collection
from typing import Literal, Self

from msgspec import Struct, structs

from marksheet.model.benchmarks import Label
from marksheet.model.evaluators import Definition, Message
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import OutputConfig

LabelState = Literal["unlabelled", "labelled", "disagreed", "settled"]


class Asker(Struct, frozen=True):
    """An evaluator as it stood at one moment. It says which of a row's values are judged, and offers the labels."""

    definition: Definition
    mapping: InputMapping
    output: OutputConfig

    def of(self, key: str | None) -> Self:
        """As it asks for one of its series."""
        return self if key is None else structs.replace(self, output=self.output.of(key))


class Question(Struct, frozen=True):
    """What an evaluator asks of a dataset's rows. `name` follows a rename. `key` is that of one of its series."""

    dataset_id: int
    name: str
    key: str | None = None


class Labelling(Struct, frozen=True):
    """The positions drawn from one series of an execution, and its `question` if that is not the execution's."""

    sample: list[int] = []
    question: str | None = None


class Showing(Struct, frozen=True):
    """How some rows were put before whoever labelled them. `fields` were shown, and None means the whole row.

    There is usually one asker. There is none until the question's first run if it had no evaluator yet, and there are
    several if the labels come from format 1, which did not record which run they were for.
    """

    id: int
    question: str
    version_id: int
    fields: list[str] | None
    askers: list[Asker]


class Given(Struct, frozen=True, gc=False):
    """A stored label. A settlement has `settles`: who had given which answer when it was made."""

    id: int
    showing_id: int
    datapoint_id: str
    digest: str
    value: Label
    user_id: int | None
    settles: list[tuple[int | None, str]] | None


class Held(Struct, frozen=True):
    """The labels that hold for some outputs, by datapoint id.

    `given` has each person's, and any settlement. `labels` has the truth, which a row lacks while people disagree.
    `revised` were given for another definition of the evaluator. `lapsed` rows have labels, but none that holds.
    `adoptable` are those of them where the row is the same, and the inputs or the labels on offer may not be.
    `remnant` labels were given along with others that do not hold, so their rows are those that did not change.
    `seen` is the number of each row's last stored label.
    """

    given: dict[str, list[Given]] = {}
    labels: dict[str, Label] = {}
    revised: set[str] = set()
    lapsed: set[str] = set()
    adoptable: dict[str, list[Given]] = {}
    remnant: set[str] = set()
    seen: dict[str, int] = {}

    def by(self, person: Collection[int | None], id_: str) -> Given | None:
        """One person's own label of a row. `person` has the authors that are them."""
        return next((each for each in self.given.get(id_, ()) if each.user_id in person and each.settles is None), None)


class Opinion(Struct, frozen=True):
    """One person's label, or their settlement. There is no `author` for one that was given without a server."""

    author: str | None
    label: Label
    settles: bool


class LabelledRow(Struct, frozen=True):
    """A row's labels, and the `label` that counts. Pass `seen` with a change, so that it overrules nothing unseen."""

    id: str
    position: int
    label: Label | None
    state: LabelState
    opinions: list[Opinion]
    seen: int


class LabelledPage(Struct, frozen=True):
    """Some of a run's `labelled` rows. People disagree on `disagreed` of those."""

    labelled: int
    disagreed: int
    rows: list[LabelledRow]


class RowToLabel(Struct, frozen=True, kw_only=True):
    """The row of a sample that one person is to label, with no verdict and nobody else's label.

    `at` is its place in the sample, and `before` that of the row that they labelled before it. Where none is left for
    them, `with_others` is the place of one that somebody else has open. `question` is a judge's prompt.
    """

    drawn: int
    labelled: int
    second_opinions: int
    question: list[Message]
    at: int | None
    position: int | None
    own: Label | None
    seen: int
    before: int | None
    with_others: int | None
