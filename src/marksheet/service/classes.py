"""A run's classifications, read from the metadata of their results."""

from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Check, Figures, Gate
from marksheet.model.classes import MACRO_F1, OTHER_ANSWERS, Answer, Classes
from marksheet.model.errors import InvalidInput
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Series, series_name
from marksheet.service.views import RunView
from marksheet.stats import classes, gates, means
from marksheet.stats.classes import NONE, Answers
from marksheet.stats.scores import Mask
from marksheet.store.reading import result_tables

_decode = msgspec.json.Decoder(Answer).decode


class Classified:
    """The answers of a classification at each position. Two runs that are compared share their `codes`, by name."""

    def __init__(self, view: RunView, series: Series, codes: dict[str, int] | None = None) -> None:
        self._view, self._series, self.codes = view, series, {} if codes is None else codes
        self.answers = Answers(np.full(view.run.rows, NONE), np.full(view.run.rows, NONE))
        for table in result_tables(view.db, series.execution_id, ("position", "metadata")):
            coded = arrays.whole(table["metadata"]).dictionary_encode(null_encoding="encode")
            pairs = np.array(list(map(self._coded, coded.dictionary.to_pylist())), np.int64).reshape(-1, 2)
            positions, which = arrays.to_numpy(table["position"]), arrays.to_numpy(coded.indices.cast("int64"))
            self.answers.truth[positions], self.answers.given[positions] = pairs[which, 0], pairs[which, 1]
        self._scored = np.flatnonzero(self.answers.truth != NONE)

    def _coded(self, metadata: str | None) -> tuple[int, int]:
        if metadata is None:
            return NONE, NONE
        answer, codes = _decode(metadata), self.codes
        return codes.setdefault(answer.expected, len(codes)), codes.setdefault(answer.predicted, len(codes))

    def macro_f1(self, positions: Indexes) -> means.Mean:
        if not len(positions := positions[self.answers.truth[positions] != NONE]):
            return means.Mean(None, note="No row was scored.")
        units = self._view.units()
        value, ci, _ = classes.macro_f1([self.answers.at(positions)], None if units is None else units[positions])
        found = means.Mean(value, ci, note=None if ci else "An interval needs at least two cases.")
        return means.stopped_early(found, None) if self._series.status == "decided" else found

    def beside(self, accuracy: Figures, positions: Indexes) -> Figures:
        """The macro F1 of a group of rows."""
        mean, ci, _, note, _ = self.macro_f1(positions)
        counts = accuracy.scored, accuracy.abstained, accuracy.errors
        return Figures(series_name(self._series.name, MACRO_F1), *counts, mean, ci, False, note, units=accuracy.units)

    def figures(self) -> Classes | None:
        if not len(self._scored):
            return None
        macro = self.macro_f1(self._scored)
        notes = [macro.note] if macro.note else []
        return classes.figures(self._series.name, self.answers.at(self._scored), list(self.codes), macro.ci, notes)

    def limits(self, gate: Gate) -> Iterator[Check]:
        mean, _, _, note, _ = self.macro_f1(self._scored)
        summary = structs.replace(self._series.summary, mean=mean, note=note, pass_rate=False)
        # A row in error could be of any class, even a new one, so there is no worst score to count it with.
        return gates.limits(gate, structs.replace(self._series, summary=summary, output=OutputConfig()), "Macro F1")

    def in_cell(self, expected: str | None, predicted: str | None) -> Mask:
        """The positions in a row, a column or a cell of the confusion matrix."""
        keep: Mask = self.answers.truth != NONE
        if expected is not None:
            keep &= self.answers.truth == self.codes.get(expected, NONE)
        if predicted == OTHER_ANSWERS and len(self._scored):
            keep &= np.isin(self.answers.given, classes.unlisted(self.answers.at(self._scored), list(self.codes)))
        elif predicted is not None:
            keep &= self.answers.given == self.codes.get(predicted, NONE)
        return keep


def classified(view: RunView, series: Series) -> Classified:
    if not series.classifies:
        raise InvalidInput(f"{series.name} has no classes. Score the rows with the built-in `classification`.")
    return Classified(view, series)
