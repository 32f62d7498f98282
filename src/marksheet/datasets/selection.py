"""Which rows of a dataset version a selection means."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput, choices, shown


def canonical(split: str) -> str:
    return "valid" if split == "validation" else split


def includes(selection: Selection, split: str) -> bool:
    return selection.splits is None or canonical(split) in map(canonical, selection.splits)


def size(selection: Selection, splits: Mapping[str, int]) -> int:
    """How many rows a selection has. One that names an unknown split, or no row, is refused."""
    for split in selection.splits or ():
        if canonical(split) not in map(canonical, splits):
            raise InvalidInput(f"The dataset has no split {shown(split)}. {choices(split, splits)}")
    if selection.splits == ():
        raise InvalidInput(f"The list of splits is empty. {choices('', splits)}")
    if selection.rows is not None and selection.rows < 1:
        raise InvalidInput(f"The number of rows must be 1 or more, not {selection.rows}.")
    total = sum(count for split, count in splits.items() if includes(selection, split))
    return min(total, selection.rows or total)


def indexes(rows: Rows, selection: Selection) -> Indexes:
    """The rows that are in the selection's splits."""
    if selection.splits is None:
        return np.arange(len(rows))
    wanted = {split: includes(selection, split) for split in set(rows.splits)}
    return np.flatnonzero([wanted[split] for split in rows.splits])


def selected(blocks: Iterable[StoredBlock], selection: Selection) -> Iterator[Rows]:
    left = selection.rows
    for block in blocks:
        rows = Rows.of([block])
        chosen = indexes(rows, selection)[:left]
        yield rows.take(chosen)
        if left is not None and not (left := left - len(chosen)):
            return
