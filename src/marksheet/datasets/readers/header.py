"""Finding the header among the first rows of a CSV or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from marksheet.datasets import blocks, formulas
from marksheet.datasets.readers.chunk import refusal
from marksheet.datasets.text import field_named
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import choices, shown
from marksheet.model.remedies import remedy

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


def _are_names(row: Row) -> bool:
    names = [row.cells[column].strip() for column in row.filled]
    return len(set(names)) == len(names) > 1 and not any(map(_NUMBER.fullmatch, names))


def _heads_numbers(rows: Sequence[Row]) -> bool:
    """Whether the first row has a name above a column that holds only numbers."""
    columns = ([row.cells[n].strip() for row in rows[1:] if n in row.filled] for n in rows[0].filled)
    return any(cells and all(map(_NUMBER.fullmatch, cells)) for cells in columns)


def _rival(rows: Sequence[Row]) -> tuple[int, bool]:
    """Where else the header may be, though the first row would do, and whether that is plain. 0 if nowhere."""
    # Titles in B1 and below are as wide as the header of one column and an index.
    index = next((n for n, row in enumerate(rows[:_TITLE_ROWS]) if row.filled != {1}), 0) or 1
    if len(rows) < index + 2 or not _are_names(rows[index]) or not _covers(rows[index:]):
        return 0, False
    gaps = [below.first > above.last + 1 for above, below in pairwise(rows[index - 1 :])]
    apart, typed = gaps[0] and not all(gaps), _heads_numbers(rows[index:])
    if rows[0].filled == {1}:
        return index, apart or typed
    return index if apart and typed else 0, False


def position(rows: Sequence[Row], options: ReadOptions) -> int:
    """The index of the header: the first row, unless that is plainly a title."""
    if options.header_row is not None or formulas.MARKER in rows[0].cells:
        return 0
    if _covers(rows):
        index, plain = _rival(rows)
        return index if plain else 0
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if index and _covers(rows[index:]):
            titles = rows[:index]
            apart = row.first > titles[-1].last + 1
            lone = all(len(title.filled) == 1 for title in titles)
            # One bare word may be the header of a single column whose cells lack their quotes.
            wordy = len(titles[0].cells) > 1 or " " in titles[0].cells[0].strip()
            return index if _are_names(row) and (apart or (lone and wordy)) and index + 1 < len(rows) else 0
    return 0


def read(rows: Sequence[Row], options: ReadOptions) -> tuple[Row, tuple[str, ...], tuple[str, ...], bool]:
    """The header's row, the columns' names, notes on how they were found, and whether Marksheet escaped the cells."""
    index = position(rows, options)
    row, notes = rows[index], []
    has_marker = formulas.MARKER in row.cells
    if not index and options.header_row is None and not has_marker and _covers(rows) and (rival := _rival(rows)[0]):
        advice = f"Give {remedy('header_row', row.first)} or {remedy('header_row', rows[rival].first)}."
        raise refusal(options, row.first, f"this may be the header, or a title above it. {advice}")
    if index:
        title = shown(" ".join(rows[0].cells).strip(), 40)
        notes.append(
            f"row {row.first} is the header, and the title above it ({title}) was skipped. See {remedy('header_row')}."
        )
    names = [cell.strip() for cell in row.cells]
    if has_marker:
        names = list(map(formulas.restored_name, row.cells))
    elif names != list(row.cells):
        notes.append("spaces around the header's names were removed, but cells keep theirs.")
    if not names[0] and INDEX_NAME not in names and any(0 in below.filled for below in rows[index:]):
        names[0] = INDEX_NAME
        notes.append(f"the first column has no name, so it is called {INDEX_NAME!r}.")
    if names[0] == "context.span_id" and names[0] in names[1:] and INDEX_NAME not in names:
        # Phoenix's table has this as its index and as a column, and pandas writes both.
        names[0] = INDEX_NAME
    counts = Counter(filter(None, names))
    counts -= Counter([formulas.MARKER] * has_marker)
    blocks.check_width(len(counts))
    for name, count in counts.items():
        if count > 1:
            advice = f"Rename one, or give {remedy('header_row')} if this is not the header."
            raise refusal(options, row.first, f"{count} columns are named {shown(name)}. {advice}")
        if "\0" in name:
            advice = f"If it is UTF-16, give {remedy('encoding', 'utf-16-le')}."
            raise refusal(options, row.first, f"the header has NUL bytes. {advice}")
    for name in options.types:
        if field_named(name, counts) not in counts:
            raise refusal(
                options,
                row.first,
                f"{remedy('types')} names {shown(name)}, which is no column. {choices(name, counts)}",
            )
    return row, tuple(names), tuple(notes), has_marker or tuple(names) in formulas.RESULT_HEADERS


def check_found(rows: Sequence[Row], options: ReadOptions) -> None:
    """Refuse a `header_row` that points at nothing. The rows are those from there on."""
    if options.header_row is not None and (not rows or rows[0].first != options.header_row):
        raise refusal(options, options.header_row, f"there is no header here. {remedy('header_row')} counts from 1.")
