"""`marksheet dataset add` and `marksheet dataset diff`."""

import click

from marksheet.cli import json_output, options, selecting
from marksheet.cli.output import tell, write_json
from marksheet.cli.startup import opened
from marksheet.model.browsing import RowQuery
from marksheet.model.curating import Copied
from marksheet.model.errors import counted, shown


@click.command()
@options.dataset_name
@click.option("--from", "ref", metavar="RUN", required=True, help="The run whose rows are copied.")
@selecting.only
@click.option("--id", "ids", metavar="ID", multiple=True, help="Only this row. May be repeated.")
@options.as_json
@options.url
def add(name: str, ref: str, only: RowQuery, ids: tuple[str, ...], as_json: bool, url: str | None) -> None:
    """Copy a run's rows into a dataset, each once, with where it came from."""
    with opened(url) as service:
        done = service.curating.copy_from_run(name, ref, only, list(ids) or None)
    report_copy(name, done, as_json)


def report_copy(name: str, done: Copied, as_json: bool) -> None:
    shape = json_output.dataset(done.dataset)
    if as_json:
        write_json({**shape, "added": done.added, "repeats": done.repeats, "outdated": done.outdated})
        return
    repeats = f", and left out {done.repeats:,} that it had already" if done.repeats else ""
    tell(f"Added {counted(done.added, 'row')} to {name}{repeats}. It now has {counted(shape['rows'], 'row')}.")
    if done.outdated:
        tell(
            f"The source of {counted(len(done.outdated), 'row')}, such as {shown(done.outdated[0])}, has changed since "
            "the copy. To take the change, remove the copy and add it again."
        )


@click.command()
@options.dataset_name
@click.argument("before", required=False, type=click.IntRange(0))
@click.argument("after", required=False, type=click.IntRange(1))
@click.option("--rows", metavar="N", type=click.IntRange(0), help="List N rows. Default: 20, or all with --json.")
@options.as_json
@options.url
def diff(name: str, before: int | None, after: int | None, rows: int | None, as_json: bool, url: str | None) -> None:
    """Show what changed between two versions.

    AFTER is by default the current version, and BEFORE the one that it was made from.
    """
    with opened(url) as service:
        found = service.curating.difference(name, before, after, limit=20 if rows is None and not as_json else rows)
    if as_json:
        write_json(found)
    else:
        from marksheet.cli.views import differences as view

        view.difference(name, found)
