"""`marksheet check`, `prune` and `copy`."""

import click

from marksheet.cli import options
from marksheet.cli.output import INCOMPLETE, printable, tell, write, write_json
from marksheet.cli.startup import opened
from marksheet.model.errors import counted


@click.command()
@options.as_json
@options.url
def check(as_json: bool, url: str | None) -> None:
    """Verify a store's blocks, results and totals."""
    with opened(url) as service:
        found = service.upkeep.check()
    if as_json:
        write_json(found)
    else:
        stored = f"{counted(found.blocks, 'block')}, {counted(found.versions, 'version')}"
        checked = f"{stored} and {counted(found.executions, 'execution')}"
        verdict = "Restore the store from a backup, or delete what is damaged." if found.problems else "All is sound."
        write(printable("\n".join([*found.problems, f"Checked {checked}. {verdict}\n"])))
    if found.problems:
        raise SystemExit(INCOMPLETE)


@click.command()
@click.option("--days", metavar="N", type=float, help="Only runs that are over N days old.")
@click.option("--keep", metavar="N", type=int, help="Keep each dataset's newest N runs.")
@click.option("--dataset", metavar="NAME", help="Only this dataset's runs and rows.")
@click.option("--versions", is_flag=True, help="Also delete old dataset versions that no run uses.")
@click.option("--traffic-days", metavar="N", type=float, help="Delete rows of traffic that are over N days old.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@options.as_json
@options.url
def prune(
    days: float | None,
    keep: int | None,
    dataset: str | None,
    versions: bool,
    traffic_days: float | None,
    dry_run: bool,
    as_json: bool,
    url: str | None,
) -> None:
    """Delete old runs with their results, or old rows of traffic, and free their space."""
    with opened(url) as service:
        pruned = service.upkeep.prune(days, keep, dataset, versions, dry_run, traffic_days)
    if as_json:
        write_json(pruned)
    else:
        gone = f"{counted(len(pruned.runs), 'run')} and {counted(pruned.versions, 'dataset version')}"
        if traffic_days is not None:
            gone = f"{counted(pruned.rows, 'row')} of traffic, {gone}"
        tell(f"{'Would delete' if dry_run else 'Deleted'} {gone}.")


@click.command()
@click.argument("target")
@options.url
def copy(target: str, url: str | None) -> None:
    """Copy the store, with every id, to an empty one: a postgresql:// URL or a new file."""
    with opened(url) as service:
        copied = service.copy_to(target)
    tell(f"Copied {counted(copied['datasets'], 'dataset')} and {counted(copied['runs'], 'run')}.")
