"""`marksheet runs`, `show` and `export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from marksheet.cli import options, shapes
from marksheet.cli.output import tell, write_json
from marksheet.cli.startup import opened
from marksheet.model.runs import Run


def runs(
    dataset: Annotated[str | None, Option("--dataset", metavar="NAME", help="Only this dataset's runs.")] = None,
    limit: Annotated[int, Option("--limit", metavar="N", min=1, max=10**9, help="At most N runs.")] = 50,
    as_json: options.Json = False,
    url: options.Url = None,
) -> None:
    """List runs, newest first."""
    with opened(url) as service:
        found = service.runs.list(limit=limit, dataset=dataset)
    if as_json:
        write_json([shapes.run(run) for run in found])
    else:
        from marksheet.cli.views import runs as view

        view.listing(found)
    if len(found) == limit:
        tell(f"These are the newest {limit}. Raise --limit to look further back.")


def show(
    ref: options.RunRef,
    logs: Annotated[bool, Option("--logs", help="Add what code evaluators printed.")] = False,
    as_json: options.Json = False,
    url: options.Url = None,
) -> None:
    """Show one run's report."""
    with opened(url) as service:
        run = service.runs.get(ref)
        printed = {execution.id: service.runs.logs(execution.id) for execution in run.executions} if logs else None
    present(run, as_json, printed)


def export(
    ref: options.RunRef,
    file: Annotated[Path, Argument(metavar="FILE", help="Where to write: .jsonl, .csv or .parquet.")],
    url: options.Url = None,
) -> None:
    """Write a run's results to a file."""
    with opened(url) as service:
        from marksheet.datasets.writers import check_target, write_results

        check_target(file, datapoints=False)
        run = service.runs.get(ref)
        write_results(service.runs.results(run.id), file)
    unfinished = "" if run.status == "completed" else f" The run did not complete: its status is {run.status}."
    tell(f"Wrote the results of run {run.id} to {file}.{unfinished}")


def present(run: Run, as_json: bool, logs: dict[int, str] | None = None) -> None:
    if as_json:
        write_json(shapes.run(run, logs))
    else:
        from marksheet.cli.views import runs as view

        view.report(run, logs or {})
