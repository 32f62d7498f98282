"""`marksheet label`."""

import shlex
from pathlib import Path
from typing import Any

import click

from marksheet.cli import options
from marksheet.cli.output import tell, write_json
from marksheet.cli.progress import Bars
from marksheet.cli.startup import opened
from marksheet.model.errors import InvalidInput, counted

group = click.Group("label", help="Draw rows to label, and store, list and settle ground truth.")


@group.command()
@options.run
@click.argument("evaluator")
@click.argument("file", type=Path)
@click.option("--size", metavar="N", type=click.IntRange(1, 10**9), default=100, help="Rows in all. Default: 100.")
@options.as_json
@options.url
def sample(ref: str, evaluator: str, file: Path, size: int, as_json: bool, url: str | None) -> None:
    """Write a random sample of a run's rows, with a column `label` to fill in.

    The sample is recorded, and a larger --size extends it. The evaluator's verdicts are left out.
    """
    with opened(url) as service:
        from marksheet.client import labels
        from marksheet.datasets.writers import check_target

        check_target(file, datapoints=True)
        if file.exists():
            raise InvalidInput(f"{file} exists, and may hold labels that are not imported yet. Choose another name.")
        run = service.runs.get(ref)
        if not (rows := labels.sheet(service, run, evaluator, size)):
            raise InvalidInput(f"{evaluator} scored no row of run {run.id}, so there is nothing to draw.")
        labels.write_sheet(rows, file)
    blank = sum(row[labels.LABEL] is None for row in rows)
    if as_json:
        write_json({"run": run.id, "evaluator": evaluator, "drawn": len(rows), "unlabelled": blank})
    else:
        if read := run.series_named(evaluator).mapping.path_mapping:
            tell(f"{evaluator} reads {', '.join(f'{name} from {path}' for name, path in read.items())}.")
        tell(f"Wrote {counted(len(rows), 'row')} to {file}, {blank:,} without a label of yours. Fill in `label`, then:")
        tell(f"  marksheet label import {run.id} {shlex.quote(evaluator)} {file}")


@group.command("import")
@options.run
@click.argument("evaluator")
@click.argument("file", required=False)
@click.option("--field", metavar="FIELD", help="Take the labels from this field of the run's rows, not from a file.")
@click.option("--column", metavar="NAME", default="label", help="The file's column of labels. Default: label.")
@options.file
@options.as_json
@options.url
def import_(
    ref: str,
    evaluator: str,
    file: str | None,
    field: str | None,
    column: str,
    as_json: bool,
    url: str | None,
    **reading: Any,
) -> None:
    """Store ground truth for the outputs that a run scored.

    FILE has the columns `id` and `label`. Rows whose label is empty are passed over. A sheet from `label sample` is
    refused if it showed other values than the run has.
    """
    if (file is None) == (field is None):
        raise InvalidInput("Name either a file of labels, or with --field a field that holds them.")
    with opened(url) as service:
        from marksheet.client import labels

        run = service.runs.get(ref)
        run.series_named(evaluator)
        if file is None:
            count = service.labels.from_field(run.dataset_id, evaluator, field or "", run=run.id)
        elif (given := labels.read_labels(options.import_options(file, **reading), column, Bars())).labels:
            count = service.labels.add(run.dataset_id, evaluator, given.labels, run=ref, stamps=given.stamps)
        else:
            raise InvalidInput(f"{file}: the column {column!r} is empty. Fill it in first.")
        disagreed = service.labelling.rows(run.id, evaluator, first=0).disagreed
    if as_json:
        write_json({"run": run.id, "evaluator": evaluator, "labels": count})
    else:
        tell(f"Stored {counted(count, 'label')} for {evaluator}. Next: marksheet agreement {run.id}")
        if disagreed:
            tell(f"People disagree on {counted(disagreed, 'row')}, where no label counts until it is settled:")
            tell(f"  marksheet label list {run.id} {shlex.quote(evaluator)} --disagreed")


@group.command("list")
@options.run
@click.argument("evaluator")
@click.option("--disagreed", is_flag=True, help="Only the rows on which people disagree, and nobody has settled it.")
@options.as_json
@options.url
def list_(ref: str, evaluator: str, disagreed: bool, as_json: bool, url: str | None) -> None:
    """List a run's labelled rows, with each person's label and the one that counts."""
    with opened(url) as service:
        from marksheet.client import labels

        run = service.runs.get(ref)
        rows = labels.labelled(service, run.id, evaluator, disagreed)
    if as_json:
        return write_json({"run": run.id, "evaluator": evaluator, "rows": rows})
    if not rows:
        return tell("Nothing is left to settle." if disagreed else f"{evaluator} has no labels in run {run.id}.")
    from marksheet.cli.views import agreement as view

    return view.labelled(rows)


@group.command()
@options.run
@click.argument("evaluator")
@click.argument("id_", metavar="ID")
@click.argument("label")
@options.as_json
@options.url
def settle(ref: str, evaluator: str, id_: str, label: str, as_json: bool, url: str | None) -> None:
    """Decide which label counts for a row. Each person's own label is kept."""
    with opened(url) as service:
        run = service.runs.get(ref)
        count = service.labels.add(run.dataset_id, evaluator, {id_: label}, run=run.id, settle=True)
    if as_json:
        write_json({"run": run.id, "evaluator": evaluator, "labels": count})
    else:
        tell(f"Settled row {id_} of {evaluator} on {label}.")


@group.command()
@options.run
@click.argument("evaluator")
@options.as_json
@options.url
def adopt(ref: str, evaluator: str, as_json: bool, url: str | None) -> None:
    """Declare that earlier labels of the same rows are about this run's outputs.

    `agreement` leaves out a label if the evaluator's inputs or labels may have been others when it was given.
    """
    with opened(url) as service:
        run = service.runs.get(ref)
        count = service.labels.adopt(run.id, evaluator)
    if as_json:
        write_json({"run": run.id, "evaluator": evaluator, "labels": count})
    else:
        tell(f"Adopted {counted(count, 'label')} for {evaluator}. Next: marksheet agreement {run.id}")


@group.command("new-question")
@options.run
@click.argument("evaluator")
@options.as_json
@options.url
def new_question(ref: str, evaluator: str, as_json: bool, url: str | None) -> None:
    """Declare that from this run on, an evaluator asks something else.

    Labels that were given for its earlier versions stay with their runs, and no longer count for this one.
    """
    with opened(url) as service:
        run = service.runs.get(ref)
        count = service.labels.new_question(run.id, evaluator)
    if as_json:
        write_json({"run": run.id, "evaluator": evaluator, "labels": count})
    else:
        tell(f"Left {counted(count, 'label')} with the earlier versions of {evaluator}.")
        tell(f"Next: marksheet label sample {run.id} {shlex.quote(evaluator)} FILE")
