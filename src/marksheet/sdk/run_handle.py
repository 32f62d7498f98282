"""A run's record and its end, which its analysis and its labels both need."""

from typing import Self

from marksheet.model import observers
from marksheet.model import runs as model
from marksheet.model.errors import InvalidInput
from marksheet.sdk import waiting
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.connection import Connection
from marksheet.sdk.stored import Stored


class RunHandle(Stored):
    @property
    def _record(self) -> model.Run:
        return self._service.runs.get(self._uid)

    @checks_arguments
    def wait(self, timeout: float | None = None) -> Self:
        """Wait for the end, taking the work up here if its worker is lost.

        Raises `JobFailedException` or `JobCancelledException` unless it completes, and `TimeoutError` after
        `timeout` seconds, which does not stop it.
        """
        run = waiting.ended(self._service, self._record, timeout=timeout)
        observers.announce(self)
        waiting.require_completed(run)
        return self


def run_ref(connection: Connection, run: Stored | int | str) -> int | str:
    """A run as the service takes it. Any other object is refused, since its uid would be read as a run's."""
    if isinstance(run, RunHandle):
        return run._uid_in(connection)
    if isinstance(run, Stored):
        raise InvalidInput(f"{run!r} is not a run.")
    return run
