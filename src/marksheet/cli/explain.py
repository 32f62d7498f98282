"""`marksheet explain`."""

from typing import Any

import click
from msgspec import structs

from marksheet.cli import json_output, matching, options
from marksheet.cli.following import following
from marksheet.cli.gates import conclude
from marksheet.cli.output import write_json
from marksheet.client import scoring
from marksheet.model.analysis import Matching
from marksheet.model.judges import Spending
from marksheet.model.kinds import KindsRequest, Sorting


@click.command()
@options.run
@click.argument("evaluator", required=False)
@click.option("--against", metavar="RUN", help="Explain the rows that regressed since this run.")
@click.option("--model", metavar="MODEL", help="Also have this model propose kinds of failure, and sort the failures.")
@click.option("--field", "fields", metavar="FIELD", multiple=True, help="Show the model only this field. Repeatable.")
@click.option("--kinds", metavar="JUDGE", help="Also sort the failures with this stored judge of kinds.")
@click.option("--no-cache", is_flag=True, help="Call the model again, whatever it gave before.")
@options.spending
@matching.options
@options.as_json
@options.url
def explain(
    ref: str,
    evaluator: str | None,
    against: str | None,
    model: str | None,
    fields: tuple[str, ...],
    kinds: str | None,
    no_cache: bool,
    max_cost: float | None,
    max_calls: int | None,
    as_json: bool,
    url: str | None,
    **said: Any,
) -> None:
    """Find the groups of rows in which an evaluator's failures gather and, with a model, their kinds.

    EVALUATOR is by default the run's first. A field named with --output-field is not searched.
    """
    spending, sorts = Spending(not no_cache, max_cost, max_calls), model is not None or kinds is not None
    if not sorts and (fields or spending != Spending()):
        raise click.UsageError("--field, --no-cache and the caps are for a model. Give --model or --kinds.")
    sorting = None
    with following(url, as_json) as (service, bars):
        run = service.runs.get(ref)
        found = service.analysis.explain(run.id, evaluator, against, Matching(**said))
        if sorts and found.failed:
            request = KindsRequest(run.id, evaluator, model, kinds, found.against, fields, spending, Matching(**said))
            sorting = service.kinds.get(scoring.follow(service, [service.kinds.start(request)], bars)[0].id)
            # The run is reported by its kinds.
            bars.runs = []
    if as_json:
        write_json(structs.asdict(found) | (_shape(sorting) if sorts else {}))
    else:
        from marksheet.cli.views import explanations
        from marksheet.cli.views import kinds as view

        explanations.report(run, found)
        if sorting:
            view.sorting(sorting)
    conclude([sorting.run] if sorting else [], {}, None)


def _shape(sorting: Sorting | None) -> dict[str, Any]:
    if sorting is None:
        return {"kinds": [], "unsorted": 0, "judge": None, "sorting": None}
    return {
        "kinds": sorting.kinds,
        "unsorted": sorting.unsorted,
        "judge": sorting.judge,
        "sorting": json_output.run(sorting.run),
    }
