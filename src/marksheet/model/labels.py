"""What a label is about: a question, the values that were shown, and the labels on offer."""

from typing import Self

from msgspec import Struct, structs

from marksheet.model.benchmarks import Label
from marksheet.model.evaluators import Definition, InputMapping, OutputConfig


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


class Held(Struct, frozen=True):
    """The labels that hold for some outputs, by datapoint id.

    `revised` were given for another definition of the evaluator. `lapsed` rows have labels, but none that holds.
    `adoptable` are those of them where the row is the same, and the inputs or the labels on offer may not be.
    `remnant` labels were given along with others that do not hold, so their rows are those that did not change.
    """

    labels: dict[str, Label]
    revised: set[str]
    lapsed: set[str]
    adoptable: dict[str, Label]
    remnant: set[str]
