"""Use cases of labelling as a team: dealing a sample's rows, and reading who said what."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from marksheet.evaluators.kinds import kind_of
from marksheet.model import limits
from marksheet.model.catalog import PAGE, check_page
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.labels import Held, LabelledPage, LabelledRow, LabelState, Opinion, RowToLabel
from marksheet.service import opinions, samples
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.subjects import Subject
from marksheet.service.views import RunView
from marksheet.store import deals, labels, results
from marksheet.store.deals import Deal


def _next(wanted: list[str], dealt: list[Deal], user_id: int | None, held: Held) -> str | None:
    """The row that a person has already, or else the first that nobody has, or else the one skipped longest ago."""
    own = [each for each in dealt if each.user_id == user_id]
    # A deal outlasts its label, which may have been stored after `held` was read.
    taken = {
        each.datapoint_id
        for each in dealt
        if not each.skipped and held.by({each.user_id}, each.datapoint_id) is None and each.user_id != user_id
    }
    skipped, open_ = dict.fromkeys(each.datapoint_id for each in own if each.skipped), set(wanted)
    kept = (each.datapoint_id for each in own if not each.skipped and each.datapoint_id in open_)
    fresh = (id_ for id_ in wanted if id_ not in skipped)
    free = (id_ for id_ in (*fresh, *skipped) if id_ in open_ and id_ not in taken)
    return next(chain(kept, free), None)


def _row(subject: Subject, held: Held, names: Mapping[int | None, str], id_: str, position: int) -> LabelledRow:
    given = held.given.get(id_, [])
    counts = opinions.counting(given, subject.terms) if given else None
    state: LabelState = "disagreed" if given else "unlabelled"
    if counts:
        state = "labelled" if counts.settles is None else "settled"
    return LabelledRow(
        id_,
        position,
        held.labels.get(id_),
        state,
        [Opinion(names.get(each.user_id), each.value, each.settles is not None) for each in given],
        held.seen.get(id_, 0),
    )


class Labellers(Facet):
    @needs("member")
    def deal(self, run: Ref, evaluator: str, second: bool = False, at: int | None = None) -> RowToLabel:
        """The caller's next row of the sample, which nobody else is dealt for ten minutes.

        With `second`, it is one that only others have labelled. `at` asks for a place in the sample, whoever has it.
        """
        view, user_id = RunView(self._db, run), self._context.user_id
        series = view.run.series_named(evaluator)
        held = (subject := Subject.of(self._db, series.execution_id, series.key)).held()
        positions = samples.drawn(subject, held, view, series)
        ids = samples.ids_at(self._db, series, positions)
        if at is not None and not 0 <= at < len(ids):
            raise NotFound(f"The sample has {len(ids):,} rows only. Draw more to go on.")
        with self._db.read() as tx:
            person = labels.same_person(tx, user_id)
        unlabelled = [id_ for id_ in ids if id_ not in held.given]
        authors = {id_: {each.user_id for each in held.given[id_]} for id_ in ids if id_ in held.given}
        others = sorted((id_ for id_, own in authors.items() if not person & own), key=lambda id_: len(authors[id_]))
        wanted = others if second else unlabelled
        with self._db.write() as tx:
            id_ = _next(wanted, deals.current(tx, subject.question), user_id, held) if at is None else ids[at]
            if id_ is not None:
                deals.put(tx, subject.question, Deal(id_, user_id, False))
        prompt = kind_of(subject.asker.definition).prompt() if subject.asker else None
        at, own = (None, None) if id_ is None else (ids.index(id_), held.by(person, id_))
        mine = [(given.id, place) for place, each in enumerate(ids) if (given := held.by(person, each))]
        return RowToLabel(
            drawn=len(ids),
            labelled=len(ids) - len(unlabelled),
            second_opinions=len(others),
            question=list(prompt.messages) if prompt else [],
            at=at,
            position=None if at is None else positions[at],
            own=own.value if own else None,
            seen=0 if id_ is None else held.seen.get(id_, 0),
            before=max((each for each in mine if own is None or each[0] < own.id), default=(0, None))[1],
            with_others=ids.index(wanted[0]) if wanted and at is None else None,
        )

    @needs("member")
    def skip(self, run: Ref, evaluator: str, id: str) -> None:
        """Leave a dealt row to others. It comes back to the caller when no other is left."""
        series = RunView(self._db, run).run.series_named(evaluator)
        question = Subject.of(self._db, series.execution_id, series.key).question
        with self._db.write() as tx:
            deals.put(tx, question, Deal(id, self._context.user_id, True))

    @needs("viewer")
    def rows(
        self, run: Ref, evaluator: str, disagreed: bool = False, offset: int = 0, first: int = PAGE
    ) -> LabelledPage:
        """The labelled rows in the run's order, with each person's label. `disagreed` keeps those left to settle."""
        check_page(0, offset)
        if not 0 <= first <= limits.LISTED:
            raise InvalidInput(f"A page has 0 to {limits.LISTED:,} rows, not {first:,}. Ask in parts.")
        view = RunView(self._db, run)
        series = view.run.series_named(evaluator)
        held = (subject := Subject.of(self._db, series.execution_id, series.key)).held()
        if not held.given:
            return LabelledPage(0, 0, [])
        scores = view.scores(series, ("position", "id"))
        every = sorted(samples.indexes(held.given, scores).items())
        unsettled = [(index, id_) for index, id_ in every if id_ not in held.labels]
        chosen, names = (unsettled if disagreed else every)[offset : offset + first], self._names()
        rows = [_row(subject, held, names, id_, int(scores.position[index])) for index, id_ in chosen]
        return LabelledPage(len(every), len(unsettled), rows)

    @needs("viewer")
    def at(self, run: Ref, evaluator: str, positions: list[int]) -> list[LabelledRow]:
        """The same for the rows at some positions, labelled or not. One that has no result yet is left out."""
        check_page(len(positions))
        series = RunView(self._db, run).run.series_named(evaluator)
        subject, names = Subject.of(self._db, series.execution_id, series.key), self._names()
        known = np.array([each for each in positions if 0 <= each < 2**62], np.int64)
        with self._db.read() as tx:
            found = results.at(tx, series.execution_id, known, series.key)
        held = subject.held([each.id for each in found.values()])
        return [_row(subject, held, names, found[each].id, each) for each in positions if each in found]

    def _names(self) -> dict[int | None, str]:
        with self._db.read() as tx:
            return labels.authors(tx)
