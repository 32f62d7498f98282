"""Text that a spreadsheet would run as a formula gets an apostrophe in a CSV, as OWASP advises, and loses it on import.

A file from elsewhere may mean its apostrophes, so they are removed only where the header says that Marksheet added
them: by the column `MARKER`, or by being exactly that of results.
"""

import re

import pyarrow as pa

MARKER = "marksheet_escaped"
_RESULT_NAMES = ("id", "evaluator", "score", "label", "rationale", "error")
RESULT_HEADERS = (_RESULT_NAMES, (*_RESULT_NAMES, "metadata"))

# Text that looks escaped is escaped again, so that removing one apostrophe is always right.
_FORMULA = r"('*(?:[\t\n\f\r ]*[=+\-@]|[\t\r]))"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?([eE][+-]?\d+)?$"


def escaped(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A signed number is harmless, and stays a number."""
    from pyarrow import compute

    if column.type == pa.float64() or not compute.any(compute.match_substring_regex(column, f"^{_FORMULA}")).as_py():
        return column
    marked = compute.replace_substring_regex(column, f"^{_FORMULA}", r"'\1", max_replacements=1)
    return compute.if_else(compute.match_substring_regex(column, _SIGNED_NUMBER), column, marked)


def restored(column: pa.Array) -> pa.Array:
    from pyarrow import compute

    return compute.replace_substring_regex(column, f"^'{_FORMULA}", r"\1", max_replacements=1)


def restored_name(name: str) -> str:
    return re.sub(f"^'{_FORMULA}", r"\1", name)
