"""`marksheet gate`, and what a run's gates do to the exit status."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from marksheet.cli import junit, matching, options
from marksheet.cli.output import GATE_FAILED, INCOMPLETE, tell, write_json
from marksheet.cli.startup import opened
from marksheet.client.config import read_gates
from marksheet.model.analysis import Check, Gate, Matching
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Run


@click.command()
@options.run
@click.option("--config", "-c", metavar="FILE", type=Path, help="A TOML file with [[gate]] tables.")
@click.option(
    "--evaluator", "-e", "names", metavar="NAME", multiple=True, help="What the flags apply to. Default: every one."
)
@click.option("--min", metavar="X", type=float, help="The lowest mean that passes.")
@click.option("--max", metavar="X", type=float, help="The highest mean that passes.")
@click.option("--max-errors", metavar="N", type=float, help="Errors allowed: a count or, below 1, a share of rows.")
@click.option("--max-abstained", metavar="N", type=float, help="The same for rows that abstain. Default: 0.5.")
@click.option("--baseline", metavar="RUN", help="Allow no regression against this run, beyond --tolerance.")
@click.option("--tolerance", metavar="X", type=float, help="How much worse than the baseline the mean may be.")
@click.option("--min-coverage", metavar="X", type=float, help="The share of rows that it must cover. Default: 0.9.")
@matching.options
@click.option("--inconclusive", type=click.Choice(["fail", "pass"]), help="When the rows cannot tell. Default: fail.")
@click.option("--errors", type=click.Choice(["fail", "ignore"]), help="How errored rows count. Default: fail.")
@options.junit
@options.as_json
@options.url
def gate(
    ref: str,
    config: Path | None,
    names: tuple[str, ...],
    junit_file: Path | None,
    as_json: bool,
    url: str | None,
    **flags: Any,
) -> None:
    """Check a finished run, and exit with status 1 if a gate fails.

    \b
    marksheet gate v2 -e correct --min 0.8 --baseline v1 --tolerance 0.02
    """
    conditions = {key: value for key, value in flags.items() if value not in (None, ())}
    # How the rows correspond is a fact about the runs, so it also holds for the gates of a config.
    said = {key: conditions.pop(key) for key in Matching.__struct_fields__ if key in conditions}
    if not conditions and (names or not config):
        raise InvalidInput("Give a condition (--min, --max, --max-errors or --baseline), or -c with [[gate]] tables.")
    gates = read_gates(config) if config else []
    if junit_file:
        junit.check_target(junit_file)
    with opened(url) as service:
        run = service.runs.get(ref)
        if conditions:
            gates += [Gate(name, **conditions) for name in names or [series.name for series in run.series]]
        gates = [structs.replace(each, **said) for each in gates]
        service.analysis.check_gates(gates, [step.name for step in run.executions], run.dataset_id)
        checks = service.analysis.gates(run.id, gates) if run.has_answer else []
    if as_json:
        write_json(
            {"run": run.id, "passed": not run.shortfall and all(check.passed for check in checks), "gates": checks}
        )
    elif checks:
        from marksheet.cli.views import gates as view

        view.report(checks)
    conclude([run], {run.id: checks}, junit_file)


def conclude(runs: Sequence[Run], checks: Mapping[int, Sequence[Check]], junit_file: Path | None) -> None:
    """Leave with the status that the worst of the runs calls for. `checks` is by run."""
    if junit_file:
        junit.write(junit_file, runs, checks)
    if short := [run for run in runs if run.shortfall]:
        for run in short:
            tell(f"Error: {run.shortfall}" if len(runs) == 1 else f"Error: {run.name}: {run.shortfall}")
        raise SystemExit(INCOMPLETE)
    if not all(check.passed for own in checks.values() for check in own):
        raise SystemExit(GATE_FAILED)
