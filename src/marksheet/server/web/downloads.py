"""Files that a page offers."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, structs
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from marksheet.datasets import scratch

# File systems allow 255 bytes.
_NAME_BYTES = 200
_WORDED = {"text": "search", "version": "version", "min_score": "min", "max_score": "max", "bar": "score"}


def stem(name: str, query: Struct) -> str:
    """A name for the rows that meet a query, such as `nightly-exact_match-false-lowest`."""
    words = [name]
    for field in structs.fields(query):
        if (value := getattr(query, field.name)) != field.default:
            words += [_WORDED.get(field.name, ""), str(value).removesuffix(".0" * isinstance(value, float))]
    # A score's minus sign would be lost among the hyphens.
    text = re.sub(r"(?<!\S)-(?=\d)", "minus ", " ".join(words))
    return re.sub(r"[^\w.]+", "-", text).encode()[:_NAME_BYTES].decode(errors="ignore").strip("-.") or "rows"


def download(name: str, extension: str, write: Callable[[Path], object]) -> Response:
    """The file is written whole before any of it is sent, so that a failure is an error and not a short file."""
    folder = scratch.Folder()
    try:
        write(file := folder.path / f"download.{extension}")
    except BaseException:
        folder.close()
        raise
    return FileResponse(file, filename=f"{name}.{extension}", background=BackgroundTask(folder.close))
