"""What changed between two versions of a dataset."""

import json
from collections.abc import Iterator

from rapidfuzz.distance import Prefix
from rich.text import Text

from marksheet.cli.views.screen import draw, line
from marksheet.model.curating import Difference, RowDifference

_CONTEXT = 30


def _lines(row: RowDifference) -> Iterator[Text]:
    if row.change != "changed":
        sign, style = ("+", "green") if row.change == "added" else ("-", "red")
        yield line(f"{sign} {row.id}  {json.dumps(row.after or row.before, ensure_ascii=False)}", style, 160)
        return
    yield line(f"~ {row.id}" + (f"  moved from {row.splits[0]} to {row.splits[1]}" if row.splits else ""), "bold")
    for name in row.before | row.after:
        old, new = (
            json.dumps(side[name], ensure_ascii=False) if name in side else "" for side in (row.before, row.after)
        )
        # A long value is shown from near its first difference.
        start = Prefix.similarity(old, new) - _CONTEXT if max(len(old), len(new)) > 100 else 0
        for sign, text, style in (("-", old, "red"), ("+", new, "green")):
            if text:
                yield line(f"    {sign} {name}: {'…' + text[start:] if start > 0 else text}", style, 160)


def difference(name: str, found: Difference) -> None:
    counts = f"{found.changed:,} changed, {found.added:,} added, {found.removed:,} removed, {found.kept:,} the same"
    parts = [line(f"{name}, from version {found.before} to {found.after}: {counts}", "bold")]
    for title, names in (("New fields", found.fields_added), ("Fields that are gone", found.fields_removed)):
        parts += [line(f"{title}: {', '.join(names)}")] if names else []
    if not found.by_id:
        parts.append(line("Rows are matched by content, since these versions number them differently.", "yellow"))
    parts += [each for row in found.rows for each in _lines(row)]
    if more := found.total - len(found.rows):
        parts.append(line(f"And {more:,} more. List them with --rows N or --json.", "dim"))
    draw(*parts)
