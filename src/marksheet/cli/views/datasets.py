"""Datasets, listed and one at a time."""

from rich.console import RenderableType

from marksheet.cli.json_output import field_types
from marksheet.cli.views.evaluators import link_table
from marksheet.cli.views.screen import draw, line, table, when
from marksheet.model.benchmarks import Slice, SliceSize
from marksheet.model.datasets import Dataset, DatasetVersion
from marksheet.model.links import Link


def listing(datasets: list[Dataset]) -> None:
    if not datasets:
        draw("No datasets yet. Add one with: marksheet dataset import FILE")
        return
    rows = [(one.name, *(_version(one.version) if one.version else ("", "0", ""))) for one in datasets]
    draw(table(["Dataset", ">Version", ">Rows", "Imported"], rows))


def details(dataset: Dataset, versions: list[DatasetVersion], links: list[Link]) -> None:
    parts: list[RenderableType] = [line(dataset.name, "bold")]
    if dataset.description:
        parts.append(line(dataset.description))
    if current := dataset.version:
        fields = [(name, ", ".join(kinds)) for name, kinds in field_types(current).items()]
        splits = [(name, f"{rows:,}") for name, rows in current.splits.items()]
        history = [(*_version(one), one.source, "current" if one.id == current.id else "") for one in versions]
        parts += ["", table(["Field", "Holds"], fields), "", table(["Split", ">Rows"], splits)]
        parts += ["", table([">Version", ">Rows", "Made", "From", ""], history)]
    if links:
        parts += ["", link_table(links)]
    draw(*parts)


def slices(found: list[tuple[Slice, SliceSize]]) -> None:
    if not found:
        draw("No slices yet. Make one with: marksheet slice create DATASET NAME --where RULE")
        return
    rows = [
        (
            one.name,
            one.rule.text if one.rule else "by id",
            "-" if size.rows is None else f"{size.rows:,}",
            one.description,
        )
        for one, size in found
    ]
    notes = [line(f"{one.name}: {size.note}", "yellow") for one, size in found if size.note]
    draw(table(["Slice", "Rule", ">Rows", "Description"], rows), *notes)


def _version(version: DatasetVersion) -> tuple[str, str, str]:
    return str(version.number), f"{version.rows:,}", when(version.created_at)
