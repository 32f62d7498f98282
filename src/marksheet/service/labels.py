"""Use cases of ground truth."""

import math
import re
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace

from msgspec import structs

from marksheet.datasets.rows import ABSENT
from marksheet.evaluators import shown as showing
from marksheet.model.benchmarks import Criteria, Label
from marksheet.model.catalog import PAGE, Member, MemberPage, check_page
from marksheet.model.errors import Conflict, InvalidInput, choices, shown
from marksheet.model.labels import Asker, Given, Question
from marksheet.model.names import check_identifier
from marksheet.model.runs import split_name
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.datasets import numbered_version
from marksheet.service.opinions import voices
from marksheet.service.slices import check_known, values_by_id
from marksheet.service.subjects import Subject, same_evaluator
from marksheet.service.views import RunView
from marksheet.stats.truth import Terms
from marksheet.store import benchmarks, datasets, evaluators, links, runs
from marksheet.store import labels as stored
from marksheet.store.database import Tx

# It starts with a letter, so that no spreadsheet takes it for a number or a date.
_STAMP = re.compile(r"run(\d{1,17})-(\d{1,17})-([0-9a-f]{12})(-[0-9a-f]{8}|)")


def _mark(key: str | None) -> str:
    """The end of a stamp. The series of one execution show the same values, so only this tells their sheets apart."""
    return "" if key is None else f"-{zlib.crc32(key.encode()):08x}"


def _label_to_store(id_: str, label: Label, criteria: Criteria | None, terms: Terms | None) -> Label:
    if criteria is None:
        if not isinstance(label, str | int | float) or (isinstance(label, float) and not math.isfinite(label)):
            raise InvalidInput(f"The label of {shown(id_)} is {shown(label)}. Give a text, a number or a boolean.")
        if terms:
            terms.truth(label, id_)
        return label
    valid = criteria.true_labels
    if isinstance(label, str) and label in valid:
        return label
    for name, value in valid.items():
        if label in (value, str(value)):
            return name
    raise InvalidInput(
        f"The label of {shown(id_)} is {shown(label)}, which the criteria {criteria.name!r} lacks. "
        f"{choices(str(label), [f'{name} ({value})' for name, value in valid.items()])}"
    )


def _check_nothing_since(tx: Tx, question: Question, terms: Terms, new: list[Given], seen: int) -> None:
    every = stored.showings_of(tx, question.dataset_id, question.key)
    by_id = {each.datapoint_id: each for each in new}
    for old in stored.given(tx, [each.id for each in every if each.question == question.name], by_id):
        own = by_id[old.datapoint_id]
        if old.id <= seen or terms.spelled(old.value) == terms.spelled(own.value):
            continue
        if own.settles is not None or (old.user_id, old.settles) == (own.user_id, None):
            who = "You" if old.user_id == own.user_id else "Someone else"
            raise Conflict(
                f"{who} just gave row {shown(old.datapoint_id)} the label {shown(old.value)}. That is kept, and "
                f"{shown(own.value)} was not stored. To change it, choose again."
            )


