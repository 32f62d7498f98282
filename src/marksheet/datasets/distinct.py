"""The different values of a column, so that work is done once for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import ABSENT


def factorized(values: Sequence[Any]) -> tuple[list[Any], Indexes]:
    """The different values, and which of them each row has."""
    # As keys, 1 would be the same as true.
    if len(set(map(type, values)) - {type(None), type(ABSENT)}) > 1:
        return list(values), np.arange(len(values))
    try:
        codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        return list(values), np.arange(len(values))
    return list(codes), np.fromiter(map(codes.__getitem__, values), np.int64, len(values))
