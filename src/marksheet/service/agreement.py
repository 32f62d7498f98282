"""Evaluators against the truth: agreement, samples to label, and the corrected rate."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import ABSENT
from marksheet.model import limits
from marksheet.model.analysis import Agreement, Corrected, Drawn
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.labels import Held
from marksheet.service import samples
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.subjects import Subject
from marksheet.service.views import RunView, indexes_in
from marksheet.stats.agreement import corrected_rate
from marksheet.stats.scores import Scores
from marksheet.stats.truth import Terms, measure
from marksheet.store import labels, results

_FEWEST_LABELS = 10


def _indexes(ids: Collection[str], scores: Scores) -> dict[int, str]:
    """Those of some ids that have a result, by its index."""
    found = dict(zip(indexes_in(arrays.texts(list(ids)), scores.table["id"]).tolist(), ids)) if ids else {}
    found.pop(-1, None)
    return found


def _left_out(held: Held, scores: Scores, unfit: int, adoptable: int, revised: int) -> Iterator[str]:
    if changed := len(_indexes(held.lapsed, scores)) - adoptable:
        yield f"Labels left out because they were given for other values or another choice of labels: {changed:,}."
    if adoptable:
        yield (
            f"Labels left out because the row is the same, but the evaluator's inputs or labels may not have been: "
            f"{adoptable:,}. Adopt them only if they are about this run's outputs."
        )
    if unfit:
        yield f"Labels left out because the evaluator cannot give them: {unfit:,}."
    if revised:
        yield (
            f"Labels that were given for another version of the evaluator: {revised:,}. "
            "They count unless you declare that it now asks a new question."
        )


def _corrected(
    scores: Scores, sample: list[int], truths: dict[int, Any], lapsed: Collection[str], units: Indexes | None
) -> Corrected | None:
    if not (drawn := np.searchsorted(scores.position, sample).tolist()):
        return None
    terms, true, uncorrected = Terms.of(scores), [], scores.series.summary.mean
    # Any start of a random order is a random sample. Labels after a skipped row are not, so they wait.
    for index in drawn:
        if (answer := terms.truth(truths.get(index), scores.id_at(index))) is None:
            break
        true.append(answer.score)
    note, gap = None, scores.id_at(drawn[len(true)]) if len(true) < len(drawn) else None
    if len(true) < min(_FEWEST_LABELS, len(drawn)) or len(true) < 2:
        note = f"Label at least the first {_FEWEST_LABELS} rows of the sample, skipping none."
    elif gap in lapsed:
        # The rows before it were labelled already because they did not change, so they are not a fair sample.
        note = f"Row {shown(gap)} has changed since it was labelled. Label the sample's changed rows again."
    elif not set(true) <= {0, 1} or np.nanmin(scores.score) < 0 or np.nanmax(scores.score) > 1:
        note = "Only a pass rate can be corrected: the labels must score 0 or 1, and the results between."
    if note:
        return Corrected(len(drawn), len(true), uncorrected, None, None, note)
    used = drawn[: len(true)]
    rest = ~np.isnan(scores.score)
    rest[used] = False
    units = None if units is None else np.append(units[used], units[rest])
    rate, ci = corrected_rate(np.array(true, np.float64), scores.score[used], scores.score[rest], units)
    if any(index in truths for index in drawn[len(true) + 1 :]):
        note = f"Row {shown(gap)} was skipped, so the labels after it are not used."
    return Corrected(len(drawn), len(true), uncorrected, rate, ci, note)


class Agreements(Facet):
    @needs("viewer")
    def agreement(
        self, run: Ref, truth: str | None = None, evaluator: str | None = None, disputes: int = 20
    ) -> list[Agreement]:
        """Evaluators against the field `truth`, or else against their stored labels."""
        view = RunView(self._db, run)
        in_field = None if truth is None else [value for values in view.values(truth) for value in values]
        found, refusals = [], []
        for series in view.run.series if evaluator is None else [view.run.series_named(evaluator)]:
            try:
                found.append(self._measured(view, view.scores(series), in_field, disputes))
            except InvalidInput as error:
                refusals.append(error)
                found.append(Agreement(name=series.name, notes=[error.message]))
        if len(refusals) == len(found):
            raise refusals[0]
        return found

    def _measured(self, view: RunView, scores: Scores, in_field: list[Any] | None, disputes: int) -> Agreement:
        subject = Subject.of(self._db, scores.series.execution_id, scores.series.key)
        held, notes, adoptable, revised = subject.held(), list[str](), 0, 0
        if in_field is None:
            terms, given = Terms.of(scores), _indexes(held.labels, scores)
            truths = {index: label for index, id_ in given.items() if terms.takes(label := held.labels[id_])}
            adoptable = sum(terms.takes(held.adoptable[id_]) for id_ in _indexes(held.adoptable, scores).values())
            revised = len(_indexes(held.revised, scores))
            notes += _left_out(held, scores, len(given) - len(truths), adoptable, revised)
        else:
            places = enumerate(scores.position.tolist())
            truths = {index: value for index, place in places if (value := in_field[place]) is not ABSENT}
        units = None if (cases := view.units()) is None else cases[scores.position]
        sample = samples.drawn(subject, held, view, scores.series)
        corrected = _corrected(scores, sample, truths, held.lapsed if in_field is None else (), units)
        # Rows whose outputs did not change are no fair sample of a run, so they must not dilute one that is.
        remnant = truths.keys() & _indexes(held.remnant if in_field is None else (), scores).keys()
        if fair := corrected is not None and corrected.rate is not None:
            remnant -= set(np.searchsorted(scores.position, sample).tolist())
            truths = {index: label for index, label in truths.items() if index not in remnant}
        measured = measure(scores, truths, min(max(disputes, 0), limits.LISTED), units)
        if remnant and fair:
            notes.append(
                f"Labels left out because they carried over from other outputs, outside the sample: {len(remnant):,}."
            )
        elif remnant and _indexes(held.lapsed, scores):
            measured = structs.replace(measured, ci=None)
            notes.append(
                "The rows that kept their labels are those that did not change, so these figures have no interval "
                "and do not speak for the run. Label a sample of it."
            )
        notes = [*measured.notes, *notes]
        return structs.replace(measured, corrected=corrected, adoptable=adoptable, revised=revised, notes=notes)

    @needs("viewer")
    def sample(self, run: Ref, evaluator: str, size: int = 0) -> list[Drawn]:
        """The random sample of a series, in the order to label it. A larger `size` draws more rows."""
        view = RunView(self._db, run)
        series = view.run.series_named(evaluator)
        if size:
            self._context.require("member")
            if not 0 < size <= limits.LISTED:
                raise InvalidInput(f"A sample has 1 to {limits.LISTED:,} rows, not {size:,}.")
            if series.status != "completed" or series.summary.mean is None:
                raise InvalidInput(
                    f"A sample is drawn from the scores of a completed run, and {evaluator!r} has none such."
                )
        held = (subject := Subject.of(self._db, series.execution_id, series.key)).held()
        drawn = samples.drawn(subject, held, view, series)
        if size:
            scores = view.scores(series, ("position", "score"))
            with self._db.write() as tx:
                # Someone else may have drawn meanwhile.
                asked = labels.asked(tx, series.execution_id, series.key)
                drawn = samples.extended((asked and asked.sample) or drawn, scores, size)
                labels.set_sample(tx, series.execution_id, series.key, drawn)
        with self._db.read() as tx:
            found = results.at(tx, series.execution_id, np.array(drawn, np.int64), series.key)
        ids = [found[position].id for position in drawn]
        return [Drawn(id_, position, held.labels.get(id_)) for id_, position in zip(ids, drawn)]
