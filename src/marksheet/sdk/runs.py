"""Runs: evaluators that were started together on one dataset."""

import builtins
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import pandas as pd

from marksheet.datasets.writers import check_target, write_results
from marksheet.model import runs as model
from marksheet.model.errors import MarksheetError
from marksheet.sdk import documents, results, waiting
from marksheet.sdk.arguments import FilePath, at_least_one, checked
from marksheet.sdk.connection import current
from marksheet.sdk.stored import Stored


class BaseRun(Stored):
    """What a `Run` and a `BenchmarkExecution` share, which is everything but how they are found."""

    @property
    def _record(self) -> model.Run:
        return self._service.runs.get(self._uid)

    @property
    def name(self) -> str:
        """The name that it was given, else `Run N`."""
        return self._record.name

    @property
    def status(self) -> model.Status:
        """`running`, `completed`, `failed`, `cancelled`, or `unknown` while its worker is lost."""
        return self._record.status

    @property
    def reason(self) -> str | None:
        """Why it did not complete."""
        return self._record.reason

    @property
    def dataset_uid(self) -> int:
        """The uid of the dataset that it scores."""
        return self._record.dataset_id

    @property
    def created_at(self) -> datetime:
        """When it was started."""
        return self._record.created_at

    def summary(self) -> pd.DataFrame:
        """A row for each evaluator, as of now: its status, its counts, and its mean with a 95% interval."""
        return results.summary_frame(self._record.executions)

    def errors(self) -> pd.DataFrame:
        """The commonest errors of each evaluator, each with its count and the id of one row that has it."""
        return results.error_frame(self._record.executions)

    def logs(self) -> dict[str, str]:
        """What each evaluator's code printed."""
        return {execution.name: self._service.runs.logs(execution.id) for execution in self._record.executions}

    def to_pandas(self) -> pd.DataFrame:
        """The results so far, a row for each datapoint and evaluator: id, evaluator, score, label, rationale, error."""
        return results.long_frame(self._service.runs.results(self._uid), "id", "evaluator")

    @checked
    def wait(self, timeout: float | None = None) -> Self:
        """Wait for the end, taking the work up here if its worker is lost.

        Raises `JobFailedException` or `JobCancelledException` unless it completes, and `TimeoutError` after
        `timeout` seconds, which does not stop it.
        """
        waiting.require_completed(waiting.ended(self._service, self._record, timeout=timeout))
        return self

    def cancel(self) -> None:
        """Stop, and keep the results so far. Work that has ended is left as it is."""
        self._service.runs.cancel(self._uid)

    @checked
    def resume(self, retry_errors: bool = False, sync: bool = True) -> Self:
        """Score the rows that have no result, and with `retry_errors` those that have an error."""
        self._service.runs.resume(self._uid, retry_errors=retry_errors, background=not sync)
        return self.wait() if sync else self

    @checked
    def export(self, filepath: FilePath) -> None:
        """Wait for the end, then write the results as .jsonl, .csv, .tsv or .parquet, or with the summary as .json."""
        path = Path(filepath).expanduser()
        if not (as_document := path.suffix.lower() == ".json"):
            check_target(path, datapoints=False)
        run = waiting.ended(self._service, self._record)
        tables = self._service.runs.results(self._uid)
        if as_document:
            documents.write_run(run, tables, path)
        else:
            write_results(tables, path)

    def _facts(self) -> dict[str, Any]:
        run = self._record
        return {"name": run.name, "status": run.status, "dataset": run.dataset, "rows": run.rows, "reason": run.reason}

    def _repr_html_(self) -> str:
        tables = [super()._repr_html_()]
        with suppress(MarksheetError):
            tables.append(self.summary().to_html(na_rep="", border=0))
            if len(errors := self.errors()):
                tables.append(errors.to_html(index=False, border=0, classes="tex2jax_ignore mathjax_ignore"))
        return "".join(tables)


class Run(BaseRun):
    """A run, as `marksheet.run` or the command started it."""

    @classmethod
    @checked
    def get(cls, run: int | str) -> Self:
        """A past run, by its uid or its name."""
        connection = current()
        return cls._at(connection, connection.service.runs.get(run).id)

    @classmethod
    @checked
    def list(cls, dataset: int | str | None = None, limit: int = 50) -> builtins.list[Self]:
        """The latest runs, newest first: of every dataset, or of the one with this name or uid."""
        at_least_one("limit", limit)
        connection = current()
        return [cls._at(connection, run.id) for run in connection.service.runs.list(limit=limit, dataset=dataset)]
