"""Several runs in one table."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from marksheet.cli.views.screen import console_for, draw, line, table
from marksheet.client import standings as words
from marksheet.model.standings import Contest, Standing, Standings

_STYLES = {"best": "bold green", "tied": "green", "behind": "dim"}


def report(found: Standings) -> None:
    parts: list[RenderableType] = []
    for each in _tables(found):
        parts += ["", each] if parts else [each]
    below = [
        *(line(text, "dim", 1000) for text in words.key(found)),
        *(line(note, "yellow", 1000) for note in words.remarks(found)),
    ]
    if below:
        parts += ["", *below]
    draw(*parts, wrap=False)


def _tables(found: Standings) -> list[Table]:
    """One table if the screen is wide enough. Otherwise the columns that do not fit go on below."""
    names = [line(run.name, "bold", 60) for run in found.runs]
    ids = [Text(str(run.run)) for run in found.runs]
    rest = [(f">{title}", list(map(Text, cells))) for title, cells in words.measures(found).items()]
    console = console_for(wrap=False)

    def drawn(columns: Sequence[tuple[str, list[Text]]]) -> Table:
        headers, cells = zip((">Run", ids), ("Name", names), *columns)
        return table(headers, zip(*cells))

    parts: list[list[tuple[str, list[Text]]]] = []
    for columns in [*([_column(found, each)] for each in found.evaluators), rest]:
        unlimited = console.options.update_width(10_000)
        if parts and console.measure(drawn(parts[-1] + columns), options=unlimited).maximum <= console.width:
            parts[-1] += columns
        else:
            parts.append(columns)
    return list(map(drawn, parts))


def _column(found: Standings, contest: Contest) -> tuple[str, list[Text]]:
    scores = [run.score(contest.name) for run in found.runs]
    means, intervals = (max(len(text(each)) for each in scores) for text in (words.mean, words.interval))

    def cell(score: Standing | None) -> Text:
        interval = f"({words.interval(score)})" if words.interval(score) else ""
        rank = (score and score.rank) or ""
        return Text.assemble(
            (words.mean(score).rjust(means), "bold"),
            (f" {interval:{intervals + 2}} ", "dim"),
            (rank, _STYLES.get(rank, "")),
        )

    # A name that starts with ">" would be taken for an alignment.
    return line(words.heading(contest), limit=80).plain.replace(">", " >", contest.name[0] == ">"), [*map(cell, scores)]
