"""`marksheet resume`, `cancel` and `worker`."""

import logging
import signal
from contextlib import suppress

import click

from marksheet.cli import options
from marksheet.cli.cluster import cluster_option
from marksheet.cli.following import following
from marksheet.cli.history import present
from marksheet.cli.output import tell
from marksheet.cli.startup import opened
from marksheet.client import scoring
from marksheet.engine.processes import forkserver
from marksheet.model.work import WorkOptions


@click.command()
@options.run
@click.option("--retry-errors", is_flag=True, help="Also score again the rows that are errors.")
@options.spending
@click.option("--drop-caps", is_flag=True, help="Remove the run's caps, but for those that are given here.")
@options.as_json
@cluster_option
@options.url
def resume(
    ref: str,
    retry_errors: bool,
    max_cost: float | None,
    max_calls: int | None,
    drop_caps: bool,
    as_json: bool,
    cluster: str | None,
    url: str | None,
) -> None:
    """Finish a run that was interrupted, cancelled or stopped. Only the missing rows are scored."""
    forkserver.warm()
    with following(url, as_json, cluster=cluster) as (service, bars):
        run = service.runs.resume(ref, retry_errors, max_cost=max_cost, max_calls=max_calls, drop_caps=drop_caps)
        scoring.follow(service, run, bars)


@click.command()
@options.run
@options.as_json
@options.url
def cancel(ref: str, as_json: bool, url: str | None) -> None:
    """Stop a run, and keep its results so far."""
    with opened(url) as service:
        present(service.runs.cancel(ref), as_json)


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
