"""Evaluators against the truth: agreement, samples to label, and the corrected rate."""

from collections.abc import Iterator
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
from marksheet.service import disputes as in_dispute
from marksheet.service import examples, opinions, samples
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.samples import indexes
from marksheet.service.subjects import Subject
from marksheet.service.views import RunView, window
from marksheet.stats.agreement import rate_with_gaps, usable_start
from marksheet.stats.scores import Scores
from marksheet.stats.truth import Terms, measure
from marksheet.store import labels

_FEWEST_LABELS = 10


def _left_out(held: Held, scores: Scores, unfit: int, adoptable: int, revised: int) -> Iterator[str]:
    if changed := len(indexes(held.lapsed, scores)) - adoptable:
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
    scores: Scores, sample: list[int], truths: dict[int, Any], held: Held, units: Indexes | None
) -> Corrected | None:
    """The rate is that of the rows with a score, so the others of the sample have no part in it."""
    drawn = np.searchsorted(scores.position, sample)
    if not len(drawn := drawn[~np.isnan(scores.score[drawn])]):
        return None
    terms, ids, uncorrected = Terms.of(scores), list(map(scores.id_at, drawn.tolist())), scores.series.summary.mean
    answers = [terms.truth(truths.get(index), id_) for index, id_ in zip(drawn.tolist(), ids)]
    reach = usable_start(np.array([answer is not None or id_ in held.given for answer, id_ in zip(answers, ids)]))
    changed = next((place for place, id_ in enumerate(ids[: reach + 1]) if id_ in held.lapsed), None)
    reach = reach if changed is None else changed
    true = np.array([answer and answer.score for answer in answers[:reach]], np.float64)
    known, note = true[~np.isnan(true)], None
    if len(known) < min(_FEWEST_LABELS, len(drawn)) or len(known) < 2:
        note = f"Label at least the first {_FEWEST_LABELS} rows of the sample."
    elif changed is not None:
        # The rows before it were labelled already because they did not change, so they are not a fair sample.
        note = f"Row {shown(ids[changed])} has changed since it was labelled. Label the sample's changed rows again."
    elif not set(known) <= {0, 1} or np.nanmin(scores.score) < 0 or np.nanmax(scores.score) > 1:
        note = "Only a pass rate can be corrected: the labels must score 0 or 1, and the results between."
    if note:
        return Corrected(len(drawn), len(known), uncorrected, None, None, note)
    used, rest = drawn[:reach], ~np.isnan(scores.score)
    rest[used] = False
    units = None if units is None else np.append(units[used], units[rest])
    rate, ci = rate_with_gaps(true, scores.score[used], scores.score[rest], units)
    notes = []
    if gaps := reach - len(known):
        notes.append(f"Rows that are skipped, still open or not settled: {gaps:,}. The interval allows for any label.")
    if any(answers[reach:]):
        notes.append(f"Row {shown(ids[reach])} was skipped, so the few labels after it are not used yet.")
    return Corrected(len(drawn), len(known), uncorrected, rate, ci, " ".join(notes) or None)


