"""`marksheet explain`."""

from typing import Any

import click

from marksheet.cli import matching, options
from marksheet.cli.output import write_json
from marksheet.cli.startup import opened
from marksheet.model.analysis import Matching


@click.command()
@options.run
@click.argument("evaluator", required=False)
@click.option("--against", metavar="RUN", help="Explain the rows that regressed since this run.")
@matching.options
@options.as_json
@options.url
def explain(ref: str, evaluator: str | None, against: str | None, as_json: bool, url: str | None, **said: Any) -> None:
    """Find the groups of rows in which an evaluator's failures gather.

    EVALUATOR is by default the run's first. A field named with --output-field is not searched.
    """
    with opened(url) as service:
        run = service.runs.get(ref)
        found = service.analysis.explain(run.id, evaluator, against, Matching(**said))
    if as_json:
        return write_json(found)
    from marksheet.cli.views import explanations as view

    return view.report(run, found)
