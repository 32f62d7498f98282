"""Drawing on the terminal. Users' text enters only through `line` and `block`, which make it inert."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from marksheet.cli.output import printable, write


def line(text: str, style: str = "", limit: int = 300) -> Text:
    short = " ".join(text.split())
    return Text(printable(short if len(short) <= limit else f"{short[: limit - 1]}…"), style)


def block(text: str, style: str = "") -> Text:
    return Text(printable(text.replace("\r\n", "\n").rstrip()), style)


def when(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M")


def indented(content: RenderableType) -> Padding:
    # Padded text of no width is dropped, where a blank line was meant.
    return Padding(" " if content == "" else content, (0, 0, 0, 2), expand=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """A header that starts with ">" aligns its column right. Headers with no text give a table without them."""
    titles = [header.removeprefix(">") for header in headers]
    drawn = Table(box=None, pad_edge=False, show_header=any(titles), header_style="dim")
    for header, title in zip(headers, titles):
        drawn.add_column(title, justify="left" if header == title else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*(line(cell) if isinstance(cell, str) else cell for cell in row))
    return drawn


def console_for(wrap: bool) -> Console:
    """Without `wrap`, a file or a pipe gets each row of a table on one line, as `grep` needs it."""
    return Console(markup=False, emoji=False, highlight=False, width=None if wrap or sys.stdout.isatty() else 10_000)


def draw(*parts: RenderableType, wrap: bool = True) -> None:
    console = console_for(wrap)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    write("".join(f"{row.rstrip(' ')}\n" for row in captured.get().splitlines()))


def has_unicode() -> bool:
    return sys.stdout.encoding.lower().startswith("utf")
