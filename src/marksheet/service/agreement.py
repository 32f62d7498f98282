"""Evaluators against the truth: agreement, samples to label, and the corrected rate."""

from typing import Any

import numpy as np
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.datasets.rows import ABSENT
from marksheet.model import limits
from marksheet.model.analysis import Agreement, Corrected, Drawn
from marksheet.model.benchmarks import Label
from marksheet.model.errors import InvalidInput, shown
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.views import RunView, indexes_in
from marksheet.stats.agreement import corrected_rate
from marksheet.stats.scores import Scores
from marksheet.stats.truth import Terms, measure
from marksheet.store import labels, results, runs

_FEWEST_LABELS = 10


class Agreements(Facet):
    @needs("viewer")
    def agreement(
        self, run: Ref, truth: str | None = None, evaluator: str | None = None, disputes: int = 20
    ) -> list[Agreement]:
        """Evaluators against the field `truth`, or else against their stored labels."""
        view = RunView(self._db, run)
        in_field = None if truth is None else [value for values in view.values(truth) for value in values]
        found, refusals = [], []
        for execution in view.run.executions if evaluator is None else [view.run.execution(evaluator)]:
            scores = view.scores(execution)
            if in_field is None:
                stored = labels.valid_for(self._db, view.version, execution.name)
                truths: dict[int, Any] = dict(
                    zip(indexes_in(arrays.texts(list(stored)), scores.table["id"]).tolist(), stored.values())
                )
                truths.pop(-1, None)
            else:
                truths = {
                    index: value
                    for index, place in enumerate(scores.position.tolist())
                    if (value := in_field[place]) is not ABSENT
                }
            try:
                measured = measure(scores, truths, min(max(disputes, 0), limits.LISTED))
                found.append(structs.replace(measured, corrected=self._corrected(scores, truths)))
            except InvalidInput as error:
                refusals.append(error)
                found.append(Agreement(name=execution.name, notes=[str(error)]))
        if len(refusals) == len(found):
            raise refusals[0]
        return found

    def _corrected(self, scores: Scores, truths: dict[int, Any]) -> Corrected | None:
        with self._db.read() as tx:
            drawn = np.searchsorted(scores.position, labels.sample(tx, scores.execution.id)).tolist()
        if not drawn:
            return None
        terms, true, uncorrected = Terms(scores), [], scores.execution.summary.mean
        # Any start of a random order is a random sample. Labels after a skipped row are not, so they wait.
        for index in drawn:
            if (answer := terms.truth(truths.get(index), scores.id_at(index))) is None:
                break
            true.append(answer.score)
        note = None
        if len(true) < min(_FEWEST_LABELS, len(drawn)) or len(true) < 2:
            note = f"Label at least the first {_FEWEST_LABELS} rows of the sample, skipping none."
        elif not set(true) <= {0, 1} or np.nanmin(scores.score) < 0 or np.nanmax(scores.score) > 1:
            note = "Only a pass rate can be corrected: the labels must score 0 or 1, and the results between."
        if note:
            return Corrected(len(drawn), len(true), uncorrected, None, None, note)
        used = drawn[: len(true)]
        rest = np.delete(scores.score, used)
        rate, ci = corrected_rate(np.array(true, np.float64), scores.score[used], rest[~np.isnan(rest)])
        if any(index in truths for index in drawn[len(true) + 1 :]):
            note = f"Row {shown(scores.id_at(drawn[len(true)]))} was skipped, so the labels after it are not used."
        return Corrected(len(drawn), len(true), uncorrected, rate, ci, note)

    @needs("viewer")
    def sample(self, run: Ref, evaluator: str, size: int = 0) -> list[Drawn]:
        """An execution's random sample for labelling, in the order to label it. A larger `size` draws more rows."""
        view = RunView(self._db, run)
        execution = view.run.execution(evaluator)
        if size:
            self._context.require("member")
            if not 0 < size <= limits.LISTED:
                raise InvalidInput(f"A sample has 1 to {limits.LISTED:,} rows, not {size:,}.")
            if execution.status != "completed" or execution.summary.mean is None:
                raise InvalidInput(
                    f"A sample is drawn from the scores of a completed run, and {evaluator!r} has none such."
                )
            scores = view.scores(execution, ("position", "score"))
        with self._db.write() if size else self._db.read() as tx:
            if len(drawn := labels.sample(tx, execution.id)) < size:
                free = np.setdiff1d(scores.position[~np.isnan(scores.score)], drawn)
                drawn += np.random.default_rng().choice(free, min(size - len(drawn), len(free)), replace=False).tolist()
                runs.update_execution(tx, execution.id, sample=drawn)
        given: dict[str, Label] = labels.valid_for(self._db, view.version, evaluator) if drawn else {}
        with self._db.read() as tx:
            found = results.at(tx, execution.id, np.array(drawn, np.int64))
        ids = [found[position].id for position in drawn]
        return [Drawn(id_, position, given.get(id_)) for id_, position in zip(ids, drawn)]