class Agreements(Facet):
    @needs("viewer")
    def agreement(
        self, run: Ref, truth: str | None = None, evaluator: str | None = None, disputes: int = 20, offset: int = 0
    ) -> list[Agreement]:
        """Evaluators against the field `truth`, or else against their stored labels. Disputes start at `offset`."""
        view = RunView(self._db, run)
        in_field = None if truth is None else [value for values in view.values(truth) for value in values]
        found, refusals = [], []
        listed = window(disputes, offset)
        for series in view.run.series if evaluator is None else [view.run.series_named(evaluator)]:
            try:
                found.append(self._measured(view, view.scores(series), in_field, listed))
            except InvalidInput as error:
                refusals.append(error)
                found.append(Agreement(name=series.name, notes=[error.message]))
        if len(refusals) == len(found):
            raise refusals[0]
        return found

    def _measured(self, view: RunView, scores: Scores, in_field: list[Any] | None, listed: slice) -> Agreement:
        subject = Subject.of(self._db, scores.series.execution_id, scores.series.key)
        held, notes, adoptable, revised = subject.held(), list[str](), 0, 0
        disagreed, people, every, set_aside = 0, None, scores, 0
        sample = samples.drawn(subject, held, view, scores.series)
        if (aside := examples.set_aside(view, subject.asker.definition if subject.asker else None)).any():
            kept = np.flatnonzero(~aside[every.position])
            scores = Scores(every.series, arrays.take(every.table, kept), every.case_names)
            sample = [position for position in sample if not aside[position]]
            if in_field is None:
                labelled = every.position[list(indexes(held.labels, every))].tolist()
            else:
                labelled = [place for place in every.position.tolist() if in_field[place] not in (ABSENT, None, "")]
            if set_aside := int(aside[labelled].sum()):
                notes.append(f"Labelled rows left out because the judge's examples are drawn from them: {set_aside:,}.")
        if in_field is None:
            terms, given = Terms.of(scores), indexes(held.labels, scores)
            truths = {index: label for index, id_ in given.items() if terms.takes(label := held.labels[id_])}
            adoptable = sum(
                any(terms.takes(each.value) for each in held.adoptable[id_])
                for id_ in indexes(held.adoptable, scores).values()
            )
            revised = len(indexes(held.revised, scores))
            notes += _left_out(held, scores, len(given) - len(truths), adoptable, revised)
            shared = indexes([id_ for id_, own in held.given.items() if len(own) > 1], every).values()
            with self._db.read() as tx:
                names = labels.authors(tx)
            people = opinions.between_people([held.given[id_] for id_ in shared], subject.terms, names)
            if disagreed := sum(id_ not in held.labels for id_ in shared):
                notes.append(f"Rows left out until people settle their differing labels: {disagreed:,}.")
        else:
            places = enumerate(scores.position.tolist())
            truths = {index: value for index, place in places if (value := in_field[place]) is not ABSENT}
        units = None if (cases := view.units()) is None else cases[scores.position]
        corrected = _corrected(scores, sample, truths, held if in_field is None else Held(), units)
        # Rows whose outputs did not change are no fair sample of a run, so they must not dilute one that is.
        remnant = truths.keys() & indexes(held.remnant if in_field is None else (), scores).keys()
        if fair := corrected is not None and corrected.rate is not None:
            remnant -= set(np.searchsorted(scores.position, sample).tolist())
            truths = {index: label for index, label in truths.items() if index not in remnant}
        measured = measure(scores, truths, listed, units)
        if remnant and fair:
            notes.append(
                f"Labels left out because they carried over from other outputs, outside the sample: {len(remnant):,}."
            )
        elif remnant and indexes(held.lapsed, scores):
            measured = structs.replace(measured, ci=None)
            notes.append(
                "The rows that kept their labels are those that did not change, so these figures have no interval "
                "and do not speak for the run. Label a sample of it."
            )
        notes = [*measured.notes, *notes]
        return structs.replace(
            measured,
            corrected=corrected,
            disputes=in_dispute.explained(view, subject, scores.series, measured.disputes),
            set_aside=set_aside,
            adoptable=adoptable,
            revised=revised,
            disagreed=disagreed,
            people=people,
            notes=notes,
        )

    @needs("viewer")
    def sample(self, run: Ref, evaluator: str, size: int = 0) -> list[Drawn]:
        """The random sample of a series, in the order to label it. A larger `size` draws more rows."""
        view = RunView(self._db, run)
        series = view.run.series_named(evaluator)
        if size:
            self._context.require("member")
            if not 0 < size <= limits.LISTED:
                raise InvalidInput(f"A sample has 1 to {limits.LISTED:,} rows, not {size:,}.")
            if series.status != "completed" or not series.summary.scored:
                raise InvalidInput(
                    f"A sample is drawn from the results of a completed run, and {evaluator!r} has none such."
                )
        held = (subject := Subject.of(self._db, series.execution_id, series.key)).held()
        drawn = samples.drawn(subject, held, view, series)
        if size:
            scores = view.scores(series, ("position", "score", "label"))
            with self._db.write() as tx:
                # Someone else may have drawn meanwhile.
                asked = labels.asked(tx, series.execution_id, series.key)
                drawn = samples.extended((asked and asked.sample) or drawn, scores, size)
                labels.set_sample(tx, series.execution_id, series.key, drawn)
        ids = samples.ids_at(self._db, series, drawn)
        with self._db.read() as tx:
            person = labels.same_person(tx, self._context.user_id)
        own = [given.value if (given := held.by(person, id_)) else None for id_ in ids]
        return [Drawn(id_, position, held.labels.get(id_), label) for id_, position, label in zip(ids, drawn, own)]
