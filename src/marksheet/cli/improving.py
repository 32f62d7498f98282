"""`marksheet improve`."""

import click

from marksheet.cli import options
from marksheet.cli.output import INCOMPLETE, tell, write_json
from marksheet.cli.startup import opened
from marksheet.model.examples import USUAL_EXAMPLES, USUAL_HELD_OUT
from marksheet.model.judges import Spending


@click.command()
@options.run
@click.argument("evaluator", required=False)
@click.option("--truth", metavar="FIELD", help="The field that holds ground truth. Default: stored labels.")
@click.option(
    "--examples", metavar="N", default=USUAL_EXAMPLES, help=f"Add N examples. 0 removes all. Default: {USUAL_EXAMPLES}."
)
@click.option(
    "--held-out", metavar="N", default=USUAL_HELD_OUT, help=f"Score at most N rows. Default: {USUAL_HELD_OUT:,}."
)
@click.option("--adopt", is_flag=True, help="Make the version that was tried the one that later runs use.")
@options.spending
@options.as_json
@options.url
def improve(
    ref: str,
    evaluator: str | None,
    truth: str | None,
    examples: int,
    held_out: int,
    adopt: bool,
    max_cost: float | None,
    max_calls: int | None,
    as_json: bool,
    url: str | None,
) -> None:
    """Give a judge examples from labelled rows, and try it on rows that are held out.

    That makes a run. Name that run, without EVALUATOR, to see the result again or to adopt the new version.
    """
    with opened(url) as service:
        if evaluator is None:
            run = service.runs.get(ref)
        else:
            spending = Spending(max_cost=max_cost, max_calls=max_calls)
            run = service.judges.improve(ref, evaluator, truth, examples, held_out, spending)
            tell(f"Run {run.id} scores both versions on {run.rows:,} rows that were held out.")
            while run.status == "running":
                run = service.runs.get(run.id, wait=1.0)
        is_adopted = adopt and (evaluator is None or run.status == "completed")
        found = service.judges.adopt(run.id) if is_adopted else service.judges.improvement(run.id)
    if as_json:
        write_json(found)
    else:
        from marksheet.cli.views import improving as view

        view.report(run, found)
    if not (found.change and found.change.paired):
        raise SystemExit(INCOMPLETE)
