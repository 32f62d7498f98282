"""`marksheet scores` and `marksheet failures`."""

from datetime import datetime

import click

from marksheet.cli import options
from marksheet.cli.curating import report_copy
from marksheet.cli.output import write_json
from marksheet.cli.startup import opened
from marksheet.model.periods import By, FailureQuery


def _time(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a time. Write it as 2027-01-04 or 2027-01-04T17:00.") from None


@click.command()
@options.dataset_name
@click.option("--by", type=click.Choice(["hour", "day"]), default="hour", help="The period. Default: hour.")
@click.option("--last", metavar="N", type=int, help="How many periods. Default: 48 hours, or 30 days.")
@click.option("--at", metavar="TIME", callback=_time, help="End with the period of this time, in UTC. Default: now.")
@options.as_json
@options.url
def scores(name: str, by: By, last: int | None, at: datetime | None, as_json: bool, url: str | None) -> None:
    """Show a watched dataset's scores by hour or day."""
    with opened(url) as service:
        found = service.monitoring.scores(name, by, last, at)
    if as_json:
        write_json(found)
    else:
        from marksheet.cli.views import periods as view

        view.scores(found)


@click.command()
@options.dataset_name
@click.argument("evaluator")
@click.option("--since", metavar="TIME", callback=_time, help="In UTC. Default: a day before --until.")
@click.option("--until", metavar="TIME", callback=_time, help="In UTC. Default: now.")
@click.option("--worse-than", metavar="SCORE", type=float, help="Rows fail if their score is worse than this.")
@click.option("--rows", metavar="N", type=click.IntRange(0), default=20, help="List N rows. Default: 20.")
@click.option("--copy-to", metavar="DATASET", help="Copy them all into this dataset, each once, instead.")
@options.as_json
@options.url
def failures(
    name: str,
    evaluator: str,
    since: datetime | None,
    until: datetime | None,
    worse_than: float | None,
    rows: int,
    copy_to: str | None,
    as_json: bool,
    url: str | None,
) -> None:
    """List the watched rows that failed an evaluator, or copy them."""
    query = FailureQuery(evaluator, since, until, worse_than)
    with opened(url) as service:
        if copy_to is not None:
            report_copy(copy_to, service.monitoring.copy_failures(copy_to, name, query), as_json)
            return
        found = service.monitoring.failures(name, query, limit=rows)
    if as_json:
        write_json(found)
    else:
        from marksheet.cli.views import periods as view

        view.failures(evaluator, found)
