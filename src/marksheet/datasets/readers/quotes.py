"""Which bytes of a CSV are inside quotes, found without a loop over its cells."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from marksheet.datasets.readers.source import line_breaks, line_end


class Quotes:
    """The runs of quote marks in text that starts at the start of a row.

    An even run changes nothing. An odd run that follows a separator opens a quoted cell, or closes the open one.
    Any other odd run closes the open cell or, as in `5" nail`, is ordinary text: either way it ends outside.
    """

    def __init__(self, data: bytes, delimiter: str) -> None:
        self._data, self._codes = data, np.frombuffer(data, np.uint8)
        self._separates = np.zeros(256, np.bool_)
        self._separates[list(f"{delimiter}\r\n".encode())] = True
        marks = np.flatnonzero(self._codes == ord('"'))
        self._starts = marks[np.diff(marks, prepend=-2) > 1]
        self._stops = marks[np.diff(marks, append=len(data) + 1) > 1] + 1
        odd = (self._stops - self._starts) & 1 == 1
        self._leading = self._separates[self._codes[self._starts - 1]] | (self._starts == 0)
        flips = np.cumsum(odd & self._leading)
        since_reset = flips - np.maximum.accumulate(np.where(odd & ~self._leading, flips, 0))
        # Entry n is the state after n runs.
        self._inside: NDArray[np.bool_] = np.concatenate(([False], since_reset & 1 == 1))

    def last_row_end(self) -> int:
        """The end of the last whole row, or 0."""
        for runs in np.flatnonzero(~self._inside)[::-1]:
            start = int(self._stops[runs - 1]) if runs else 0
            if end := line_end(self._data, start, int(self._starts[runs]) if runs < len(self._starts) else None):
                return end
        return 0

    def unclosed(self) -> int | None:
        """Where the first quoted cell starts that does not end with a quote at the end of a cell."""
        closes = (self._inside[:-1] | self._leading) & ~self._inside[1:]
        ends_cell = self._separates[self._codes.take(self._stops, mode="clip")] | (self._stops == len(self._data))
        faults = np.flatnonzero(np.append(closes & ~ends_cell, self._inside[-1]))
        if not len(faults):
            return None
        return int(self._starts[np.flatnonzero(~self._inside[: faults[0] + 1])[-1]])

    def rows(self, line: int) -> Iterator[tuple[int, bytes]]:
        """Each row that is not an empty line, with the number of its line. This is slow, and serves messages."""
        ends = np.flatnonzero((self._codes == ord("\n")) | (self._codes == ord("\r")))
        ends = ends[~self._inside[np.searchsorted(self._starts, ends)]]
        start = counted = 0
        for end in (*ends.tolist(), len(self._data)):
            if end > start:
                line, counted = line + line_breaks(self._data[counted:start]), start
                yield line, self._data[start:end]
            start = end + 1
