"""Pairs of rows from a run that stopped when its gates were settled. The usual tests assume a size fixed in advance."""

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Interval
from marksheet.service.pairing.runs import Pairing
from marksheet.service.views import RunView
from marksheet.stats import betting
from marksheet.stats.scores import Floats
from marksheet.stats.settling import Sample


def turns_of(view: RunView) -> Indexes:
    assert view.run.until
    return betting.turns(view.run.rows, view.units(), view.run.until.seed)


def draws_whole(turns: Indexes, units: Indexes | None) -> bool:
    """Whether the rows of each unit share a turn."""
    if units is None:
        return True
    of_unit = np.zeros(units.max() + 1, np.int64)
    of_unit[units] = turns
    return bool((of_unit[units] == turns).all())


def interval(pairing: Pairing, pairs: Indexes, changes: Floats, reach: float) -> Interval | None:
    """Of the mean change on some pairs, none of which can exceed `reach`. It needs them to come in one random order."""
    sides = (pairing.base, pairing.cases.in_base), (pairing.new, pairing.cases.in_new)
    orders = [turns_of(view)[positions] for view, positions in sides if view.run.status == "decided"]
    if not np.array_equal(turns := orders[0], orders[-1]) or not draws_whole(turns, pairing.unit[1]):
        return None
    if not len(pairs) or not np.isfinite(reach) or np.abs(changes).max() > reach:
        return None
    values = np.full(len(turns), np.nan)
    values[pairs] = changes
    return Sample(turns, int(turns[pairs].max()) + 1).draws(values, (-reach, reach)).interval()
