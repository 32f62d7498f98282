"""Runs a built-in over a batch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping, paths
from marksheet.evaluators.builtin.definition import BuiltinDefinition, Objection
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import Resolved
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Call, Mark, pick
from marksheet.model.datasets import Field
from marksheet.model.errors import InvalidInput, RowError
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import PASS_FAIL

# A run looks at this many rows before it starts. Every row is screened again as it is scored.
_FORESEEN = 200


class _Batch:
    def __init__(self, rows: Rows, resolved: Resolved, sources: Mapping[str, mapping.Source]) -> None:
        self._rows, self._resolved, self._sources = rows, resolved, sources

    def column(self, name: str) -> list[Any]:
        columns, constants, _ = self._resolved
        return columns[name] if name in columns else [constants[name]] * len(self._rows)

    def path(self, name: str) -> str | None:
        return self._sources[name].text if name in self._sources else None

    def cells(self, name: str) -> list[Any]:
        return self._sources[name].path.values(self._rows) if name in self._sources else self.column(name)


class BuiltinScorer:
    stride: int | None = 512

    def __init__(self, definition: BuiltinDefinition, given: InputMapping, fields: Mapping[str, Field]) -> None:
        self.definition, self._given, self._fields = definition, given, fields
        self.inputs: Sequence[Input] = definition.inputs
        self.pass_fail = definition.output.values == PASS_FAIL.values

    def _objection(self, rows: Rows, resolved: Resolved | None = None) -> Objection | None:
        if (screen := self.definition.screen) is None:
            return None
        place = self._given, self.inputs, self._fields
        sources = {source.input.name: source for source in mapping.sources(*place)}
        return screen.find(_Batch(rows, resolved or mapping.resolve(rows, *place), sources))

    def check(self, batches: Iterable[Rows]) -> None:
        """Refuse a run whose first rows meet an objection that holds for every batch."""
        if (screen := self.definition.screen) is None:
            return
        # A literal that raises no objection beside a blank row spares the reading of a block.
        if screen.input in self._given.literal_mapping and not self._objection(Rows.of_objects([{}])):
            return
        found = None
        for rows in filter(len, batches):
            found = found or self._objection(rows.take(np.arange(min(len(rows), _FORESEEN))))
            if not (found and found.refuses and (whole := self._objection(rows)) and whole.refuses):
                return
        if found:
            raise InvalidInput(found.message)

    def bind(self, rows: Rows, resolved: Resolved, mark: Mark, deadline: float) -> Call:
        function = self.definition.bind(resolved.constants, list(resolved.columns))
        objection, given = self._objection(rows, resolved), dict(resolved.columns)
        if self.definition.reads_numbers:
            for input_, _, path in mapping.sources(self._given, self.inputs, self._fields):
                if input_.takes_any_text and (field := paths.field_of(path)):
                    given[input_.name] = rows.with_comma_cells(field, given[input_.name])

        def call(indexes: Indexes, results: Results) -> None:
            columns = pick(given, indexes)
            waiting = map(function, *columns) if columns else map(lambda _: function(), indexes)  # noqa: C417
            outcomes: list[Any] = []
            while len(outcomes) < len(indexes):
                # `extend` keeps what it had when a row raises, and `map` goes on from the next.
                try:
                    outcomes.extend(waiting)
                except RowError as error:
                    outcomes.append(error)
            results.put(indexes, outcomes)
            if objection and objection.indexes:
                results.fail(np.intersect1d(indexes, objection.indexes), objection.message)

        return call
