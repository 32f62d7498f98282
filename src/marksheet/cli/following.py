"""Watching a run or its variants from a command, and reporting them however they end."""

import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from marksheet.cli import json_output, junit
from marksheet.cli.gates import conclude
from marksheet.cli.history import present
from marksheet.cli.output import INCOMPLETE, tell, write_json
from marksheet.cli.progress import Bars
from marksheet.cli.startup import opened
from marksheet.model import remedies
from marksheet.model.analysis import Check, Gate
from marksheet.model.errors import StoreError, counted
from marksheet.model.runs import Run
from marksheet.model.work import WorkOptions

if TYPE_CHECKING:
    from marksheet.service import Service


@contextmanager
def following(
    url: str | None,
    as_json: bool,
    gates: Sequence[Gate] = (),
    junit_file: Path | None = None,
    cluster: str | None = None,
) -> Iterator[tuple["Service", Bars]]:
    """The block follows runs with the bars. They are then checked and reported, which sets the exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    bars = Bars(then=None if as_json else "marksheet.cli.views.runs")
    try:
        with opened(url, work=WorkOptions(cluster)) as service, bars:
            yield service, bars
            if not bars.runs:
                return
            checks = {
                run.id: service.analysis.gates(run.id, list(own))
                for run in bars.runs
                if run.has_answer and (own := gates or (run.until.gates if run.until else ()))
            }
            bars.clear()
            present_all(service, bars.runs, as_json, checks)
    except KeyboardInterrupt:
        if not any(run.status == "running" for run in bars.runs):
            raise
        # Results still arrive while the service closes, so only a new look tells what was kept.
        with opened(url) as service:
            stopped = [service.runs.get(run.id) for run in bars.runs]
            present_all(service, stopped, as_json)
        kept = counted(sum(step.summary.done for run in stopped for step in run.everything), "result")
        if junit_file:
            junit.write(junit_file, stopped, {})
        tell(f"Interrupted, with {kept} kept. To go on: {_resuming(stopped)}")
        raise SystemExit(INCOMPLETE) from None
    except StoreError as error:
        if not any(run.status == "running" for run in bars.runs) or "resume" in remedies.named(error.message):
            raise
        remedy = f"Run {bars.runs[0].id} keeps its results. To go on: {_resuming(bars.runs)}"
        raise StoreError(f"{error.message} {remedy}") from None
    conclude(bars.runs, checks, junit_file)


def _resuming(runs: Sequence[Run]) -> str:
    return f"marksheet resume {runs[0].id}" + (" --only" if len(runs) == 1 and runs[0].group_id else "")


def present_all(service: "Service", runs: Sequence[Run], as_json: bool, checks: Mapping[int, list[Check]] = {}) -> None:
    if len(runs) == 1:
        present(service, runs[0], as_json, checks=checks.get(runs[0].id, ()))
    elif as_json:
        write_json([json_output.run(run) | ({"gates": checks[run.id]} if run.id in checks else {}) for run in runs])
    else:
        from marksheet.cli.views import variants as view

        view.report(runs, service.analysis.standings([run.id for run in runs], must_pair=False), checks)
