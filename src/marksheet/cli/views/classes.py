"""The figures of a classification, and confusion matrices."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from marksheet.cli.views.screen import indented, line, table
from marksheet.model.classes import MACRO_F1, Classes, Confusion
from marksheet.model.runs import series_name
from marksheet.stats.wording import figure, span

LABELS_SHOWN = 8
CLASSES_SHOWN = 30


def lines(found: Classes) -> Iterator[RenderableType]:
    title = [line(series_name(found.evaluator, MACRO_F1), "bold cyan"), Text(figure(found.macro_f1, False), "bold")]
    yield ""
    yield Text("  ").join(title + ([Text(f"(95% interval {span(found.ci, False)})")] if found.ci else []))
    yield from map(indented, _details(found))


def _details(found: Classes) -> Iterator[RenderableType]:
    def shares(*values: float | None) -> list[str]:
        return ["-" if value is None else f"{value:.4f}" for value in values]

    rows: list[list[str | Text]] = [
        [line(one.name, limit=40), f"{one.rows:,}", *shares(one.precision, one.recall, one.f1)]
        for one in found.classes[:CLASSES_SHOWN]
    ]
    rows.append([Text("macro average", "dim"), "", *shares(found.macro_precision, found.macro_recall, found.macro_f1)])
    yield table(["Class", ">Rows", ">Precision", ">Recall", ">F1"], rows)
    if len(found.classes) > CLASSES_SHOWN:
        yield Text(f"There are {len(found.classes):,} classes. --json gives them all.", "dim")
    if found.confusion:
        yield from ("", matrix(found.confusion, "Expected \\ Predicted", len(found.classes)))
    yield from (line(note, "dim", 1000) for note in found.notes)


def matrix(confusion: Confusion, corner: str, truths: int | None = None) -> RenderableType:
    """Only the first `truths` labels have a row."""
    if len(confusion.labels[:truths]) > LABELS_SHOWN:
        return Text(f"The confusion matrix has {len(confusion.labels):,} labels. --json gives it.", "dim")
    labels = [line(label, limit=16).plain for label in confusion.labels]
    rows = [
        [Text(label), *(Text(f"{count:,}", "bold" if i == j else "") for j, count in enumerate(counts))]
        for i, (label, counts) in enumerate(zip(labels[:truths], confusion.counts))
    ]
    return table([corner, *(f">{label}" for label in labels)], rows)
