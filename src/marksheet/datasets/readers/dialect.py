"""A CSV's delimiter and first rows."""

import csv
import re
from collections.abc import Sequence

from marksheet.datasets.readers import header
from marksheet.datasets.readers.chunk import refusal
from marksheet.datasets.readers.header import Row
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.remedies import remedy

_DELIMITERS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE | re.ASCII)


def _sample(lines: Sequence[str], skip: int, delimiter: str) -> list[Row]:
    """The first rows, as far as they are well formed."""
    reader, rows, first = csv.reader(lines[skip:], delimiter=delimiter, strict=True), list[Row](), skip + 1
    try:
        for cells in reader:
            row = Row(first, skip + reader.line_num, cells)
            first = row.last + 1
            if row.filled:
                rows.append(row)
            if len(rows) == header.SAMPLE_ROWS:
                break
    except csv.Error:
        pass
    return rows


def _fit(rows: Sequence[Row], options: ReadOptions) -> tuple[int, bool]:
    """How many rows are as wide as a header of several columns, titles included, and whether all below it are."""
    index = header.position(rows, options) if rows else 0
    agree = [len(row.cells) == len(rows[index].cells) > 1 for row in rows]
    return sum(agree), all(agree[index:])


def _likeliest(lines: Sequence[str], skip: int, options: ReadOptions) -> str:
    usual = "\t" if options.format == "tsv" else ","
    samples = {delimiter: _sample(lines, skip, delimiter) for delimiter in _DELIMITERS}
    fits = {delimiter: _fit(rows, options) for delimiter, rows in samples.items()}
    most = max(count for count, _ in fits.values())
    # Commas in a title and in decimals may divide most rows of a semicolon file alike, but not its header.
    ranks = {delimiter: (whole and 2 * count > most, count) for delimiter, (count, whole) in fits.items()}
    best = [delimiter for delimiter, rank in ranks.items() if rank == max(ranks.values())]
    if not most:
        for delimiter, rows in samples.items():
            widths = {len(row.cells) for row in rows[len(rows) // 2 :]}
            if delimiter != usual and len(rows) > 2 and len(widths) == 1 and widths != {1}:
                advice = (
                    f"Give {remedy('header_row')} if it is a title, "
                    f"or {remedy('delimiter', usual)} if the file has one column."
                )
                raise refusal(
                    options, rows[0].first, f"this has one cell, but {delimiter!r} divides the rest. {advice}"
                )
        return usual
    if "\t" in best or len(best) == 1:
        return "\t" if "\t" in best else best[0]
    either = " or ".join(map(repr, best))
    problem = f"the delimiter may be {either}. Say which with {remedy('delimiter')}."
    raise refusal(options, samples[best[0]][0].first, problem)


def sniff(lines: Sequence[str], first: int, options: ReadOptions) -> tuple[str, list[Row]]:
    """The delimiter, and the first rows from line `first` on."""
    declared = _DECLARATION.fullmatch(lines[0]) if lines else None
    skip = max(first - 1, bool(declared))
    delimiter = {"\\t": "\t", "tab": "\t"}.get(options.delimiter or "", options.delimiter)
    if delimiter is None:
        delimiter = declared[1] if declared else _likeliest(lines, skip, options)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise InvalidInput(
            f"{options.filename}: {shown(delimiter)} cannot be a delimiter. "
            f"Give {remedy('delimiter')} one character, or tab."
        )
    return delimiter, _sample(lines, skip, delimiter)
