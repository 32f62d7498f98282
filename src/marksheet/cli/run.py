"""`marksheet run`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from marksheet.cli import options
from marksheet.cli.history import present
from marksheet.cli.output import INCOMPLETE, counted, tell
from marksheet.cli.progress import Bars
from marksheet.cli.startup import opened
from marksheet.client import scoring
from marksheet.client.drafts import link_specs
from marksheet.engine import forkserver
from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.runs import RunRequest

if TYPE_CHECKING:
    from marksheet.service import Service


@click.command()
@click.argument("data")
@options.evaluators
@click.option("--name", metavar="NAME", help="A name for the run.")
@click.option("--dataset", metavar="NAME", help="Where to store the file. Default: by its name.")
@click.option("--out", "-o", metavar="FILE", type=Path, help="Also write the results: .jsonl, .csv or .parquet.")
@options.rows
@options.file
@options.as_json
@options.url
def run(
    data: str,
    expressions: tuple[str, ...],
    config: Path | None,
    name: str | None,
    dataset: str | None,
    out: Path | None,
    splits: tuple[str, ...],
    rows: int | None,
    as_json: bool,
    url: str | None,
    **reading: Any,
) -> None:
    """Score a file, - for standard input, or a stored dataset.

    With no evaluator named, the dataset's attached evaluators run.

    \b
    marksheet run answers.jsonl -e 'length text=@response' -e checks.py
    """
    drafts = options.drafts(expressions, config)
    forkserver.warm(pandas=any(draft.code for draft in drafts))
    file = options.import_options(data, **reading)
    is_file = scoring.is_file(data)
    bars = Bars()
    try:
        with opened(url) as service, bars:
            if not is_file:
                _check_stored(service, file, dataset)
            if out:
                _check_out(out, data)
            request = RunRequest(
                dataset=(dataset or scoring.dataset_name(data)) if is_file else data,
                evaluators=link_specs(service, drafts),
                selection=options.selection(splits, rows),
                name=name,
            )
            finished = scoring.score(service, request, file if is_file else None, bars)
            bars.clear()
            present(finished, as_json)
            if out:
                from marksheet.datasets.writers import write_results

                write_results(service.runs.results(finished.id), out)
    except KeyboardInterrupt:
        if bars.run is None or bars.run.status != "running":
            raise
        # Results still arrive while the service closes, so only a new look tells what was kept.
        with opened(url) as service:
            stopped = service.runs.get(bars.run.id)
        present(stopped, as_json)
        kept = counted(sum(execution.summary.done for execution in stopped.executions), "result")
        tell(f"Interrupted, with {kept} kept.\nSave them with: marksheet export {stopped.id} results.jsonl")
        raise SystemExit(INCOMPLETE) from None
    if finished.status != "completed":
        tell(f"Error: run {finished.id} did not complete. {finished.reason or ''}".rstrip())
        raise SystemExit(INCOMPLETE)


def _check_stored(service: "Service", file: ImportOptions, dataset: str | None) -> None:
    data = file.read.filename
    try:
        service.datasets.get(data)
    except NotFound:
        names = [stored.name for stored in service.datasets.list()]
        remedy = f" {choices(data, names)}" if names and not Path(data).suffix else ""
        raise NotFound(f"{shown(data, 300)} is neither a file nor a stored dataset.{remedy}") from None
    if dataset or file != ImportOptions(ReadOptions(data)):
        raise InvalidInput(f"{shown(data)} is a stored dataset. --dataset, --id and the file options are for files.")


def _check_out(out: Path, data: str) -> None:
    from marksheet.datasets.writers import check_target

    check_target(out, datapoints=False)
    if out.exists() and os.path.exists(data) and out.samefile(data):
        raise InvalidInput(f"--out {out}: that is the file being scored. Choose another name.")
