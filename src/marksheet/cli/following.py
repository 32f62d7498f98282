"""Watching a run from a command, and reporting it however it ends."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from marksheet.cli import junit
from marksheet.cli.gates import conclude
from marksheet.cli.history import present
from marksheet.cli.output import INCOMPLETE, counted, tell
from marksheet.cli.progress import Bars
from marksheet.cli.startup import opened
from marksheet.model import remedies
from marksheet.model.analysis import Check, Gate
from marksheet.model.errors import StoreError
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
    """The block follows a run with the bars. The run is then checked and reported, which sets the exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    bars = Bars(then=None if as_json else "marksheet.cli.views.runs")
    checks: list[Check] = []
    try:
        with opened(url, work=WorkOptions(cluster)) as service, bars:
            yield service, bars
            if gates and bars.run and bars.run.status == "completed":
                checks = service.analysis.gates(bars.run.id, list(gates))
    except KeyboardInterrupt:
        if bars.run is None or bars.run.status != "running":
            raise
        # Results still arrive while the service closes, so only a new look tells what was kept.
        with opened(url) as service:
            stopped = service.runs.get(bars.run.id)
        present(stopped, as_json)
        kept = counted(sum(execution.summary.done for execution in stopped.everything), "result")
        if junit_file:
            junit.write(junit_file, stopped, [])
        tell(f"Interrupted, with {kept} kept. To go on: marksheet resume {stopped.id}")
        raise SystemExit(INCOMPLETE) from None
    except StoreError as error:
        if bars.run is None or bars.run.status != "running" or "resume" in remedies.named(error.message):
            raise
        remedy = f"Run {bars.run.id} keeps its results. To go on: marksheet resume {bars.run.id}"
        raise StoreError(f"{error.message} {remedy}") from None
    if bars.run is None:
        return
    present(bars.run, as_json, checks=checks)
    conclude(bars.run, checks, junit_file)
