"""Finding the header among the first rows of a CSV or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from marksheet.datasets import blocks
from marksheet.datasets.readers.chunk import refusal
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import choices, shown

SAMPLE_ROWS = 50
INDEX_NAME = "column_1"

_TITLE_ROWS = 10
_NUMBER = re.compile(r"[-+]?[\d.,]+")


class Row(NamedTuple):
    """A row that is not blank, from line `first` to line `last`."""

    first: int
    last: int
    cells: Sequence[str]

    @property
    def filled(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if cell.strip()}


def _covers(rows: Sequence[Row]) -> bool:
    """Whether the first row names every column in use. pandas leaves its index, the first column, without a name."""
    named = rows[0].filled | {0}
    return all(row.filled <= named for row in rows)


def position(rows: Sequence[Row], options: ReadOptions) -> int:
    """The index of the header: the first row, unless that cannot be one and is plainly a title."""
    if options.header_row is not None or _covers(rows):
        return 0
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if index and _covers(rows[index:]):
            titles, names = rows[:index], [row.cells[column].strip() for column in row.filled]
            apart = row.first > titles[-1].last + 1
            lone = all(len(title.filled) == 1 for title in titles)
            # One bare word may be the header of a single column whose cells lack their quotes.
            wordy = len(titles[0].cells) > 1 or " " in titles[0].cells[0].strip()
            named = len(set(names)) == len(names) > 1 and not any(map(_NUMBER.fullmatch, names))
            return index if named and (apart or (lone and wordy)) and index + 1 < len(rows) else 0
    return 0


def read(rows: Sequence[Row], options: ReadOptions) -> tuple[Row, tuple[str, ...], tuple[str, ...]]:
    """The header's row, the columns' names, and notes on how they were found."""
    index = position(rows, options)
    row, notes = rows[index], []
    if index:
        title = shown(" ".join(rows[0].cells).strip(), 40)
        notes.append(f"row {row.first} is the header, and the title above it ({title}) was skipped. See --header-row.")
    names = [cell.strip() for cell in row.cells]
    if names != list(row.cells):
        notes.append("spaces around the header's names were removed, but cells keep theirs.")
    if not names[0] and INDEX_NAME not in names and any(0 in below.filled for below in rows[index:]):
        names[0] = INDEX_NAME
        notes.append(f"the first column has no name, so it is called {INDEX_NAME!r}.")
    counts = Counter(filter(None, names))
    blocks.check_width(len(counts))
    for name, count in counts.items():
        if count > 1:
            remedy = "Rename one, or give --header-row if this is not the header."
            raise refusal(options, row.first, f"{count} columns are named {shown(name)}. {remedy}")
        if "\0" in name:
            raise refusal(options, row.first, "the header has NUL bytes. If it is UTF-16, give --encoding utf-16-le.")
    for name in options.types:
        if name not in counts:
            raise refusal(
                options, row.first, f"--type names {shown(name)}, which is no column. {choices(name, counts)}"
            )
    return row, tuple(names), tuple(notes)


def check_found(rows: Sequence[Row], options: ReadOptions) -> None:
    """Refuse a --header-row that points at nothing. The rows are those from there on."""
    if options.header_row is not None and (not rows or rows[0].first != options.header_row):
        raise refusal(options, options.header_row, "there is no header here. --header-row counts from 1.")
