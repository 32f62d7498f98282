"""`marksheet report`, `compare` and `agreement`."""

from typing import Any

import click

from marksheet.cli import matching, options
from marksheet.cli.output import write, write_json
from marksheet.cli.startup import opened
from marksheet.model.analysis import Matching
from marksheet.model.errors import InvalidInput

by = click.option("--by", metavar="FIELD", help="Also group the rows by this field's values.")
_COUNT = click.IntRange(0, 10**9)


@click.command()
@options.run
@by
@click.option(
    "--trial-of", "--cluster", "cluster", metavar="FIELD", help="Rows that share its value are trials of one case."
)
@options.as_json
@options.url
def report(ref: str, by: str | None, cluster: str | None, as_json: bool, url: str | None) -> None:
    """Break a run down by split and slice, with intervals."""
    with opened(url) as service:
        run = service.runs.get(ref)
        found = service.analysis.report(run.id, by, cluster)
    if as_json:
        return write_json(found)
    from marksheet.cli.views import reports as view

    return view.report(run, found)


@click.command()
@click.argument("base")
@click.argument("new")
@click.argument("more", nargs=-1)
@click.option("--table", is_flag=True, help="Show two runs in one table, as three or more are.")
@by
@click.option(
    "--regressions",
    metavar="N",
    type=_COUNT,
    help="List N regressed rows, and N changed cases. Default: 10.",
)
@matching.options
@click.option("--markdown", is_flag=True, help="Write Markdown, for a pull request.")
@options.as_json
@options.url
def compare(
    base: str,
    new: str,
    more: tuple[str, ...],
    table: bool,
    by: str | None,
    regressions: int | None,
    markdown: bool,
    as_json: bool,
    url: str | None,
    **said: Any,
) -> None:
    """Tell whether run NEW is better than run BASE, row for row.

    With MORE runs, show them all in one table, and mark the best and those that the rows cannot tell from it.
    """
    if markdown and as_json:
        raise InvalidInput("Choose one of --markdown and --json.")
    if more or table:
        if by is not None or regressions is not None:
            raise InvalidInput("--by and --regressions are for two runs, row for row. A table of runs has neither.")
        return _standings([base, new, *more], Matching(**said), markdown, as_json, url)
    with opened(url) as service:
        listed = 10 if regressions is None else regressions
        found = service.analysis.compare(base, new, by, listed, matching=Matching(**said))
        before, after = service.runs.get(found.base), service.runs.get(found.new)
    if as_json:
        return write_json(found)
    if markdown:
        from marksheet.client import comparisons

        return write(comparisons.markdown(found, before, after), "utf-8")
    from marksheet.cli.views import comparisons as view

    return view.report(found, before, after)


def _standings(runs: list[str | int], said: Matching, markdown: bool, as_json: bool, url: str | None) -> None:
    with opened(url) as service:
        found = service.analysis.standings(runs, said)
    if as_json:
        return write_json(found)
    if markdown:
        from marksheet.client import standings

        return write(standings.markdown(found), "utf-8")
    from marksheet.cli.views import standings as view

    return view.report(found)


@click.command()
@options.run
@click.option("--truth", metavar="FIELD", help="The field that holds ground truth. Default: stored labels.")
@click.option("--evaluator", "-e", metavar="NAME", help="Only this evaluator.")
@click.option("--disputes", metavar="N", type=_COUNT, default=10, help="List N rows in dispute. Default: 10.")
@options.as_json
@options.url
def agreement(
    ref: str, truth: str | None, evaluator: str | None, disputes: int, as_json: bool, url: str | None
) -> None:
    """Measure a run's evaluators against ground truth."""
    with opened(url) as service:
        run = service.runs.get(ref)
        found = service.analysis.agreement(run.id, truth, evaluator, disputes)
    if as_json:
        return write_json({"run": run.id, "evaluators": found})
    from marksheet.cli.views import agreement as view

    return view.report(run, found, truth)
