"""`marksheet runs`, `show`, `trials` and `export`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from marksheet.cli import json_output, options, selecting
from marksheet.cli.output import tell, write_json
from marksheet.cli.startup import opened
from marksheet.client import exports
from marksheet.model.analysis import Check
from marksheet.model.browsing import RowQuery
from marksheet.model.errors import InvalidInput, counted
from marksheet.model.runs import Run

if TYPE_CHECKING:
    from marksheet.service import Service


@click.command()
@click.option("--dataset", metavar="NAME", help="Only this dataset's runs.")
@click.option("--limit", metavar="N", type=click.IntRange(1, 10**9), default=50, help="At most N runs.")
@options.as_json
@options.url
def runs(dataset: str | None, limit: int, as_json: bool, url: str | None) -> None:
    """List runs, newest first."""
    with opened(url) as service:
        found = service.runs.list(limit=limit, dataset=dataset)
    if as_json:
        write_json([json_output.run(run) for run in found])
    else:
        from marksheet.cli.views import runs as view

        view.listing(found)
    if len(found) == limit:
        tell(f"These are the newest {limit}. Raise --limit to look further back.")


@click.command()
@options.run
@click.option("--logs", is_flag=True, help="Add what the task and code evaluators printed.")
@options.as_json
@options.url
def show(ref: str, logs: bool, as_json: bool, url: str | None) -> None:
    """Show the report of a run, given by its number or name."""
    with opened(url) as service:
        run = service.runs.get(ref)
        printed = {execution.id: service.runs.logs(execution.id) for execution in run.everything} if logs else None
        caveats = service.runs.caveats(run.id)
        present(service, run, as_json, printed, caveats=caveats)


@click.command()
@options.run
@click.argument("field")
@options.as_json
@options.url
def trials(ref: str, field: str, as_json: bool, url: str | None) -> None:
    """Declare that a run's rows are trials of the cases in FIELD.

    This is `run --trial-of` for a run that has ended. Nothing is scored again. `none` says that rows are independent.
    """
    with opened(url) as service:
        present(service, service.runs.set_trial_of(ref, field), as_json)


@click.command()
@options.run
@click.argument("file", type=Path)
@click.option("--by", metavar="FIELD", help="In a report, also group the rows by this field's values.")
@click.option("--data", is_flag=True, help="One record for each row, with its fields beside its results.")
@selecting.only
@options.url
def export(ref: str, file: Path, by: str | None, data: bool, only: RowQuery, url: str | None) -> None:
    """Write a run's results to a .jsonl, .csv, .parquet or .xlsx file, or its report to an .html file.

    \b
    marksheet export nightly failures.xlsx --data --failed correct
    """
    what, is_plain = "the results", not data and only == RowQuery()
    with opened(url) as service:
        if file.suffix.lower() == ".html":
            if not is_plain:
                raise InvalidInput(f"{file} is a report of the whole run. For rows, name a file such as rows.xlsx.")
            from marksheet.server.web import report

            exports.check_document(file, "report")
            report.write(service, run := service.runs.get(ref), file, by)
        elif by is not None:
            raise InvalidInput(f"--by groups a report, and {file} is none. Name an .html file, or leave it out.")
        else:
            exports.check_results(file)
            run = service.runs.get(ref)
            count = exports.write_rows(service, run.id, file, only, data)
            what = what if is_plain else counted(count, "row" if data else "result")
    unfinished = "" if run.status == "completed" else f" The run did not complete: its status is {run.status}."
    tell(f"Wrote {what} of run {run.id} to {file}.{unfinished}")


def present(
    service: "Service",
    run: Run,
    as_json: bool,
    logs: dict[int, str] | None = None,
    checks: Sequence[Check] = (),
    caveats: Mapping[int, list[str]] = {},
) -> None:
    classes = service.analysis.classes(run.id) if any(each.classifies for each in run.series) else []
    if as_json:
        named = {each.name: caveats[each.id] for each in run.everything if each.id in caveats}
        extras = {"gates": checks, "caveats": named, "classes": classes}
        write_json(json_output.run(run, logs) | {key: value for key, value in extras.items() if value})
    else:
        from marksheet.cli.views import gates
        from marksheet.cli.views import runs as view

        view.report(run, logs or {}, caveats, classes)
        if checks:
            gates.report(checks, after_run=True)
