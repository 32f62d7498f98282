"""Runs: evaluators that were started together on one dataset."""

import builtins
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import pandas as pd

from marksheet.client import exports
from marksheet.model import runs as model
from marksheet.model.analysis import Matching
from marksheet.model.browsing import RowQuery
from marksheet.model.errors import InvalidInput, MarksheetError
from marksheet.model.judges import Spending
from marksheet.model.kinds import KindsRequest
from marksheet.model.totals import Latency
from marksheet.sdk import documents, kinds, results, tables, waiting
from marksheet.sdk.arguments import FilePath, at_least_one, checks_arguments
from marksheet.sdk.connection import current
from marksheet.sdk.run_analysis import RunAnalysis
from marksheet.sdk.run_handle import run_ref
from marksheet.sdk.run_labels import RunLabels
from marksheet.sdk.stored import Stored


class BaseRun(RunAnalysis, RunLabels):
    """What a `Run` and a `BenchmarkExecution` share, which is everything but how they are found."""

    @property
    def name(self) -> str:
        """The name that it was given, else `Run N`."""
        return self._record.name

    @property
    def status(self) -> model.Status:
        """`running`, `completed`, `failed`, `capped`, `cancelled`, or `unknown` while its worker is lost."""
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

    @property
    def trial_of(self) -> str | None:
        """The field whose value the trials of one case share, "none" if the rows were declared independent, or None."""
        return self._record.trial_of

    @checks_arguments
    def set_trial_of(self, field: str) -> Self:
        """Declare `trial_of` for a run that has ended. Its intervals follow, and nothing is scored again."""
        self._service.runs.set_trial_of(self._uid, field)
        return self

    @property
    def caveats(self) -> dict[str, builtins.list[str]]:
        """The guarantees that the task or an evaluator gave up by running live, and why."""
        found = self._service.runs.caveats(self._uid)
        return {each.name: found[each.id] for each in self._record.everything if each.id in found}

    def summary(self) -> pd.DataFrame:
        """A row for each series, as of now: its status, its counts, and its mean with a 95% interval."""
        return results.summary_frame(self._record.executions)

    def errors(self) -> pd.DataFrame:
        """The commonest errors of the task and of each evaluator, each with its count and an example's id."""
        return results.error_frame(self._record.everything)

    def logs(self) -> dict[str, str]:
        """What the task and each evaluator's code printed."""
        return {execution.name: self._service.runs.logs(execution.id) for execution in self._record.everything}

    @checks_arguments
    def to_pandas(
        self, data: bool = False, *, failed: str | None = None, where: str | None = None, slice: str | None = None
    ) -> pd.DataFrame:
        """The results so far, a row for each datapoint and series: id, evaluator, score, label, rationale, error.

        A column `metadata` follows if any result has some. With `data`, there is one row for each datapoint: its id,
        its fields and each series' result. `failed` (an evaluator), `where` (a rule) and `slice` select rows.
        """
        only = RowQuery(failed=failed, where=where, slice=slice)
        if data:
            return results.wide_frame(self._service.browsing.export(self._uid, only))
        return results.long_frame(exports.results(self._service, self._uid, only), "id", "evaluator")

    def calls(self) -> pd.DataFrame:
        """The task's calls so far, by datapoint id: `latency` in seconds, and `error`."""
        return results.call_frame(self._service.runs.calls(self._uid))

    @property
    def latency(self) -> Latency | None:
        """The `median` and `p95` of the task's calls so far, in seconds. None without a task or a successful call."""
        task = self._record.task
        return task.summary.latency if task else None

    @checks_arguments
    def sort_failures(
        self,
        evaluator: str | None = None,
        *,
        model: str | None = None,
        judge: str | None = None,
        against: Stored | int | str | None = None,
        fields: Sequence[str] = (),
        pair_by: Sequence[str] = (),
        case_fields: Sequence[str] = (),
        output_fields: Sequence[str] = (),
        cache: bool = True,
        max_cost: float | None = None,
        max_calls: int | None = None,
    ) -> "Run":
        """Sort the failures, or the regressions since `against`, into kinds. Returns the run that did, once it ends.

        Either a `model` proposes the kinds, or `judge` names a stored judge of kinds.
        """
        base = None if against is None else run_ref(self._connection, against)
        shown = (fields,) if isinstance(fields, str) else tuple(fields)
        matching = Matching.of(pair_by, case_fields, output_fields, None)
        spending = Spending(cache, max_cost, max_calls)
        request = KindsRequest(self._uid, evaluator, model, judge, base, shown, spending, matching)
        return Run._at(self._connection, self._service.kinds.start(request).id).wait()

    def kinds(self) -> pd.DataFrame:
        """For a run that `sort_failures` made: each kind's `rows`, `description` and `examples`, commonest first."""
        return kinds.frame(self._service.kinds.get(self._uid))

    def cancel(self) -> None:
        """Stop, and keep the results so far. Work that has ended is left as it is."""
        self._service.runs.cancel(self._uid)

    @checks_arguments
    def resume(
        self,
        retry_errors: bool = False,
        sync: bool = True,
        *,
        max_cost: float | None = None,
        max_calls: int | None = None,
        drop_caps: bool = False,
    ) -> Self:
        """Score the rows that have no result, and with `retry_errors` those that have an error.

        A cap that is given replaces the run's, and counts what its judges have already spent. `drop_caps` removes
        the others.
        """
        self._service.runs.resume(self._uid, retry_errors, not sync, max_cost, max_calls, drop_caps)
        return self.wait() if sync else self

    @checks_arguments
    def export(
        self,
        filepath: FilePath,
        by: str | None = None,
        *,
        data: bool = False,
        failed: str | None = None,
        where: str | None = None,
        slice: str | None = None,
    ) -> None:
        """Wait for the end, then write the results as .jsonl, .csv, .tsv, .parquet or .xlsx.

        `data`, `failed`, `where` and `slice` are as in `to_pandas`. A .json file gets all results with the summary.
        An .html file gets the run's report, which also groups the rows by the field `by`.
        """
        path = Path(filepath).expanduser()
        only = RowQuery(failed=failed, where=where, slice=slice)
        if path.suffix.lower() in (".html", ".json") and (data or only != RowQuery()):
            raise InvalidInput(f"{path} is a document of the whole run. For rows, name a file such as rows.jsonl.")
        if path.suffix.lower() == ".html":
            from marksheet.server.web import report

            exports.check_document(path, "report")
            report.write(self._service, waiting.ended(self._service, self._record), path, by)
            return
        if by is not None:
            raise InvalidInput(f"`by` groups a report, and {path} is none. Name an .html file, or leave it out.")
        if as_document := path.suffix.lower() == ".json":
            exports.check_document(path, "run")
        else:
            exports.check_results(path)
        run = waiting.ended(self._service, self._record)
        if as_document:
            documents.write_run(run, self._service.runs.results(self._uid), path)
        else:
            exports.write_rows(self._service, self._uid, path, only, data)

    def _facts(self) -> dict[str, Any]:
        run = self._record
        facts = {"name": run.name, "status": run.status, "dataset": run.dataset, "rows": run.rows, "reason": run.reason}
        return facts | {f"caveats of {name}": " ".join(texts) for name, texts in self.caveats.items()}

    def _repr_html_(self) -> str:
        with suppress(MarksheetError):
            table = tables.of_run(self._record)
            caveats = (f"Caveats of {name}: {' '.join(texts)}" for name, texts in self.caveats.items())
            return table._replace(notes=[*table.notes, *caveats]).html()
        return super()._repr_html_()


class Run(BaseRun):
    """A run, as `marksheet.run` or the command started it."""

    @classmethod
    @checks_arguments
    def get(cls, run: int | str) -> Self:
        """A past run, by its uid or its name."""
        connection = current()
        return cls._at(connection, connection.service.runs.get(run).id)

    @classmethod
    @checks_arguments
    def list(cls, dataset: int | str | None = None, limit: int = 50) -> builtins.list[Self]:
        """The latest runs, newest first: of every dataset, or of the one with this name or uid."""
        at_least_one("limit", limit)
        connection = current()
        return [cls._at(connection, run.id) for run in connection.service.runs.list(limit=limit, dataset=dataset)]
