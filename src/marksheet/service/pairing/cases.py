"""Which rows of two runs are the same case. Ids or a key propose the pairs, and content must bear them out."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import ChangedCase, Matching
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.remedies import remedy
from marksheet.model.runs import Execution
from marksheet.service.pairing import fields, values
from marksheet.service.pairing.evidence import Evidence
from marksheet.service.pairing.results import RunResults
from marksheet.service.views import RunView, indexes_in
from marksheet.stats.scores import Mask
from marksheet.store import runs

_MOST_DOUBTS = 3
_SAY_KEY = f"name the field that identifies a case with {remedy('pair_by')}."


class Unrelated(InvalidInput):
    """Nothing shows that two runs are of the same cases."""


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
        base_results: RunResults | None = None,
    ) -> None:
        self.base, self.new, self.notes = base, new, list[str]()
        self.base_results, self.new_results = base_results or RunResults(base), RunResults(new)
        self._runs = f"Runs {base.run.id} and {new.run.id}"
        self.in_base, self.in_new = self._by_key(matching.pair_by) if matching.pair_by else self._by_id()
        same_rows = not _versions(base).isdisjoint(_versions(new))
        every = fields.compared_fields(base, new, evaluators, matching, same_rows)
        asked = [each for each in every if each.role in ("case", None)]
        masks = values.differences(base, new, [each.paths for each in asked], self.in_base, self.in_new)
        found = [Evidence(compared, mask, base, new) for compared, mask in zip(asked, masks)]
        # What is known to be the case is the likeliest proof, which spares a look at the rest.
        self._found = sorted(found, key=lambda each: (not each.compared.is_question, not each.is_case))
        if not same_rows and not matching.pair_by:
            self._refuse_moved()
            self._refuse_unrelated(needs_proof)
        self._changes = [each for each in found if each.is_case and each.share]
        self._doubts = [each for each in found if each.share and not each.is_case and self._may_be_case(each)]
        self.changed = self._any(self._changes)
        if self.changed.all():
            raise self._not_the_same(max(self._changes, key=lambda each: each.share))
        self._doubts = [each for each in self._doubts if (each.differs & ~self.changed).any()]
        doubtful = self._any(self._doubts) & ~self.changed
        if len(self._doubts) > _MOST_DOUBTS or 2 * doubtful.sum() > (~self.changed).sum():
            raise self._undecided()
        if self._doubts:
            self.notes.append(f"{self._doubt()} Those rows are counted, and the outcome is the same either way.")

    @cached_property
    def _question(self) -> Evidence | None:
        """The field that best shows that both runs were asked the same."""
        return next((each for each in self._found if each.shows_same_question), None)

    def _may_be_case(self, each: Evidence) -> bool:
        """Whether a field that differs, and that nothing decides, could be a question or a reference."""
        if each.compared.readers:
            return True
        if self._question is None:
            return (each.new.varies or each.base.varies) and not each.new.is_dates
        # Beside a known question, a text that is new on most rows is what a run made of that question.
        return (each.share <= 0.5 or not self._question.compared.is_question) and each.may_be_question

    def confirm(self, outcome: str, given: Callable[[Mask], str]) -> None:
        """Refuse unless an outcome holds whichever fields in doubt are the case's. `given` takes the changed pairs."""
        for size in range(1, len(self._doubts) + 1):
            if any(given(self.changed | self._any(some)) != outcome for some in combinations(self._doubts, size)):
                raise self._undecided()

    def _any(self, found: Sequence[Evidence]) -> Mask:
        mask: Mask = np.logical_or.reduce([np.zeros(len(self.in_new), np.bool_), *(each.differs for each in found)])
        return mask

    def ids(self, pairs: Indexes) -> list[str]:
        """What the new run calls some of the pairs."""
        found: list[str] = values.at(self.new_results.ids, self.in_new[pairs]).to_pylist()
        return found

    def _by_id(self) -> tuple[Indexes, Indexes]:
        before, after = self.base_results.ids, self.new_results.ids
        if before.equals(after):
            return np.arange(len(after)), np.arange(len(after))
        places = indexes_in(after, before)
        if (places < 0).any() and any(span.is_repeat for span in self.new.spans):
            # A trial that the base did not make is held against its first. Both are of one unit of sampling.
            sources = pa.chunked_array([rows.sources().id_array for rows in self.new.batches(())])
            places = np.where(places < 0, indexes_in(sources, before), places)
        if not (places >= 0).any():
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
            raise Unrelated(error.message) from None
        both = values.both_columns(self.base, self.new, paths)
        columns = [pa.chunked_array([*before.chunks, *after.chunks]) for before, after in both]
        codes, has_key = values.coded(columns), np.logical_and.reduce(list(map(arrays.valid, columns)))
        sides = (self.base, self.base_results, slice(count)), (self.new, self.new_results, slice(count, None))
        for view, results, own in sides:
            uses = np.bincount(codes[own][has_key[own]], minlength=len(codes))
            if (repeated := np.flatnonzero((uses[codes[own]] > 1) & has_key[own])).size:
                twins = values.at(results.ids, np.flatnonzero(codes[own] == codes[own][repeated[0]])[:2]).to_pylist()
                raise InvalidInput(
                    f"In run {view.run.id}, the rows {shown(twins[0])} and {shown(twins[1])} have the same {named}, so "
                    "that cannot pair rows. Pair by a field that is unique, or by several that are together."
                )
        place = np.full(len(codes), -1)
        place[codes[:count][has_key[:count]]] = np.flatnonzero(has_key[:count])
        if not ((places := place[codes[count:]]) >= 0).any():
            raise Unrelated(f"{self._runs} share no value of {named}. Score the same cases in both.")
        return places[places >= 0], np.flatnonzero(places >= 0)

    def _refuse_moved(self) -> None:
        """Refuse if most of the values that differ are in the base too, but in other rows."""
        numbered = self.base.version.numbered or self.new.version.numbered
        suspects = [
            each
            for each in self._found
            if each.differs.sum() > 1 and (each.new.may_be_question or (numbered and each.new.is_unique))
        ]
        # The likeliest key comes first, since the refusal suggests it. What no evaluator reads is not an answer.
        suspects.sort(key=lambda each: (-each.new.distinct, bool(each.compared.readers), not each.new.has_words))
        for each in suspects:
            steadier = (other for other in self._found if other.share < each.share / 2)
            trusted = (other for other in steadier if other.is_case or other.new.has_words)
            if any(other.new.distinct >= 0.9 * each.new.distinct for other in trusted):
                continue
            ((before, after),) = values.both_columns(self.base, self.new, [each.compared.paths])
            elsewhere = np.delete(np.arange(len(before)), self.in_base[~each.differs])
            moved = indexes_in(values.at(after, self.in_new[each.differs]), values.at(before, elsewhere)) >= 0
            if moved.mean() >= 0.5:
                name = shown(each.compared.name)
                raise InvalidInput(
                    f"{self._runs} have the same values of {name} under different ids: the rows were reordered, "
                    f"from row {self.in_new[each.differs][0] + 1:,} on. Pair them with "
                    f"{remedy('pair_by', each.compared.name)}, or give them ids that follow the case, with "
                    f"{remedy('id_field', 'FIELD')}."
                )

    def _refuse_unrelated(self, needs_proof: bool) -> None:
        for each in sorted(self._found, key=lambda each: -each.share):
            # An input that may be the output is left to the doubts, and so is a text beside references that agree.
            if each.disagrees and (each.is_case or (not each.compared.readers and each.may_be_question)):
                witnesses = (other for other in self._found if other.agrees)
                if not any((other.is_case and not each.is_case) or _is_telling(other) for other in witnesses):
                    raise self._not_the_same(each)
        if (needs_proof or self.base.version.numbered or self.new.version.numbered) and not self._is_proven():
            raise Unrelated(f"{self._runs}: no field shows that their rows are the same cases. If they are, {_SAY_KEY}")

    def _is_proven(self) -> bool:
        """Whether a field bears the pairs out, or several do together, as a task and the number of its trial do."""
        if any(each.agrees and (each.is_case or each.new.tells_apart) for each in self._found):
            return True
        equal = [each.compared.paths[1] for each in self._found if not each.share]
        return len(equal) > 1 and 2 * values.combinations(self.new, equal) > self.new.run.rows

    def _differing(self, each: Evidence) -> str:
        (example,) = self.ids(np.flatnonzero(each.differs)[:1])
        counts = f"{int(each.differs.sum()):,} of {len(each.differs):,} paired rows"
        return f"{shown(each.compared.name)} differs in {counts}, such as {shown(example)}"

    def _not_the_same(self, each: Evidence) -> Unrelated:
        return Unrelated(
            f"{self._runs} are not of the same cases: {self._differing(each)}. If each run makes its own, say so with "
            f"{remedy('output_fields')}. If the rows are paired wrongly, {_SAY_KEY}"
        )

    def _doubt(self) -> str:
        listed = "; ".join(map(self._differing, self._doubts[:5]))
        return f"{listed}. That may be a change of the output, or of the question or reference."

    def _undecided(self) -> InvalidInput:
        name = [self._doubts[0].compared.name] if len(self._doubts) == 1 else []
        return InvalidInput(
            f"{self._runs}: {self._doubt()} The outcome depends on which. For what the application made, say "
            f"{remedy('output_fields', *name)}. For a question or reference, say "
            f"{remedy('case_fields', *name)}."
        )

    def changes(self, listed: slice) -> list[ChangedCase]:
        pairs = np.flatnonzero(self.changed)[listed]
        return [
            ChangedCase(
                id_,
                list(dict.fromkeys(each.compared.name for each in self._changes if each.differs[pair])),
                int(self.in_base[pair]),
                int(self.in_new[pair]),
            )
            for id_, pair in zip(self.ids(pairs), pairs)
        ]


def _is_telling(each: Evidence) -> bool:
    return each.new.has_words and each.new.tells_apart


def _versions(view: RunView) -> set[int]:
    """The version that was scored and any that its task read, which differ only in what the task wrote."""
    with view.db.read() as tx:
        return {view.version.id, runs.setting(tx, view.run.id)[1] or view.version.id}
