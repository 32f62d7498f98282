"""Standard output, standard error and the exit status."""

import os
import re
import sys
from typing import Any

import msgspec

from marksheet.model.remedies import worded

GATE_FAILED = 1
REFUSED = 2
INCOMPLETE = 3

# Control characters and bidirectional overrides, with which text could redraw or reorder the screen.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text that a terminal will show and not obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def tell(message: str) -> None:
    """Say something that is not the command's data."""
    print(printable(worded(message, "command")), file=sys.stderr)


def write(text: str, encoding: str | None = None) -> None:
    """Print the command's data. A reader that has left, as `head` does, changes neither the work nor the status."""
    try:
        sys.stdout.buffer.write(text.encode(encoding or sys.stdout.encoding, "replace"))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # The interpreter flushes once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_json(value: Any) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    write(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n", "utf-8")
