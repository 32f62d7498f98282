"""Use cases of runs and their results."""

import builtins
import time
from collections.abc import Iterator

import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.model.runs import Run, RunRequest
from marksheet.service.context import Facet, Ref
from marksheet.service.datasets import discarding
from marksheet.service.planning import create_run
from marksheet.store import datasets, leases, results, runs
from marksheet.store.reading import result_tables

_POLL_SECONDS = 0.05


class Runs(Facet):
    def start(self, request: RunRequest) -> Run:
        """Start a run, and return at once. A refused request stores nothing."""
        with discarding(self._db, request.upload_id), self._db.write() as tx:
            lease = leases.grant(tx, create_run(tx, self._context, request))
            run = runs.get(tx, lease.run_id)
        self._context.worker.take(lease)
        return run

    def get(self, run: Ref, wait: float = 0.0) -> Run:
        """A run by number or name, as soon as it has ended or `wait` seconds have passed."""
        deadline = time.monotonic() + wait
        while True:
            with self._db.read() as tx:
                found = runs.get(tx, run)
            if found.status != "running" or (left := deadline - time.monotonic()) <= 0:
                return found
            if not self._context.worker.wait(found.id, left):
                time.sleep(min(left, _POLL_SECONDS))

    def list(self, limit: int = 50, dataset: Ref | None = None) -> builtins.list[Run]:
        """The latest runs, newest first."""
        with self._db.read() as tx:
            return runs.newest(tx, limit, None if dataset is None else datasets.get(tx, dataset).id)

    def results(self, run: Ref) -> Iterator[pa.Table]:
        """One record for each datapoint and evaluator: id, evaluator, score, label, rationale, error."""
        executions = self.get(run).executions
        return (
            table.drop_columns("position").add_column(1, "evaluator", arrays.texts([execution.name] * len(table)))
            for execution in executions
            for table in result_tables(self._db, execution.id)
        )

    def logs(self, execution_id: int) -> str:
        """What an execution's code printed."""
        with self._db.read() as tx:
            runs.execution(tx, execution_id)
            tables = results.trace_pieces(tx, execution_id)
        return "".join(text for table in tables for text in table.column("log").to_pylist())
