"""Files of spans, in two passes: the spans of each chunk are put aside on disk, and then read a trace at a time."""

import hashlib
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets import blocks
from marksheet.datasets.otel import otlp_json
from marksheet.datasets.otel import rows as trace_rows
from marksheet.datasets.otel.spans import Span
from marksheet.datasets.readers import phoenix
from marksheet.datasets.readers.chunk import SIGNALS, Chunk, Parsed, SpanLayout, refusal
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.model import limits
from marksheet.model.datasets import DatasourceFacts, ReadOptions
from marksheet.model.errors import InvalidInput, TooLarge, shown
from marksheet.model.remedies import remedy

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[list[Span]]).decode


def mixed(options: ReadOptions) -> InvalidInput:
    return InvalidInput(
        f"{options.filename} has both spans and other rows. Put them in two files, or give {remedy('keep_spans')}."
    )


def spans_of(chunk: Chunk, parsed: Parsed, layout: SpanLayout) -> Parsed:
    """The spans in a chunk's rows, by trace."""
    stored = [StoredBlock(block.narrow, block.wide, DatasourceFacts(), 0) for block in parsed.blocks]
    rows, notes = Rows.of(stored).objects(as_typed=True), dict.fromkeys(parsed.notes)
    if layout == "otlp":
        are_exports = {row.keys() <= set(SIGNALS) for row in rows if row}
        # Cells are text, and a row with other fields only carries an export.
        if chunk.names or True not in are_exports:
            return parsed
        if False in are_exports:
            raise mixed(chunk.options)
    by_trace = defaultdict[str, list[Span]](list)
    for index, row in enumerate(rows):
        try:
            found = _exported(row, notes) if layout == "otlp" else [phoenix.span(row, bool(chunk.names))]
        except (InvalidInput, TooLarge) as error:
            problem = f"{error.message} To read the file as it is, give {remedy('keep_spans')}."
            # Where the rows of a document were written out as lines, those lines are not the file's.
            if chunk.format == "jsonl" and (chunk.options.format == "jsonl" or chunk.data.count(b"\n")):
                lines = [number for number, line in enumerate(chunk.data.splitlines(), chunk.start) if line.strip()]
                raise refusal(chunk.options, lines[index], problem) from None
            raise InvalidInput(f"{chunk.options.filename}: {problem}") from None
        for span in found:
            by_trace[span.trace_id].append(span)
    return Parsed([], list(notes), {trace: _encode(spans) for trace, spans in by_trace.items()})


def _exported(export: dict[str, Any], notes: dict[str, None]) -> list[Span]:
    batch = otlp_json.read(_encode({"resourceSpans": export.get("resourceSpans")}))
    if batch.rejected:
        raise InvalidInput(batch.reason)
    if export.get("resourceMetrics"):
        notes["its metrics were skipped."] = None
    if logs := export.get("resourceLogs"):
        notes["log records were skipped, except those that hold a model's messages in a trace."] = None
        return batch.spans + otlp_json.read(_encode({"resourceLogs": logs})).spans
    return batch.spans


class Gathering:
    """Memory holds only where each part of a trace lies on disk."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._file = options, tempfile.TemporaryFile()  # noqa: SIM115
        self._digests, self._ends = bytearray(), array("q", [0])
        self._notes = {
            f"{options.filename} holds spans, so each trace became one row. To read the file as it is, give "
            f"{remedy('keep_spans')}.": None
        }

    def add(self, piece: Parsed) -> None:
        if piece.blocks:
            raise mixed(self._options)
        self._notes.update(dict.fromkeys(piece.notes))
        for trace, data in (piece.spans or {}).items():
            self._digests += hashlib.blake2b(trace.encode(), digest_size=16).digest()
            self._ends.append(self._ends[-1] + self._file.write(data))

    def notes(self) -> list[str]:
        return list(self._notes)

    def _traces(self) -> Iterator[bytes]:
        """Each as an array of its parts, in the order of their first spans."""
        _, firsts, traces = np.unique(np.frombuffer(self._digests, "S16"), return_index=True, return_inverse=True)
        order = np.argsort(ranks := firsts[traces], kind="stable")
        for start, stop in pairwise(np.flatnonzero(np.diff(ranks[order], prepend=-1, append=-1))):
            parts, size = [], 0
            for number in order[start:stop]:
                self._file.seek(self._ends[number])
                parts.append(self._file.read(self._ends[number + 1] - self._ends[number]))
                if (size := size + len(parts[-1])) > limits.ROW_BYTES:
                    raise _oversized(self._options, _decode(b"[%b]" % parts[0])[0][0].trace_id)
            yield b"[%b]" % b",".join(parts)

    def chunks(self) -> Iterator[Chunk]:
        lines, size = list[bytes](), 0
        for trace in self._traces():
            lines.append(trace)
            # A row repeats some of what its spans hold.
            if (size := size + len(trace)) >= limits.BLOCK_BYTES * 2 // 3 or len(lines) == limits.BLOCK_ROWS:
                yield Chunk("jsonl", self._options, b"\n".join(lines), 1, traces=True)
                lines, size = [], 0
        if lines:
            yield Chunk("jsonl", self._options, b"\n".join(lines), 1, traces=True)

    def close(self) -> None:
        self._file.close()


def _oversized(options: ReadOptions, trace: str) -> InvalidInput:
    most = limits.ROW_BYTES // limits.MB
    return InvalidInput(f"{options.filename}: the trace {shown(trace)} is over {most} MB. Take its spans out.")


def parse(chunk: Chunk) -> Parsed:
    rows, notes = [], set[str]()
    for line in chunk.data.split(b"\n"):
        spans = [span for part in _decode(line) for span in part]
        if all(span.log for span in spans):
            notes.add("log records of traces that have no span here were skipped.")
            continue
        rows.append(row := trace_rows.row(spans))
        if len(line) > limits.BLOCK_BYTES and len(_encode(row)) > limits.ROW_BYTES:
            raise _oversized(chunk.options, row["id"])
        if not row["complete"]:
            notes.add("some traces lack their root span. They are kept, with `complete` false.")
    return Parsed([blocks.from_rows(rows)] if rows else [], sorted(notes))
