"""Runs a built-in over a batch."""

from collections.abc import Sequence
from typing import Any

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators.builtin.definition import BuiltinDefinition
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import Resolved
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Call, Mark, pick
from marksheet.model.errors import RowError
from marksheet.model.evaluators import PASS_FAIL


class BuiltinScorer:
    stride: int | None = 512

    def __init__(self, definition: BuiltinDefinition) -> None:
        self.definition = definition
        self.inputs: Sequence[Input] = definition.inputs
        self.pass_fail = definition.output.values == PASS_FAIL.values

    def bind(self, rows: Rows, resolved: Resolved, mark: Mark, deadline: float) -> Call:
        function = self.definition.bind(resolved.constants, list(resolved.columns))

        def call(indexes: Indexes, results: Results) -> None:
            columns = pick(resolved.columns, indexes)
            waiting = map(function, *columns) if columns else map(lambda _: function(), indexes)  # noqa: C417
            outcomes: list[Any] = []
            while len(outcomes) < len(indexes):
                # `extend` keeps what it had when a row raises, and `map` goes on from the next.
                try:
                    outcomes.extend(waiting)
                except RowError as error:
                    outcomes.append(error)
            results.put(indexes, outcomes)

        return call
