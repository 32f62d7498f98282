"""The outputs that labels are asked or given for, and which stored labels hold for them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from msgspec import structs

from marksheet.datasets.rows import Rows
from marksheet.evaluators import shown
from marksheet.evaluators.kinds import kind_of
from marksheet.model.benchmarks import Label
from marksheet.model.datasets import DatasetVersion
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.labels import Asker, Given, Held, Question, Showing
from marksheet.model.output_configs import OutputConfig
from marksheet.service import opinions
from marksheet.stats.truth import Terms
from marksheet.store import datasets, labels
from marksheet.store.database import Database
from marksheet.store.reading import rows_by_id


def same_evaluator(one: Asker, other: Asker) -> bool:
    first, second = (kind_of(each.definition).planned(each.mapping) for each in (one, other))
    return (first, one.mapping.literal_mapping) == (second, other.mapping.literal_mapping)


@dataclass
class Subject:
    """One question about the rows of one version, as one evaluator reads them. It may have no evaluator yet."""

    db: Database
    question: Question
    version: DatasetVersion
    asker: Asker | None

    @classmethod
    def of(cls, db: Database, execution_id: int, key: str | None) -> Self:
        with db.read() as tx:
            if (asked := labels.asked(tx, execution_id, key)) is None:
                raise NotFound(f"There is no execution {execution_id}.")
            version = datasets.version(tx, asked.version_id)
        return cls(db, Question(asked.dataset_id, asked.question, key), version, asked.asker)

    @cached_property
    def showings(self) -> dict[int, Showing]:
        with self.db.read() as tx:
            every = labels.showings_of(tx, self.question.dataset_id, self.question.key)
        return {
            each.id: each
            for each in every
            if each.question == self.question.name or any(self.asks(each.question, asker) for asker in each.askers)
        }

    @property
    def questions(self) -> set[str]:
        return {self.question.name, *(each.question for each in self.showings.values())}

    def asks(self, question: str, asker: Asker) -> bool:
        """Whether labels for that question, as that evaluator asked it, answer this one.

        The very same evaluator under another name does, since that is how a rename looks in a command or a config
        file. But two names that one run used are two questions.
        """
        if question == self.question.name:
            return True
        if self.asker is None or not same_evaluator(self.asker, asker):
            return False
        with self.db.read() as tx:
            return question not in labels.asked_beside(tx, self.question)

    def _revised_since(self, showing: Showing) -> bool:
        return not all(self.asker and same_evaluator(self.asker, each) for each in showing.askers)

    def _reads_like(self, other: Asker) -> bool:
        fields = self.version.fields
        return self.asker is not None and shown.Reading(self.asker, fields).is_like(shown.Reading(other, fields))

    def rows(self, ids: Collection[str]) -> Iterator[Rows]:
        return rows_by_id(self.db, self.version, ids, None)

    def inputs(self, rows: Rows, asker: Asker | None = None) -> list[shown.Inputs]:
        asker = asker or self.asker
        return shown.Reading(asker, self.version.fields).inputs(rows) if asker else [{}] * len(rows)

    def digests(self, ids: Collection[str]) -> dict[str, str]:
        return {id_: shown.digest(row) for rows in self.rows(ids) for id_, row in zip(rows.ids, rows.objects())}

    def stamps(self, ids: Collection[str]) -> dict[str, str]:
        """For each of these rows, a digest of all that a person who labels it is shown."""
        asker = self.asker
        return {
            id_: shown.stamp(datapoint, inputs, asker.output) if asker else ""
            for rows in self.rows(ids)
            for id_, datapoint, inputs in zip(rows.ids, rows.objects(), self.inputs(rows))
        }

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.question.name, self.asker.output if self.asker else OutputConfig())

    def held(self, ids: Collection[str] | None = None) -> Held:
        """Of one person's labels that hold for a row the newest counts, and one given under this name comes first."""
        with self.db.read() as tx:
            given = labels.given(tx, self.showings, ids)
        found, broken = Held(seen={each.datapoint_id: each.id for each in given}), set[int]()
        others = {id_ for id_, each in self.showings.items() if each.question != self.question.name}
        given.sort(key=lambda each: each.showing_id not in others)
        doubts = self._doubts(given)
        translations = {id_: _Translation(each.askers, self.asker) for id_, each in self.showings.items()}
        revised = {id_ for id_, each in self.showings.items() if self._revised_since(each)}
        holding, adoptable = defaultdict[str, list[Given]](list), defaultdict[str, list[Given]](list)
        for each in given:
            id_, differing = each.datapoint_id, doubts.get((each.showing_id, each.datapoint_id), frozenset())
            label = None if differing is None else translations[each.showing_id].meaning(each.value, differing)
            if label is not None:
                holding[id_].append(each if label is each.value else structs.replace(each, value=label))
                continue
            found.lapsed.add(id_)
            broken.add(each.showing_id)
            if differing is not None:
                adoptable[id_].append(structs.replace(each, value=translations[each.showing_id].named(each.value)))
        for id_, own in holding.items():
            found.given[id_] = standing = own if len(own) == 1 else opinions.standing(own)
            if counts := opinions.counting(standing, self.terms):
                found.labels[id_] = counts.value
            if revised and all(each.showing_id in revised for each in standing):
                found.revised.add(id_)
            if broken and all(each.showing_id in broken for each in own):
                found.remnant.add(id_)
        found.lapsed.difference_update(holding)
        found.adoptable.update((id_, opinions.standing(own)) for id_, own in adoptable.items() if id_ not in holding)
        return found

    def _doubts(self, given: list[Given]) -> dict[tuple[int, str], frozenset[int] | None]:
        """By showing and row: which of its askers judged other values, or None if the row or the output is another."""
        sure = {
            id_
            for id_, each in self.showings.items()
            if each.version_id == self.version.id and all(map(self._reads_like, each.askers))
        }
        doubtful: dict[str, list[Given]] = defaultdict(list)
        for each in given:
            if each.showing_id not in sure:
                doubtful[each.datapoint_id].append(each)
        found: dict[tuple[int, str], frozenset[int] | None]
        found = {(each.showing_id, id_): None for id_, own in doubtful.items() for each in own}
        for rows in self.rows(doubtful):
            now, then = self.inputs(rows), dict[int, list[list[shown.Inputs]]]()
            for index, (id_, datapoint) in enumerate(zip(rows.ids, rows.objects())):
                for each in doubtful[id_]:
                    showing = self.showings[each.showing_id]
                    if shown.digest(datapoint, showing.fields) != each.digest:
                        continue
                    if showing.id not in then:
                        then[showing.id] = [self.inputs(rows, asker) for asker in showing.askers]
                    possible = [inputs[index] for inputs in then[showing.id]]
                    if possible and all(shown.other_outputs(inputs, now[index]) for inputs in possible):
                        continue
                    same = (shown.same_outputs(inputs, now[index], showing.fields) for inputs in possible)
                    found[showing.id, id_] = frozenset(number for number, holds in enumerate(same) if not holds)
        return found


class _Translation:
    """The labels that were on offer in a showing, against those that are now."""

    def __init__(self, then: list[Asker], now: Asker | None) -> None:
        self._terms, self._now = [Terms("", asker.output) for asker in then], now
        self._same = [now is None or shown.on_offer(each.output) == shown.on_offer(now.output) for each in then]

    def _possible(self, value: Label) -> dict[int, str | None]:
        """The askers that could have been given a value, with the label that it stands for in each."""
        found = {}
        for number, terms in enumerate(self._terms):
            try:
                answer = terms.truth(value, "")
            except InvalidInput:
                continue
            found[number] = answer.label if answer and terms.closed else None
        return found

    def named(self, value: Label) -> Label:
        """A score as the label that it stood for."""
        names = set(self._possible(value).values())
        return (names.pop() if len(names) == 1 else None) or value

    def meaning(self, value: Label, differing: frozenset[int]) -> Label | None:
        """What a value says about the outputs now, or None unless it holds whichever asker it was given for."""
        if not differing and all(self._now is None or each.output == self._now.output for each in self._terms):
            return value
        possible = self._possible(value)
        holds = len(set(possible.values())) == 1 and all(self._same[n] and n not in differing for n in possible)
        return self.named(value) if holds else None
