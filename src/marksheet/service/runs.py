"""Use cases of runs and their results."""

import builtins
import time
from collections.abc import Iterator

import pyarrow as pa

from marksheet.datasets.pieces import LATENCY, SCHEMA, WITH_METADATA
from marksheet.evaluators.code.live import caveats
from marksheet.evaluators.kinds import kind_of
from marksheet.model import limits
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.remedies import remedy
from marksheet.model.runs import Execution, Preview, Result, Run, RunRequest
from marksheet.service import resuming
from marksheet.service.batches import cancel_batches
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.previews import preview
from marksheet.service.records import records
from marksheet.service.starting import start_run
from marksheet.stats.units import set_spreads
from marksheet.store import datasets, links, results, runs, units
from marksheet.store.blocks import discarding
from marksheet.store.reading import result_tables

_POLL_SECONDS = 0.05


class Runs(Facet):
    @needs("member")
    def start(self, request: RunRequest) -> Run:
        """Start a run, and return at once. A refused request stores nothing."""
        with discarding(self._db, request.upload_id):
            return start_run(self._context, request)

    @needs("member")
    def resume(
        self,
        run: Ref,
        retry_errors: bool = False,
        background: bool = False,
        max_cost: float | None = None,
        max_calls: int | None = None,
        drop_caps: bool = False,
    ) -> Run:
        """Score a run's missing rows and, if asked, its errored ones. A run that needs nothing is left alone.

        A run that stops when it is decided goes on until then. One that was decided scores all the rest.

        A cap that is given replaces the run's, and counts what the run has already spent. `drop_caps` removes
        the others. Through a server all code is confined, until the run is next resumed on the store itself.
        """
        caps = resuming.caps_given(max_cost, max_calls, drop_caps)
        return resuming.resume(self._context, lambda tx: [runs.get(tx, run)], retry_errors, background, caps)[0]

    @needs("member")
    def cancel(self, run: Ref, execution_id: int | None = None) -> Run:
        """Stop a run, or one of its executions, and keep the results so far."""
        with self._db.write() as tx:
            found = runs.get(tx, run)
            if execution_id not in (None, *(each.id for each in found.everything)):
                raise NotFound(f"Run {found.id} has no execution {execution_id}.")
            # Without its task, a run has nothing to score.
            execution_id = None if found.task and found.task.id == execution_id else execution_id
            runs.stop(tx, found.id, execution_id, "cancelled", "It was cancelled.")
        cancel_batches(self._db, [each.id for each in found.everything if execution_id in (None, each.id)])
        return self.get(found.id)

    @needs("member")
    def set_trial_of(self, run: Ref, trial_of: str) -> Run:
        """Declare an ended run's unit of sampling: the field whose value the trials of one case share, or "none".

        Its intervals are worked out again from its stored results. Nothing is scored again.
        """
        if (found := self.get(run)).status in ("running", "unknown"):
            raise InvalidInput(f"Run {found.id} has not ended. Finish or cancel it, and then declare its trials.")
        if found.until and found.status != "completed":
            raise InvalidInput(
                f"Run {found.id} drew its rows by the unit of sampling that it began with. Finish it with "
                f"{remedy('resume', found.id)}, and then declare its trials."
            )
        cases = units.of_run(self._db, found, trial_of)
        tallies = {
            each.id: None if cases is None else units.tally(self._db, each.id, cases) for each in found.everything
        }
        with self._db.write() as tx:
            if runs.get(tx, found.id).finished_at != found.finished_at:
                raise InvalidInput(f"Run {found.id} was resumed meanwhile. Declare its trials once it has ended.")
            runs.update(tx, found.id, trial_of=trial_of)
            for id_, frozen in runs.frozen(tx, found.id).items():
                runs.update_execution(tx, id_, totals=set_spreads(frozen.totals, tallies[id_]))
            return runs.get(tx, found.id)

    @needs("member")
    def preview(self, request: Preview) -> builtins.list[Result]:
        """Try an evaluator on a few rows, and store nothing."""
        return preview(self._context, request)

    @needs("viewer")
    def get(self, run: Ref, wait: float = 0.0) -> Run:
        """A run by number or name, as soon as it has ended or `wait` seconds have passed."""
        deadline = time.monotonic() + min(wait, limits.LONGEST_WAIT)
        while True:
            with self._db.read() as tx:
                found = runs.get(tx, run)
            if found.status != "running" or (left := deadline - time.monotonic()) <= 0:
                return found
            if not self._context.dispatcher.worker.wait(found.id, left):
                time.sleep(min(left, _POLL_SECONDS))

    @needs("viewer")
    def list(self, limit: int = 50, dataset: Ref | None = None) -> builtins.list[Run]:
        """The latest runs, newest first."""
        with self._db.read() as tx:
            return runs.newest(tx, max(limit, 0), None if dataset is None else datasets.get(tx, dataset).id)

    @needs("viewer")
    def of_execution(self, execution_id: int) -> Run:
        """The run that an execution belongs to."""
        with self._db.read() as tx:
            return runs.execution(tx, execution_id)[0]

    @needs("viewer")
    def executions(self, link_id: int) -> builtins.list[Execution]:
        """A link's executions, oldest first."""
        with self._db.read() as tx:
            found = runs.of_link(tx, links.get(tx, link_id).id)
        return [each for run in found for each in run.executions if each.link_id == link_id]

    @needs("viewer")
    def execution_results(self, execution_id: int, key: str | None = None) -> Iterator[pa.Table]:
        """The results so far of an execution's series of `key`: position, id, score, label, rationale, error.

        `metadata` follows, as JSON text, if any result has some.
        """
        with self._db.read() as tx:
            _, execution = runs.execution(tx, execution_id)
        return result_tables(self._db, execution_id, WITH_METADATA if execution.has_metadata else SCHEMA.names, key)

    @needs("viewer")
    def calls(self, run: Ref) -> Iterator[pa.Table]:
        """The calls so far of a run's task: position, id, latency in seconds, error. Without a task, none."""
        if (task := self.get(run).task) is None:
            return iter(())
        return result_tables(self._db, task.id, ("position", "id", LATENCY, "error"))

    @needs("viewer")
    def results(self, run: Ref) -> Iterator[pa.Table]:
        """One record for each datapoint and series: id, evaluator, score, label, rationale, error, and any metadata."""
        return records(self._db, self.get(run))

    @needs("viewer")
    def caveats(self, run: Ref) -> dict[int, builtins.list[str]]:
        """The guarantees that were given up by running a callable live, for each execution that has any."""
        with self._db.read() as tx:
            frozen = runs.frozen(tx, runs.get(tx, run).id)
        return {id_: found for id_, each in frozen.items() if (found := caveats(each.definition))}

    @needs("viewer")
    def trusted(self, run: Ref) -> builtins.list[str]:
        """The steps whose code was begun with its owner's rights, and is confined if a server resumes it."""
        with self._db.read() as tx:
            frozen = runs.frozen(tx, (found := runs.get(tx, run)).id)
        return [
            each.name
            for each in found.everything
            if frozen[each.id].trusted and kind_of(frozen[each.id].definition).start().users_code
        ]

    @needs("viewer")
    def logs(self, execution_id: int) -> str:
        """What an execution's code printed."""
        with self._db.read() as tx:
            _, execution = runs.execution(tx, execution_id)
            tables = [] if execution.usage else results.trace_pieces(tx, execution_id)
        return "".join(text for table in tables for text in table.column("log").to_pylist())
