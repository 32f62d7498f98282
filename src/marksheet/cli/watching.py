"""`marksheet watch`."""

import click

from marksheet.cli import options
from marksheet.cli.output import printable, tell, write, write_json
from marksheet.cli.startup import opened
from marksheet.model.errors import InvalidInput, counted
from marksheet.model.watches import Watch, WatchedEvaluator
from marksheet.stats.wording import dollars


def _line(each: WatchedEvaluator) -> str:
    parts = [f"{each.done:,} done", counted(each.errors, "error"), f"{each.waiting:,} waiting"]
    if each.calls_model:
        cost = "an unknown price" if each.cost_today is None else dollars(each.cost_today)
        parts += [f"{each.unsampled:,} not sampled", f"{each.over_budget:,} over budget"]
        parts.append(f"today {counted(each.calls_today, 'call')} at {cost}")
    return f"  {each.name}: {', '.join(parts)}" + (f"\n    {each.problem}" if each.problem else "")


def _text(found: Watch) -> str:
    lines, settings = [f"{found.dataset} is {'watched' if found.active else 'not watched'}."], found.settings
    budget = [f"${settings.daily_cost:g}"] if settings.daily_cost else []
    if budget := budget + ([counted(settings.daily_calls, "call")] if settings.daily_calls else []):
        lines[0] += f" Judges score {100 * settings.sample_rate:g}% of the rows, within {' and '.join(budget)} a day."
    return printable("\n".join([*lines, *map(_line, found.evaluators), ""]))


@click.command()
@options.dataset_name
@click.option("--sample-rate", metavar="SHARE", type=float, help="The share of rows that judges score. At first: 1.")
@click.option("--daily-cost", metavar="DOLLARS", type=float, help="The most that judges spend in a day.")
@click.option("--daily-calls", metavar="N", type=int, help="The most calls that judges make in a day.")
@click.option("--once", is_flag=True, help="Also score the waiting rows now.")
@click.option("--status", is_flag=True, help="Change nothing, and show how far it has got.")
@click.option("--stop", is_flag=True, help="Stop watching, and keep the results.")
@options.as_json
@options.url
def watch(
    name: str,
    sample_rate: float | None,
    daily_cost: float | None,
    daily_calls: int | None,
    once: bool,
    status: bool,
    stop: bool,
    as_json: bool,
    url: str | None,
) -> None:
    """Have a server or a worker score a dataset's new traffic with its evaluators.

    \b
    marksheet watch support
    marksheet watch support --sample-rate 0.1 --daily-cost 5
    """
    changes = sample_rate, daily_cost, daily_calls
    if status + stop + (once or changes != (None, None, None)) > 1:
        raise InvalidInput("--status and --stop each go alone. Leave out the other options.")
    with opened(url) as service:
        found = service.watches.stop(name) if stop else service.watches.get(name)
        if not (status or stop):
            found = service.watches.start(name, found.settings.changed(*changes))
        if once:
            found = service.watches.catch_up(name)
    if as_json:
        return write_json(found)
    write(_text(found))
    if found.active and not (found.attended or once):
        tell("Rows are scored while `marksheet serve` or `marksheet worker` runs on this store.")
    return None
