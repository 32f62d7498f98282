"""The macro F1 of two runs on the same cases."""

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Difference
from marksheet.model.runs import Series
from marksheet.service.classes import Classified
from marksheet.service.pairing.runs import Pairing
from marksheet.stats import classes
from marksheet.stats.classes import NONE, Answers
from marksheet.stats.paired import conclusion


class PairedAnswers:
    """A row that one run has as an error keeps the true class that the other shows, and counts as unanswered."""

    def __init__(self, pairing: Pairing, base: Series, new: Series) -> None:
        first = Classified(pairing.base, base)
        before = first.answers.at(pairing.cases.in_base)
        after = Classified(pairing.new, new, first.codes).answers.at(pairing.cases.in_new)
        self._sides = [
            Answers(np.where(own.truth == NONE, other.truth, own.truth), own.given)
            for own, other in ((before, after), (after, before))
        ]
        self._units, self._stopped_early = pairing.unit[1], "decided" in (base.status, new.status)

    def difference(self, pairs: Indexes) -> Difference:
        if not len(pairs):
            return Difference(paired=0)
        sides = [side.at(pairs) for side in self._sides]
        change, ci, p = classes.macro_f1(sides, None if self._units is None else self._units[pairs])
        if self._stopped_early:
            ci = p = None
        base, new = map(classes.macro_f1_value, sides)
        was_right, is_right = (side.truth == side.given for side in sides)
        return Difference(
            paired=len(pairs),
            base=base,
            new=new,
            difference=change,
            ci=ci,
            p=p,
            improved=int((is_right & ~was_right).sum()),
            regressed=int((was_right & ~is_right).sum()),
            verdict=conclusion(ci, "MAXIMIZE"),
        )
