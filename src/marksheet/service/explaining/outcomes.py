"""What there is to explain: the rows that failed, or those that regressed."""

from typing import NamedTuple

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Matching
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Series
from marksheet.service.context import Ref
from marksheet.service.failures import verdicts
from marksheet.service.pairing import baselines
from marksheet.service.pairing.differences import regressed
from marksheet.service.views import RunView
from marksheet.stats.scores import Mask


class Outcomes(NamedTuple):
    """The ascending `positions` of the rows that could have failed, whether each did, and its unit of sampling."""

    positions: Indexes
    failed: Mask
    units: Indexes | None
    trial_of: str | None
    against: int | None
    notes: list[str]


def outcomes(view: RunView, series: Series, against: Ref | None = None, matching: Matching = Matching()) -> Outcomes:
    if against is None:
        judged, failed = verdicts(view, series)
        positions, units = np.flatnonzero(judged), view.units()
        left = view.size - len(positions)
        notes = [f"Rows with an error, an abstention or no result do not count: {left:,}."] if left else []
        if units is None:
            return Outcomes(positions, failed[positions], None, None, None, notes)
        return Outcomes(positions, failed[positions], units[positions], view.trial_of, None, notes)
    pairing = baselines.paired_with(view, against, matching, other_than=view.run.id)
    if pairing.base.run.id == view.run.id:
        raise InvalidInput(f"Run {view.run.id} cannot have regressed against itself. Name an earlier run.")
    could, worse, improved = regressed(pairing, series)
    pairs = np.flatnonzero(could)
    pairs = pairs[np.argsort(pairing.cases.in_new[pairs], kind="stable")]
    trial_of, units = pairing.unit
    notes = [f"Rows that improved: {improved:,}.", *pairing.cases.notes]
    own = None if units is None else units[pairs]
    return Outcomes(pairing.cases.in_new[pairs], worse[pairs], own, trial_of, pairing.base.run.id, notes)
