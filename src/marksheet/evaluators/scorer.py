"""What each kind of evaluator gives the runner: a function from a batch of mapped inputs to results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import msgspec

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import Resolved
from marksheet.evaluators.results import Results
from marksheet.model.datasets import Field
from marksheet.model.evaluators import Grants
from marksheet.model.generation import StepDefinition
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import OutputConfig

# Scores the rows at some indexes of a batch. If it raises, it has scored none, and the runner finds the rows at fault.
Call = Callable[[Indexes, Results], None]


# Told the range of rows before each call, so that a hang or a crash can be placed.
Mark = Callable[[int, int], None]


class Plan(msgspec.Struct, frozen=True):
    """All that it takes to score rows, away from the store. Code with `grants` is confined to them."""

    definition: StepDefinition
    mapping: InputMapping
    output: OutputConfig
    fields: dict[str, Field]
    grants: Grants | None = None
    # A live callable, which takes the place of the definition's source.
    pickled: bytes | None = None


class Scorer(Protocol):
    inputs: Sequence[Input]
    # The most rows for one call, which is also how precisely a hang or a crash can be placed. None is no limit.
    stride: int | None
    pass_fail: bool

    def bind(self, rows: Rows, resolved: Resolved, mark: Mark, deadline: float) -> Call:
        """A scorer that goes row by row may place its own calls with `mark`, and stop at the `deadline`."""


def pick(columns: Mapping[str, list[Any]], indexes: Indexes) -> list[list[Any]]:
    """The columns' values at some ascending indexes."""
    start, stop = int(indexes[0]), int(indexes[-1]) + 1
    if stop - start == len(indexes):
        return [column[start:stop] for column in columns.values()]
    wanted = indexes.tolist()
    return [[column[index] for index in wanted] for column in columns.values()]
