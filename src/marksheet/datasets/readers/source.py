"""A file's bytes: decompressed, turned into UTF-8, and cut between rows."""

import codecs
import gzip
import io
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO

import numpy as np

from marksheet.datasets.readers.chunk import oversized, refusal
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.remedies import remedy

_GZIP = b"\x1f\x8b"
_NAME_ENCODING = f"Name the file's encoding with {remedy('encoding')}"


class _Filled:
    """Reads that are short only at the end, from a pipe or a socket too."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self._ahead = read, b""

    def peek(self, size: int) -> bytes:
        parts, length = [self._ahead] if self._ahead else [], len(self._ahead)
        while length < size and (part := self._read(size - length)):
            parts.append(part)
            length += len(part)
        self._ahead = b"".join(parts)
        return self._ahead[:size]

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        self._ahead = self._ahead[size:]
        return data


class Source(_Filled):
    """The content of a stream that may be compressed. A compressed one is known by its first bytes."""

    # Arrow asks this of a stream.
    closed = False

    def __init__(self, stream: BinaryIO, options: ReadOptions) -> None:
        self._options = options
        raw = _Filled(stream.read)
        self._unzipped = gzip.GzipFile(fileobj=raw, mode="rb") if raw.peek(2) == _GZIP else None  # type: ignore[call-overload]
        super().__init__(self._inflate if self._unzipped else raw.read)

    def _inflate(self, size: int) -> bytes:
        assert self._unzipped
        try:
            data: bytes = self._unzipped.read(size)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InvalidInput(
                f"{self._options.filename}: the gzip data is damaged or cut short ({error}). Copy the file again."
            ) from None
        return data

    @contextmanager
    def spooled(self) -> Iterator[IO[bytes]]:
        """The content as a file that can seek, for formats whose index is at the end."""
        with tempfile.TemporaryFile() as file:
            file.writelines(iter(lambda: self.read(limits.MB), b""))
            file.seek(0)
            yield file


class Text(_Filled):
    """A source as UTF-8 without a byte-order mark. What claims to be UTF-8 is checked later, by `decoded`."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._options = options
        try:
            # Unlike `codecs.lookup`, this refuses codecs that are not text encodings.
            io.TextIOWrapper(io.BytesIO(), options.encoding)
        except (LookupError, ValueError):
            raise InvalidInput(
                f"{remedy('encoding')} {shown(options.encoding)} is not a text encoding. Try utf-8, cp1252 or utf-16."
            ) from None
        if codecs.lookup(options.encoding).name in ("utf-8", "utf-8-sig"):
            super().__init__(source.read)
        else:
            recoded = self._recoded(source)
            super().__init__(lambda _: next(recoded, b""))
        if self.peek(3) == codecs.BOM_UTF8:
            self.read(3)

    def _recoded(self, source: Source) -> Iterator[bytes]:
        decoder, line, more = codecs.getincrementaldecoder(self._options.encoding)(), 1, True
        while more:
            more = bool(data := source.read(limits.MB))
            try:
                text = decoder.decode(data, final=not more).encode()
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(error.encoding, "replace").encode()
                raise _undecodable(self._options, line + line_breaks(before), error) from None
            except UnicodeError as error:
                raise refusal(self._options, line, f"{error}. {_NAME_ENCODING}.") from None
            line += line_breaks(text)
            if text:
                yield text

    def pieces(self, boundary: Callable[[bytes], int], line: int = 1) -> Iterator[tuple[bytes, int]]:
        """Pieces with their first line's number. `boundary` gives the end of the last whole row, or 0."""
        data, size = b"", limits.BLOCK_BYTES
        while len(data := data + self.read(size - len(data))) == size:
            if end := boundary(data):
                piece, data = data[:end], data[end:]
                yield piece, line
                line += line_breaks(piece)
            elif size > limits.ROW_BYTES:
                raise oversized(self._options, line + line_breaks(data[: len(data) - len(data.lstrip())]))
            size = limits.BLOCK_BYTES if len(data) < limits.BLOCK_BYTES else min(2 * len(data), limits.ROW_BYTES + 1)
        if data:
            yield data, line


def line_breaks(data: bytes) -> int:
    # Several times faster than bytes.count, and every byte of a file passes through here.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) or data.count(b"\r")


def line_end(data: bytes, start: int = 0, stop: int | None = None) -> int:
    """The end of the last line that is surely whole, or 0. A final CR may be half of a CRLF."""
    stop = len(data) if stop is None else stop
    return data.rfind(b"\n", start, stop) + 1 or data.rfind(b"\r", start, min(stop, len(data) - 1)) + 1


def decoded(data: bytes, options: ReadOptions, line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise _undecodable(options, line + line_breaks(data[: error.start]), error) from None


def _undecodable(options: ReadOptions, line: int, error: UnicodeDecodeError) -> InvalidInput:
    return refusal(
        options,
        line,
        f"byte 0x{error.object[error.start]:02x} is not valid {options.encoding}. "
        f"{_NAME_ENCODING}, such as cp1252 or utf-16.",
    )
