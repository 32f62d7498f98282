"""Searches some of a run's rows for groups that fail, and confirms them on the others."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

import numpy as np
from msgspec import structs

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators.rules import Columns, Inapplicable, Matcher
from marksheet.model.benchmarks import Rule
from marksheet.service.explaining.traits import MOST_PATHS, Column, Steps, columns, steps_to, traits_of
from marksheet.service.views import RunView
from marksheet.stats.gathering import Evidence, Trait, joined
from marksheet.stats.scores import Mask

# The most failures that a search reads, and the most other rows.
_SEARCHED = 4000
# A long question has a long reference and long answers. Lengths that correlate this much tell a person one thing.
_ALIKE = 0.3
# Names under which logs keep what a grader said: as a flag, as an object, and less surely.
_FLAG = re.compile(r"(.*_)?(correct|passed|reward|verdict)", re.IGNORECASE)
_GRADING = re.compile(r"(reward|verdict|grading)s?(_(info|details))?", re.IGNORECASE)
_RESULT = re.compile(r"pass|success|score|grade|fail|match", re.IGNORECASE)

Candidate = dict[Rule, frozenset[object]]


class Search:
    """`positions` are those of the evidence's rows. The paths `hidden` are not looked at.

    Nor are those that hold a grader's results, unless they are `wanted`. They are listed in `results`.
    """

    def __init__(
        self, view: RunView, positions: Indexes, evidence: Evidence, hidden: Collection[str], wanted: Collection[str]
    ) -> None:
        self._wanted = [steps for text in wanted for steps in steps_to(view.path(text))]
        self.results: dict[str, None] = {}
        self._view, self._positions, self._evidence = view, positions, evidence
        self.hidden = [steps for text in hidden for steps in steps_to(view.path(text))]
        self._names = [name for name in view.version.fields if (name,) not in self.hidden]
        self.notes: dict[str, None] = {}

    def groups(self) -> list[tuple[Rule, Mask]]:
        """Each with the run's rows that meet it, strongest first."""
        evidence, (one, other) = self._evidence, self._evidence.halves()
        # Where rows are few, each half is searched in turn, so that less depends on how they were divided.
        turns = [(one, other), (other, one)] if len(one) <= _SEARCHED else [(self._sample(one), other)]
        found = [self._candidates(searched) for searched, _ in turns]
        masks = self._masks({rule: None for own in found for each in own for rule in each})
        counted = {rule: mask[self._positions] for rule, mask in masks.items()}
        confirmed: list[Candidate] = []
        for candidates, (_, unseen) in zip(found, turns):
            test = evidence.of(unseen)
            for rank, each in enumerate(candidates, 1):
                if each.keys() <= masks.keys() and test.confirms([counted[r][unseen] for r in each], rank, len(turns)):
                    confirmed.append(each)
        groups = [(each, joined([Trait(counted[r], about) for r, about in each.items()])) for each in confirmed]
        groups = sorted((each for each in groups if evidence.z(each[1].mask) > 0), key=lambda g: -evidence.z(g[1].mask))
        kept: list[list[Rule]] = []
        lengths: list[Mask] = []
        for index in evidence.distinct([trait for _, trait in groups]):
            rules, mask = list(groups[index][0]), groups[index][1].mask
            if all(rule.path.startswith("length(") for rule in rules):
                if any(np.corrcoef(mask, other)[0, 1] >= _ALIKE for other in lengths):
                    continue
                lengths.append(mask)
            kept.append(rules)
        return [
            (structs.replace(rules[0], also=tuple(rules[1:])), np.logical_and.reduce([masks[each] for each in rules]))
            for rules in kept
        ]

    def _sample(self, indexes: Indexes) -> Indexes:
        """Failures are drawn apart from the rest, so that rare ones are all seen."""
        shuffled = np.random.default_rng(0).permutation(indexes)
        failed = self._evidence.failed[shuffled]
        return np.sort(np.concatenate([shuffled[failed][:_SEARCHED], shuffled[~failed][:_SEARCHED]]))

    def _rows(self, positions: Indexes) -> Rows:
        return Rows([part for _, rows in self._view.rows_at(positions, self._names) for part in rows.parts])

    def _without_results(self, every: Iterable[Column], failed: Mask) -> Iterator[Column]:
        """That rows fail where a grader says that they do would crowd out all that the rows themselves show."""
        results: list[Steps] = []
        for column in every:
            if any(column.steps[: len(each)] == each for each in self._wanted):
                yield column
            elif not any(column.steps[: len(each)] == each for each in results):
                if _is_result(column, failed):
                    results.append(column.steps)
                    self.results[column.path] = None
                else:
                    yield column

    def _candidates(self, indexes: Indexes) -> list[Candidate]:
        evidence, rows = self._evidence.of(indexes), self._rows(self._positions[indexes])
        every = columns(rows, self._names, self._view.version.fields, self.hidden)
        found = list(islice(self._without_results(every, evidence.failed), MOST_PATHS + 1))
        if len(found) > MOST_PATHS:
            self.notes[f"The rows have over {MOST_PATHS} paths, and only the outermost were searched."] = None
        rules, traits = [], []
        for column in found[:MOST_PATHS]:
            for rule, trait in traits_of(column, evidence.failed):
                rules.append(rule)
                traits.append(trait)
        return [{rules[each]: traits[each].about for each in key} for key in evidence.search(traits)]

    def _masks(self, rules: Collection[Rule]) -> dict[Rule, Mask]:
        """By the code that gives a slice its rows. A rule that a slice would refuse is dropped."""
        matchers = {rule: Matcher(rule, self._view.version.fields) for rule in rules}
        parts: dict[Rule, list[Mask]] = {rule: [] for rule in rules}
        names = {name for each in matchers.values() for name in each.fields or ()}
        for rows in self._view.batches(names) if rules else ():
            shared: Columns = {}
            for rule in list(parts):
                try:
                    parts[rule].append(matchers[rule].mask(rows, shared))
                except Inapplicable as error:
                    self.notes[f"A rule on {rule.path} could not be tested. {error.message}"] = None
                    del parts[rule]
        return {rule: np.concatenate(own) for rule, own in parts.items() if any(each.any() for each in own)}


def _is_result(column: Column, failed: Mask) -> bool:
    name, values = str(column.steps[-1]), column.values
    if not all(value in (0, 1) for value in values):
        return bool(_GRADING.fullmatch(name)) and type(values[0]) is dict
    if _FLAG.fullmatch(name) or not _RESULT.search(name):
        return bool(_FLAG.fullmatch(name))
    flags, own = np.array(values, np.bool_), failed[column.owners]
    return bool(own.any() and not own.all() and abs(flags[own].mean() - flags[~own].mean()) >= 0.97)
