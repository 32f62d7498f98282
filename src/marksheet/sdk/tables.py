"""Runs and comparisons as tables to be read, in a notebook or in a test report."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from marksheet.client import comparisons as words
from marksheet.model.analysis import Comparison
from marksheet.model.runs import Run

_ROWS_SHOWN = 10


class Table(NamedTuple):
    """Every part is plain text."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def lines(self) -> list[str]:
        rows = [self.headers, *self.rows] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*rows)]
        body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return [self.caption, *(f"  {line}" for line in (*body, *self.notes))]

    def html(self) -> str:
        rows = "".join(_row("td", row) for row in self.rows)
        table = f"<table><caption>{escape(self.caption)}</caption>{_row('th', self.headers)}{rows}</table>"
        return with_notes(table, self.notes)


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"


def with_notes(html: str, notes: Iterable[str]) -> str:
    # The classes keep a notebook from reading dollar signs as mathematics.
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}{paragraphs}</div>'


def of_run(run: Run) -> Table:
    rows = []
    for series in run.series:
        own = series.summary
        interval = " to ".join(words.level(bound, own.pass_rate) for bound in own.ci) if own.ci else "-"
        counts = (f"{count:,}" for count in (own.scored, own.abstained, own.errors))
        rows.append([series.name, words.level(own.mean, own.pass_rate), interval, *counts])
    notes = [run.reason] if run.reason else []
    notes += [f"{series.name}: {series.summary.note}" for series in run.series if series.summary.note]
    notes += [
        f"{step.name}, {group.count:,} in error, as in row {group.example_id}: {group.message}"
        for step in run.everything
        for group in step.summary.common_errors
    ]
    headers = ["Evaluator", "Mean", "95% interval", "Scored", "Abstained", "Errors"]
    return Table(f"{words.title(run)} on {run.dataset}: {run.status}", headers, rows, notes)


def of_comparison(found: Comparison, base: Run, new: Run) -> Table:
    rows = [
        [
            one.name,
            words.level(one.base, one.pass_rate),
            words.level(one.new, one.pass_rate),
            words.change(one, one.pass_rate),
            words.interval(one, one.pass_rate),
            f"{one.paired:,}",
            one.verdict,
        ]
        for one in found.evaluators
    ]
    headers = ["Evaluator", "Base", "New", "Change", "95% interval", "Paired", "Verdict"]
    return Table(f"{words.title(new)} against {words.title(base)}", headers, rows, words.notes(found))


def of_regressions(found: Comparison) -> list[Table]:
    return [
        Table(
            f"{one.name}: {len(worst)} of {one.regressed:,} regressed, worst first",
            ["Row", "Base", "New"],
            [[row.id, *words.scores(row, one.pass_rate)] for row in worst],
        )
        for one in found.evaluators
        if (worst := one.regressions[:_ROWS_SHOWN])
    ]
