"""Watching a run from a command, and reporting it however it ends."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from marksheet.cli.history import present
from marksheet.cli.output import INCOMPLETE, counted, tell
from marksheet.cli.progress import Bars
from marksheet.cli.startup import opened

if TYPE_CHECKING:
    from marksheet.service import Service


@contextmanager
def following(url: str | None, as_json: bool) -> Iterator[tuple["Service", Bars]]:
    """The block follows a run with the bars. The run is then reported, and the exit status says if it completed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    bars = Bars()
    try:
        with opened(url) as service, bars:
            yield service, bars
    except KeyboardInterrupt:
        if bars.run is None or bars.run.status != "running":
            raise
        # Results still arrive while the service closes, so only a new look tells what was kept.
        with opened(url) as service:
            stopped = service.runs.get(bars.run.id)
        present(stopped, as_json)
        kept = counted(sum(execution.summary.done for execution in stopped.executions), "result")
        tell(f"Interrupted, with {kept} kept. To go on: marksheet resume {stopped.id}")
        raise SystemExit(INCOMPLETE) from None
    if bars.run is None:
        return
    present(bars.run, as_json)
    if bars.run.status != "completed":
        tell(f"Error: run {bars.run.id} did not complete. {bars.run.reason or ''}".rstrip())
        raise SystemExit(INCOMPLETE)
