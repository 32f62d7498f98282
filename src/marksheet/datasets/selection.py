"""Which rows of a dataset version a selection means."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.bitmaps import packed as packed
from marksheet.datasets.bitmaps import unpacked as unpacked
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput, choices, shown


def lots(keys: Iterable[str], seed: int) -> Indexes:
    """A random number for each key, which depends on nothing but the key and the seed.

    So the rows with the lowest lots stay the same when others are added or moved, and a larger sample holds a smaller.
    """
    from hashlib import blake2b

    salt = f"{seed} ".encode()
    return np.frombuffer(b"".join([blake2b(salt + key.encode(), digest_size=8).digest() for key in keys]), "<i8")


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
    if selection.numbers is not None:
        numbers, held = unpacked(selection.numbers), sum(splits.values())
        if not len(numbers) or numbers[-1] >= held:
            raise InvalidInput(f"The selection's numbers must name one or more of the version's {held:,} rows.")
        return len(numbers)
    if selection.sample is not None:
        raise InvalidInput("Only a run takes a sample. Ask for the first rows instead.")
    total = sum(count for split, count in splits.items() if includes(selection, split))
    return min(total, selection.rows or total)


def limit(selection: Selection) -> int | None:
    """After how many of the rows that `indexes` gives the selection ends."""
    return selection.rows if selection.numbers is None else None


def count_between(numbers: str, first: int, stop: int) -> int:
    low, high = np.searchsorted(unpacked(numbers), (first, stop))
    return int(high - low)


def indexes(rows: Rows, selection: Selection) -> Indexes:
    """The rows that the selection lists, or else those that are in its splits."""
    if selection.numbers is not None:
        listed = unpacked(selection.numbers)
        return np.flatnonzero(listed.take(np.searchsorted(listed, rows.numbers), mode="clip") == rows.numbers)
    if selection.splits is None:
        return np.arange(len(rows))
    wanted = {split: includes(selection, split) for split in set(rows.splits)}
    return np.flatnonzero([wanted[split] for split in rows.splits])


def selected(blocks: Iterable[StoredBlock], selection: Selection) -> Iterator[Rows]:
    left = limit(selection)
    for block in blocks:
        rows = Rows.of([block])
        chosen = indexes(rows, selection)[:left]
        yield rows.take(chosen)
        if left is not None and not (left := left - len(chosen)):
            return
