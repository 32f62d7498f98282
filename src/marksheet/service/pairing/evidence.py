"""How a field differs between the paired rows of two runs, and what kind of thing it holds.

A kind is worked out from every row, and only if a decision turns on it, since that costs more than the comparison.
"""

from functools import cached_property

from marksheet.datasets.arrays import Indexes
from marksheet.evaluators.paths import Path
from marksheet.service.pairing import values
from marksheet.service.pairing.fields import ComparedField
from marksheet.service.views import RunView
from marksheet.stats.scores import Mask

_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,+\- ]*[A-Z]{0,4})?$"
_WORDS = r"\S\s+\S|[^\x00-\x7f]"


def _chance(counts: Indexes) -> float:
    """How often two rows taken at random have the same value."""
    return float((counts**2).sum() / counts.sum() ** 2)


class Column:
    """One run's values at a path."""

    def __init__(self, view: RunView, path: Path) -> None:
        self._view, self._path = view, path

    @cached_property
    def varies(self) -> bool:
        return values.varies(self._view, self._path)

    @cached_property
    def is_dates(self) -> bool:
        return not values.any_text(self._view, self._path, like=".", unlike=_DATE)

    @cached_property
    def has_words(self) -> bool:
        return values.any_text(self._view, self._path, like=_WORDS, unlike=_DATE)

    @cached_property
    def _counts(self) -> tuple[Indexes, Indexes]:
        return values.counts(self._view, self._path)

    @property
    def distinct(self) -> int:
        return len(self._counts[0])

    @property
    def chance(self) -> float:
        return _chance(self._counts[0])

    @property
    def is_unique(self) -> bool:
        return self.distinct == self._view.run.rows

    def _are_apart(self, counts: Indexes) -> bool:
        return bool(2 * len(counts) > counts.sum()) or (self.has_words and _chance(counts) < 0.1)

    @property
    def tells_apart(self) -> bool:
        return self._are_apart(self._counts[0])

    @property
    def may_be_question(self) -> bool:
        """Whether it has words that tell apart the rows that have any value."""
        return self.has_words and self._are_apart(self._counts[1])


class Evidence:
    def __init__(self, compared: ComparedField, differs: Mask, base: RunView, new: RunView) -> None:
        self.compared, self.differs, self.share = compared, differs, int(differs.sum()) / len(differs)
        self.is_case = compared.role == "case"
        self.base, self.new = Column(base, compared.paths[0]), Column(new, compared.paths[1])

    @property
    def agrees(self) -> bool:
        """At least halfway from chance to full agreement, which is a kappa of 0.5."""
        if not self.share:
            return len(self.differs) == 1 or self.new.varies
        return self.share <= 0.5 and self.share <= (1 - self.new.chance) / 2

    @property
    def disagrees(self) -> bool:
        return self.share > 0.1 and not self.agrees

    @property
    def may_be_question(self) -> bool:
        return self.new.may_be_question or (self.share > 0 and self.base.may_be_question)

    @property
    def shows_same_question(self) -> bool:
        """A reference does not, since a question can be rewritten and keep its answer."""
        if self.compared.is_question:
            return self.agrees and (self.new.tells_apart or self.new.chance < 0.1)
        return not self.is_case and self.agrees and self.new.has_words and self.new.tells_apart