class Labels(Facet):
    """With a `run`, labels are about the outputs that it scored. Without one, they are about the rows of a `version`,
    by default the current one, as the evaluator of that name reads them.
    """

    @needs("member")
    def add(
        self,
        dataset: Ref,
        name: str,
        labels: dict[str, Label],
        version: int | None = None,
        run: Ref | None = None,
        stamps: dict[str, str] | None = None,
        settle: bool = False,
        seen: int | None = None,
    ) -> int:
        """Store ground truth for the evaluator or criteria of this name, by datapoint id. Returns how many.

        They are the caller's own, and stand beside other people's. With `settle`, they overrule those instead.
        `stamps` are those of the sheet that was filled in, which is refused if it showed anything else. With the `seen`
        of a row as it was read, a label is refused if it would replace or overrule one that was given since.
        """
        subject, stamps = self._subject(dataset, name, version, run), stamps or {}
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
            criteria = benchmarks.criteria_by_key(tx, found.id).get(subject.question.name)
            criteria = criteria if subject.question.key is None else None
        self._check_sheet(subject, name, {id_: stamp for id_, stamp in stamps.items() if id_ in labels})
        terms = self._terms(subject, name, run)
        to_store = {id_: _label_to_store(id_, label, criteria, terms) for id_, label in labels.items()}
        digests = subject.digests(to_store)
        check_known(to_store, digests, found.name)
        if run is not None:
            self._check_name(subject, run, to_store.keys() - stamps.keys())
        elif criteria is None:
            self._check_one_reading(subject, to_store.keys() - stamps.keys())
        over = subject.held(to_store).given if settle else {}
        settles = {id_: voices(over.get(id_, ()), subject.terms) for id_ in to_store} if settle else {}
        user_id = self._context.user_id
        new = [Given(0, 0, id_, digests[id_], label, user_id, settles.get(id_)) for id_, label in to_store.items()]
        self._put(subject, name, run, new, seen, own=not settle)
        return len(new)

    def _put(
        self, subject: Subject, name: str, run: Ref | None, new: list[Given], seen: int | None = None, own: bool = False
    ) -> None:
        if not new:
            return
        question, showings = subject.question, subject.showings
        with self._db.write() as tx:
            datasets.get(tx, question.dataset_id)
            # A rename since the checks must not leave the labels behind.
            if run is not None and (
                asked := stored.asked(tx, runs.get(tx, run).series_named(name).execution_id, question.key)
            ):
                question = Question(question.dataset_id, asked.question, question.key)
            if own:
                stored.take_over(tx, showings, {each.datapoint_id for each in new}, self._context.user_id)
            if seen is not None:
                _check_nothing_since(tx, question, subject.terms, new, seen)
            stored.put(tx, question, subject.version, subject.asker, new)

    @needs("member")
    def from_field(self, dataset: Ref, name: str, path: str, version: int | None = None, run: Ref | None = None) -> int:
        """Store a field's values as ground truth. Rows where it is empty get none."""
        with self._db.read() as tx:
            run = None if run is None else runs.get(tx, run).id
        chosen = self._subject(dataset, name, version, run).version
        given = {id_: value for id_, value in values_by_id(self._db, chosen, path) if value not in (None, "", ABSENT)}
        if not given:
            raise InvalidInput(f"No row has a value at {shown(path)}. {choices(path, chosen.fields)}")
        return self.add(dataset, name, given, chosen.number, run)

    @needs("member")
    def adopt(self, run: Ref, evaluator: str) -> int:
        """Declare that the labels of these same rows are about this run's outputs, where that is not known.

        They keep their authors. Returns how many rows that was. A row that has changed, or whose label the
        evaluator lacks, gets none.
        """
        with self._db.read() as tx:
            found = runs.get(tx, run)
        subject = self._subject(found.dataset_id, evaluator, None, found.id)
        terms = self._terms(subject, evaluator, found.id)
        adoptable = subject.held().adoptable
        new = [
            structs.replace(each, digest=digest)
            for id_, digest in subject.digests(adoptable).items()
            for each in adoptable[id_]
            if terms and terms.takes(each.value)
        ]
        self._put(subject, evaluator, found.id, new)
        return len({each.datapoint_id for each in new})

    @needs("member")
    def new_question(self, run: Ref, evaluator: str) -> int:
        """Declare that from this run on, the evaluator asks something else than its earlier versions did.

        Their labels stay with their runs. Returns how many rows of this run's question that leaves without a label.
        """
        with self._db.read() as tx:
            series = runs.get(tx, run).series_named(evaluator)
        before = Subject.of(self._db, series.execution_id, series.key).held().given.keys()
        with self._db.write() as tx:
            if (own := stored.asked(tx, series.execution_id, series.key)) is None:
                raise InvalidInput(f"{evaluator!r} is a task, which has no labels. Name an evaluator.")
            question = Question(own.dataset_id, own.question, series.key)
            every = stored.asked_of(tx, question)
            earlier = [each.asker for each in every if each.id < own.id and not same_evaluator(each.asker, own.asker)]
            current = [each.asker for each in every if not any(same_evaluator(each.asker, old) for old in earlier)]

            def is_old(asker: Asker) -> bool:
                return not any(same_evaluator(asker, each) for each in current)

            askers = {
                each.id: old
                for each in stored.showings_of(tx, question.dataset_id, question.key)
                if each.question == question.name and (old := list(filter(is_old, each.askers)))
            }
            stored.set_apart(tx, question, [each.id for each in every if is_old(each.asker)], askers)
        return len(before - Subject.of(self._db, series.execution_id, series.key).held().given.keys())

    @needs("viewer")
    def get(self, dataset: Ref, name: str, version: int | None = None, run: Ref | None = None) -> dict[str, Label]:
        """Ground truth by datapoint id. A label holds only for the values that were shown, and where nobody differs."""
        if not self._has_rows(dataset):
            return {}
        return dict(sorted(self._subject(dataset, name, version, run).held().labels.items()))

    @needs("viewer")
    def page(
        self,
        dataset: Ref,
        name: str,
        version: int | None = None,
        start: int = 0,
        first: int = PAGE,
        run: Ref | None = None,
    ) -> MemberPage:
        """The same ground truth, from a position on."""
        check_page(first, start)
        if not self._has_rows(dataset):
            return MemberPage([], False)
        return MemberPage.of(self._members(self._subject(dataset, name, version, run), start, first + 1), first)

    @needs("viewer")
    def stamps(self, run: Ref, evaluator: str, ids: list[str]) -> dict[str, str]:
        """For a sheet: a text for each row that says where it was drawn, and stands for all that it shows."""
        with self._db.read() as tx:
            series = runs.get(tx, run).series_named(evaluator)
        found = Subject.of(self._db, series.execution_id, series.key).stamps(set(ids))
        return {
            id_: f"run{series.run_id}-{series.execution_id}-{stamp}{_mark(series.key)}" for id_, stamp in found.items()
        }

    def _members(self, subject: Subject, start: int, batch: int) -> Iterator[Member]:
        while True:
            with self._db.read() as tx:
                ids = stored.labelled_ids(tx, subject.showings, start, batch)
            held = subject.held(ids).labels if ids else {}
            yield from (Member(position, id_, held[id_]) for position, id_ in enumerate(ids, start) if id_ in held)
            if len(ids) < batch:
                return
            # Each batch may cost a pass over the version's ids, so there must be few even if most labels have lapsed.
            start, batch = start + batch, batch * 8

    def _has_rows(self, dataset: Ref) -> bool:
        with self._db.read() as tx:
            return datasets.get(tx, dataset).version is not None

    def _subject(self, dataset: Ref, name: str, version: int | None, run: Ref | None) -> Subject:
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
            if run is None:
                name, key = split_name(name)
                if key == "":
                    raise InvalidInput(f"{shown(name + '.')} lacks a key after its dot. Give NAME or NAME.KEY.")
                chosen, question = numbered_version(tx, found, version), Question(found.id, check_identifier(name), key)
                link, past = links.named(tx, found.id, name), stored.asked_of(tx, question, chosen.id)
                asker = past[-1].asker if past else None
                if link and (chosen == found.version or not past):
                    asker = Asker(evaluators.definition(tx, link.evaluator)[1], link.mapping, link.output).of(key)
                return Subject(self._db, question, chosen, asker)
            scored = runs.get(tx, run)
        if scored.dataset_id != found.id or version not in (None, scored.version):
            raise InvalidInput(f"Run {scored.id} scored version {scored.version} of {scored.dataset!r}. Name that.")
        series = scored.series_named(name)
        return Subject.of(self._db, series.execution_id, series.key)

    def _terms(self, subject: Subject, name: str, run: Ref | None) -> Terms | None:
        if subject.asker is None:
            return None
        if run is None or subject.asker.output.values:
            return Terms(name, subject.asker.output)
        view = RunView(self._db, run)
        return Terms.of(view.scores(view.run.series_named(name), ("position", "score", "label")))

    def _check_sheet(self, subject: Subject, name: str, stamps: dict[str, str]) -> None:
        own, asks_alike = subject.stamps(stamps), dict[str, bool]()
        for id_, stamp in stamps.items():
            if not (parts := _STAMP.fullmatch(stamp)):
                raise InvalidInput(f"Row {shown(id_)} has {shown(stamp)} in drawn_from. Put back what the sheet had.")
            run_id, execution_id, digest, mark = parts.groups()
            if execution_id not in asks_alike:
                with self._db.read() as tx:
                    source = stored.asked(tx, int(execution_id), subject.question.key)
                asks_alike[execution_id] = source is None or subject.asks(source.question, source.asker)
            is_own = mark == _mark(subject.question.key)
            if is_own and own.get(id_) != digest:
                raise InvalidInput(
                    f"Row {shown(id_)} was drawn from run {run_id}, and showed other values or other labels than "
                    f"{name!r} has here. No label was stored. Give the sheet to run {run_id}."
                )
            if not (is_own and asks_alike[execution_id]):
                raise InvalidInput(
                    f"Row {shown(id_)} was drawn from run {run_id} for another evaluator than {name!r}. "
                    "No label was stored. Give the sheet to that evaluator."
                )

    def _check_name(self, subject: Subject, run: Ref, ids: Collection[str]) -> None:
        """A run's name means its newest run, which need not be the one that a sheet without stamps came from."""
        with self._db.read() as tx:
            if not ids or (meant := runs.get(tx, run)).name != run:
                return
            sampled = stored.sampled(tx, subject.question.dataset_id, subject.questions, subject.question.key)
            namesakes = [each for each in sampled if each.run_id != meant.id and runs.get(tx, each.run_id).name == run]
        own = subject.stamps(ids) if namesakes else {}
        for other in reversed(namesakes):
            if Subject.of(self._db, other.id, subject.question.key).stamps(ids) != own:
                raise InvalidInput(
                    f"Runs {other.run_id} and {meant.id} are both named {shown(run)}, and have other values in these "
                    "rows. Give the number of the run that was labelled."
                )

    def _check_one_reading(self, subject: Subject, ids: Collection[str]) -> None:
        with self._db.read() as tx:
            past = stored.asked_of(tx, subject.question, subject.version.id)
        others = [each for each in past if each.asker != subject.asker]
        for rows in subject.rows(ids) if others else ():
            own = subject.inputs(rows)
            for other in others:
                theirs = replace(subject, asker=other.asker).inputs(rows)
                if not all(showing.same_outputs(*pair, None) for pair in zip(theirs, own)):
                    raise InvalidInput(
                        f"{subject.question.name!r} judged other values of these rows in run {other.run_id} than it "
                        "does now. Give the labels to the run whose outputs they are about."
                    )
