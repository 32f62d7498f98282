"""`marksheet resume`, `cancel` and `worker`."""

import logging
import signal
from contextlib import suppress

import click

from marksheet.cli import options
from marksheet.cli.cluster import cluster_option
from marksheet.cli.following import following, present_all
from marksheet.cli.output import tell
from marksheet.cli.startup import opened
from marksheet.client import scoring
from marksheet.engine.processes import forkserver
from marksheet.model.work import WorkOptions

_only = click.option("--only", is_flag=True, help="Leave out the other variants that were started with it.")


@click.command()
@options.run
@click.option("--retry-errors", is_flag=True, help="Also score again the rows that are errors.")
@options.spending
@click.option("--drop-caps", is_flag=True, help="Remove the run's caps, but for those that are given here.")
@_only
@options.as_json
@cluster_option
@options.url
def resume(
    ref: str,
    retry_errors: bool,
    max_cost: float | None,
    max_calls: int | None,
    drop_caps: bool,
    only: bool,
    as_json: bool,
    cluster: str | None,
    url: str | None,
) -> None:
    """Finish a run that was interrupted, cancelled or stopped. Only the missing rows are scored."""
    forkserver.warm()
    with following(url, as_json, cluster=cluster) as (service, bars):
        settings = ref, retry_errors, False, max_cost, max_calls, drop_caps
        scoring.follow(service, [service.runs.resume(*settings)] if only else service.variants.resume(*settings), bars)


@click.command()
@options.run
@_only
@options.as_json
@options.url
def cancel(ref: str, only: bool, as_json: bool, url: str | None) -> None:
    """Stop a run and its variants, and keep the results so far."""
    with opened(url) as service:
        present_all(service, [service.runs.cancel(ref)] if only else service.variants.cancel(ref), as_json)


@click.command()
@cluster_option
@options.url
def worker(cluster: str | None, url: str | None) -> None:
    """Take up unfinished runs that have no worker, until stopped."""
    forkserver.warm(pandas=True)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), opened(url, work=WorkOptions(cluster)) as service:
        tell("Waiting for runs. Stop with Ctrl-C.")
        service.work()
