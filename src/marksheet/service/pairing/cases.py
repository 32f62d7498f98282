"""Which rows of two runs are the same case. Ids or a key propose the pairs, and content must bear them out."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.model.analysis import ChangedCase, Matching
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.runs import Execution
from marksheet.service.pairing import fields, values
from marksheet.service.views import RunView, indexes_in
from marksheet.stats.scores import Mask
from marksheet.store import runs

_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,+\- ]*[A-Z]{0,4}")
_WORDS = re.compile(r"\S\s+\S|[^\x00-\x7f]")
_MOST_DOUBTS = 3
_SAY_KEY = "name the field that identifies a case with --pair-by FIELD (`pair_by` in a gate or in Python)."
_SAY_OUTPUT = "--output-field FIELD (`output_fields` in a gate or in Python)"


class Unrelated(InvalidInput):
    """Nothing shows that two runs are of the same cases."""


class _Evidence:
    """How one subject differs between the paired rows, and what kind of thing it holds."""

    def __init__(self, subject: fields.Subject, differs: Mask, sample: Rows) -> None:
        self.subject, self.differs, self.share = subject, differs, float(differs.mean())
        counts = Counter(map(values.text_of, subject.paths[1].values(sample)))
        filled = [text for text in counts if text]
        self.distinct = len(counts)
        self.is_unique = self.distinct == len(sample)
        # How often two rows taken at random have the same value.
        chance = sum(count * count for count in counts.values()) / len(sample) ** 2
        self.is_prose = 2 * sum(bool(_WORDS.search(text)) and not _DATE.fullmatch(text) for text in filled) > len(
            filled
        )
        self.tells_apart = 2 * self.distinct > len(sample) or (self.is_prose and chance < 0.1)
        # At least halfway from chance to full agreement, which is a kappa of 0.5.
        self.agrees = self.share <= (1 - chance) / 2 and (chance < 1 or len(sample) == 1)
        self.disagrees = self.share > max((1 - chance) / 2, 0.1)

    @property
    def is_case(self) -> bool:
        return self.subject.role == "case"

    @property
    def may_be_question(self) -> bool:
        return self.is_prose and self.tells_apart


class Cases:
    """`in_base` and `in_new` are the positions of the paired rows.

    A pair is `changed` if its question or reference differs. It is in doubt if a field differs that may be either
    that or an output. With `needs_proof`, equal ids alone are not enough.
    """

    def __init__(
        self,
        base: RunView,
        new: RunView,
        evaluators: Sequence[tuple[Execution, Execution]],
        matching: Matching,
        needs_proof: bool = False,
    ) -> None:
        self.base, self.new, self.notes = base, new, list[str]()
        self._runs = f"Runs {base.run.id} and {new.run.id}"
        self.in_base, self.in_new = self._by_key(matching.pair_by) if matching.pair_by else self._by_id()
        sample = values.sample(new)
        subjects = fields.subjects(base, new, evaluators, matching, sample)
        same_rows = not _versions(base).isdisjoint(_versions(new))
        asked = [
            each
            for each in subjects
            if each.role in ("case", None) and not (same_rows and each.paths[0] == each.paths[1])
        ]
        masks = values.differences(base, new, [each.paths for each in asked], self.in_base, self.in_new)
        found = [_Evidence(subject, mask, sample) for subject, mask in zip(asked, masks)]
        is_checked = not same_rows and not matching.pair_by
        if is_checked:
            self._refuse_moved(found)
        for _, execution in evaluators:
            self._find_output(execution.name, subjects, found)
        found = [each for each in found if each.subject.role != "output"]
        if is_checked:
            self._refuse_unrelated(found, needs_proof)
        self._changes = [each for each in found if each.is_case and each.share]
        self._doubts = [
            each
            for each in found
            if each.share and not each.is_case and (each.subject.readers or (each.may_be_question and each.agrees))
        ]
        self.changed = self._any(self._changes)
        if self.changed.all():
            raise self._not_the_same(max(self._changes, key=lambda each: each.share))
        self._doubts = [each for each in self._doubts if (each.differs & ~self.changed).any()]
        doubtful = self._any(self._doubts) & ~self.changed
        if len(self._doubts) > _MOST_DOUBTS or 2 * doubtful.sum() > (~self.changed).sum():
            raise self._undecided()
        if self._doubts:
            self.notes.append(f"{self._doubt()} Those rows are counted, and the outcome is the same either way.")

    def confirm(self, outcome: str, given: Callable[[Mask], str]) -> None:
        """Refuse unless an outcome holds whichever fields in doubt are the case's. `given` takes the changed pairs."""
        for size in range(1, len(self._doubts) + 1):
            if any(given(self.changed | self._any(some)) != outcome for some in combinations(self._doubts, size)):
                raise self._undecided()

    def _any(self, found: Sequence[_Evidence]) -> Mask:
        mask: Mask = np.logical_or.reduce([np.zeros(len(self.in_new), np.bool_), *(each.differs for each in found)])
        return mask

    @cached_property
    def _new_ids(self) -> pa.ChunkedArray:
        return _ids(self.new)

    def ids(self, pairs: Indexes) -> list[str]:
        """What the new run calls some of the pairs."""
        found: list[str] = values.at(self._new_ids, self.in_new[pairs]).to_pylist()
        return found

    def _by_id(self) -> tuple[Indexes, Indexes]:
        before, after = _ids(self.base), self._new_ids
        if before.equals(after):
            return np.arange(len(after)), np.arange(len(after))
        if not ((places := indexes_in(after, before)) >= 0).any():
            raise Unrelated(
                f"{self._runs} share no id: one starts with {shown(before[0].as_py())}, and the other with "
                f"{shown(after[0].as_py())}. If they are of the same cases, {_SAY_KEY}"
            )
        return places[places >= 0], np.flatnonzero(places >= 0)

    def _by_key(self, key: Sequence[str]) -> tuple[Indexes, Indexes]:
        named, count = " and ".join(map(shown, key)), self.base.run.rows
        try:
            paths = [(self.base.path(text), self.new.path(text)) for text in key]
        except InvalidInput as error:
            raise Unrelated(str(error)) from None
        codes, has_key = np.zeros(count + self.new.run.rows, np.int64), np.ones(count + self.new.run.rows, np.bool_)
        for before, after in values.both_columns(self.base, self.new, paths):
            column = pa.chunked_array([*before.chunks, *after.chunks])
            has_key &= arrays.valid(column)
            codes = np.unique(codes * len(codes) + indexes_in(column, column), return_inverse=True)[1]
        for view, own in ((self.base, slice(count)), (self.new, slice(count, None))):
            uses = np.bincount(codes[own][has_key[own]], minlength=len(codes))
            if (repeated := np.flatnonzero((uses[codes[own]] > 1) & has_key[own])).size:
                twins = values.at(_ids(view), np.flatnonzero(codes[own] == codes[own][repeated[0]])[:2]).to_pylist()
                raise InvalidInput(
                    f"In run {view.run.id}, the rows {shown(twins[0])} and {shown(twins[1])} have the same {named}, so "
                    "that cannot pair rows. Pair by a field that is unique, or by several that are together."
                )
        place = np.full(len(codes), -1)
        place[codes[:count][has_key[:count]]] = np.flatnonzero(has_key[:count])
        if not ((places := place[codes[count:]]) >= 0).any():
            raise Unrelated(f"{self._runs} share no value of {named}. Score the same cases in both.")
        return places[places >= 0], np.flatnonzero(places >= 0)

    def _refuse_moved(self, found: Sequence[_Evidence]) -> None:
        """Refuse if most of the values that differ are in the base too, but in other rows."""
        numbered = self.base.version.numbered or self.new.version.numbered
        # The likeliest key comes first, since the refusal suggests it. What no evaluator reads is not an answer.
        for each in sorted(found, key=lambda each: (-each.distinct, bool(each.subject.readers), not each.is_prose)):
            if each.differs.sum() < 2 or not (each.may_be_question or (numbered and each.is_unique)):
                continue
            trusted = (other for other in found if other.is_prose or other.is_case)
            if any(other.distinct >= 0.9 * each.distinct and other.share < each.share / 2 for other in trusted):
                continue
            ((before, after),) = values.both_columns(self.base, self.new, [each.subject.paths])
            elsewhere = np.delete(np.arange(len(before)), self.in_base[~each.differs])
            moved = indexes_in(values.at(after, self.in_new[each.differs]), values.at(before, elsewhere)) >= 0
            if moved.mean() >= 0.5:
                name = shown(each.subject.name)
                raise InvalidInput(
                    f"{self._runs} have the same values of {name} under different ids: the rows were reordered, "
                    f"from row {self.in_new[each.differs][0] + 1:,} on. Pair them with --pair-by {name} (`pair_by` in "
                    "a gate or in Python), or give them ids that follow the case, with --id FIELD."
                )

    def _find_output(self, reader: str, subjects: Sequence[fields.Subject], found: Sequence[_Evidence]) -> None:
        """An evaluator reads an output. If nothing says which, and just one of its inputs differs, it is that one."""
        inputs = [each for each in subjects if reader in each.readers]
        if any(each.role == "output" for each in inputs or subjects):
            return
        unknown = [each for each in found if not each.subject.role and (not inputs or reader in each.subject.readers)]
        if len(differing := [each.subject for each in unknown if each.share]) == 1:
            differing[0].role = "output"
            if len(unknown) > 1:
                name = shown(differing[0].name)
                self.notes.append(f"Of what {reader} reads, only {name} differs, so that is taken as the output.")

    def _refuse_unrelated(self, found: Sequence[_Evidence], needs_proof: bool) -> None:
        witnesses = [each for each in found if each.agrees and (each.tells_apart or each.is_case)]
        if any(each.may_be_question for each in witnesses):
            return
        # Another field that differs throughout may be a second output, if the references show the cases to be the same.
        has_reference = any(each.is_case for each in witnesses)
        for each in sorted(found, key=lambda each: -each.share):
            if each.disagrees and (each.is_case or (each.may_be_question and not has_reference)):
                raise self._not_the_same(each)
        if not witnesses and (needs_proof or self.base.version.numbered or self.new.version.numbered):
            raise Unrelated(f"{self._runs}: no field shows that their rows are the same cases. If they are, {_SAY_KEY}")

    def _differing(self, each: _Evidence) -> str:
        (example,) = self.ids(np.flatnonzero(each.differs)[:1])
        counts = f"{int(each.differs.sum()):,} of {len(each.differs):,} paired rows"
        return f"{shown(each.subject.name)} differs in {counts}, such as {shown(example)}"

    def _not_the_same(self, each: _Evidence) -> Unrelated:
        return Unrelated(
            f"{self._runs} are not of the same cases: {self._differing(each)}. If each run makes its own, say so with "
            f"{_SAY_OUTPUT}. If the rows are paired wrongly, {_SAY_KEY}"
        )

    def _doubt(self) -> str:
        listed = "; ".join(map(self._differing, self._doubts[:5]))
        return f"{listed}. That may be a change of the output, or of the question or reference."

    def _undecided(self) -> InvalidInput:
        return InvalidInput(
            f"{self._runs}: {self._doubt()} The outcome depends on which. Name what the application made with "
            f"{_SAY_OUTPUT}, and a question or reference with --case-field FIELD (`case_fields`)."
        )

    def changes(self, listed: slice) -> list[ChangedCase]:
        pairs = np.flatnonzero(self.changed)[listed]
        return [
            ChangedCase(
                id_,
                list(dict.fromkeys(each.subject.name for each in self._changes if each.differs[pair])),
                int(self.in_base[pair]),
                int(self.in_new[pair]),
            )
            for id_, pair in zip(self.ids(pairs), pairs)
        ]


def _versions(view: RunView) -> set[int]:
    """The version that was scored and any that its task read, which differ only in what the task wrote."""
    with view.db.read() as tx:
        return {view.version.id, runs.setting(tx, view.run.id)[1] or view.version.id}


def _ids(view: RunView) -> pa.ChunkedArray:
    if whole := next((each for each in view.run.executions if each.summary.done == view.run.rows), None):
        return view.scores(whole, ("position", "id")).table["id"]
    return pa.chunked_array([rows.id_array for rows in view.batches(())])
