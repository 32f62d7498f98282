"""Evaluators against ground truth."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views.classes import matrix
from marksheet.cli.views.runs import heading
from marksheet.cli.views.screen import draw, indented, line, table
from marksheet.datasets.text import as_text
from marksheet.model.analysis import Agreement, Corrected, Interval, People
from marksheet.model.errors import counted
from marksheet.model.labels import LabelledRow, Opinion
from marksheet.model.runs import Run
from marksheet.stats.wording import figure, span


def report(run: Run, found: list[Agreement], truth: str | None = None) -> None:
    parts: list[RenderableType] = [*heading(run)]
    for one in found:
        title = [line(one.name, "bold cyan")]
        if one.accuracy is not None:
            title += _rate("accuracy", one.accuracy, one.ci)
        elif one.mean_absolute_error is not None:
            title.append(Text(f"mean absolute error {figure(one.mean_absolute_error, False)}", "bold"))
        parts += ["", Text("  ").join(title), *map(indented, _details(one))]
        for doing, words in _next_steps(run, one, truth):
            parts.append(indented(line(f"{doing}: marksheet {shlex.join(words)}", "dim", 1000)))
    draw(*parts)


def _next_steps(run: Run, one: Agreement, truth: str | None) -> Iterator[tuple[str, list[str]]]:
    series = str(run.id), one.name
    if one.disagreed:
        yield "To see them", ["label", "list", *series, "--disagreed"]
    if one.adoptable:
        yield "To adopt them", ["label", "adopt", *series]
    if one.disputed and run.series_named(one.name).kind == "LLM":
        yield "To learn from the disputes", ["improve", *series, *(["--truth", truth] if truth else [])]
    if one.revised:
        yield "If the question is new", ["label", "new-question", *series]


def _rate(name: str, rate: float, ci: Interval | None) -> list[Text]:
    return [Text(f"{name} {figure(rate, True)}", "bold"), *([Text(f"(95% interval {span(ci, True)})")] if ci else [])]


def _details(one: Agreement) -> Iterator[RenderableType]:
    rows = counted(one.n, "row")
    yield f"{rows} compared" if one.accuracy is None else f"Agrees on {one.agreed:,} of {rows}"
    if one.errors or one.abstained:
        yield Text(f"Left out: {counted(one.errors, 'error')}, {one.abstained:,} abstained", "yellow")
    measures = {"kappa": one.kappa, "macro F1": one.macro_f1, "Pearson": one.pearson, "Spearman": one.spearman}
    if known := [f"{name} {value:.4f}" for name, value in measures.items() if value is not None]:
        yield ", ".join(known)
    yield from (line(note, "dim", 1000) for note in one.notes)
    if one.corrected:
        yield from _corrected(one.corrected)
    if one.people:
        yield from _people(one.people)
    if one.confusion and one.n:
        yield from ("", matrix(one.confusion, "Truth \\ Evaluator"))
    if one.disputes:
        disputes = [[line(text, limit=30) for text in (row.id, row.truth, row.predicted)] for row in one.disputes]
        yield from ("", table(["In dispute", "Truth", "Evaluator"], disputes))
        for row in one.disputes:
            yield from ("", line(f"{row.id}: the truth is {row.truth}, the evaluator says {row.predicted}", "bold"))
            yield from (indented(line(f"{name}: {as_text(value)}")) for name, value in row.shown())
            if row.rationale:
                yield indented(line(f"Rationale: {row.rationale}", "dim", 600))
        if one.accuracy is not None and (others := one.n - one.agreed - len(disputes)) > 0:
            yield Text(f"and {others:,} more, which --disputes lists", "dim")


def _corrected(found: Corrected) -> Iterator[RenderableType]:
    yield ""
    if found.rate is not None:
        yield Text("  ").join(_rate("Corrected pass rate", found.rate, found.ci))
    if found.uncorrected is not None:
        yield f"The evaluator alone says {figure(found.uncorrected, True)}"
    yield f"{found.labelled:,} of the {found.drawn:,} rows drawn at random are labelled"
    if found.note:
        yield line(found.note, "dim", 1000)


def _person(name: str | None) -> str:
    return "(local user)" if name is None else name


def _people(found: People) -> Iterator[RenderableType]:
    yield ""
    yield Text("  ").join(_rate("Agreement between people", found.agreed / found.n, found.ci))
    yield f"All gave the same label on {found.agreed:,} of the {counted(found.n, 'row')} that several labelled"
    rows: list[list[str | Text]] = [
        [
            line(f"{_person(pair.one)} and {_person(pair.other)}"),
            f"{pair.n:,}",
            f"{pair.agreed:,}",
            "undefined" if pair.kappa is None else f"{pair.kappa:.4f}",
        ]
        for pair in found.pairs
    ]
    yield table(["People", ">Rows", ">Agreed", ">Kappa"], rows)


def labelled(rows: list[LabelledRow]) -> None:
    def said(each: Opinion) -> str:
        return f"{_person(each.author)}{' settled on' if each.settles else ':'} {as_text(each.label)}"

    cells = [
        [
            line(row.id, limit=40),
            Text("not settled", "yellow") if row.label is None else line(as_text(row.label), limit=30),
            line(", ".join(map(said, row.opinions))),
        ]
        for row in rows
    ]
    draw(table(["Row", "Truth", "Given by"], cells))
