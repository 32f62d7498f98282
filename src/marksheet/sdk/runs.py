"""Runs: evaluators that were started together on one dataset."""

import builtins
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import pandas as pd

from marksheet.client import exports
from marksheet.client import labels as sheets
from marksheet.model import observers
from marksheet.model import runs as model
from marksheet.model.analysis import Check, Matching
from marksheet.model.browsing import RowQuery
from marksheet.model.classes import Classes
from marksheet.model.errors import InvalidInput, MarksheetError
from marksheet.model.examples import USUAL_EXAMPLES, USUAL_HELD_OUT
from marksheet.model.judges import Spending
from marksheet.model.kinds import KindsRequest
from marksheet.model.totals import Latency
from marksheet.sdk import decisions, documents, gates, ground_truth, kinds, results, tables, waiting
from marksheet.sdk.arguments import FilePath, at_least_one, checks_arguments
from marksheet.sdk.connection import current
from marksheet.sdk.explanations import Explanation
from marksheet.sdk.improving import Improvement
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
    def report(self, by: str | None = None, cluster: str | None = None) -> pd.DataFrame:
        """Each evaluator's figures on all rows, each split, each slice, and each value of the field `by`.

        The intervals use the run's `trial_of`, or else `cluster` in its place.
        """
        return decisions.report_frame(self._service.analysis.report(self._uid, by, cluster))

    @checks_arguments
    def classes(self, evaluator: str | None = None) -> pd.DataFrame:
        """A classification's precision, recall and F1 by class. `attrs` has their averages, and macro F1's `ci`."""
        return decisions.class_frame(self._classes(evaluator))

    @checks_arguments
    def confusion(self, evaluator: str | None = None) -> pd.DataFrame:
        """A classification's counts, with a row for each expected class and a column for each predicted one."""
        return decisions.confusion_frame(self._classes(evaluator))

    def _classes(self, evaluator: str | None) -> Classes:
        known = self._service.analysis.classes(self._uid)
        if len(found := [each for each in known if evaluator in (None, each.evaluator)]) == 1:
            return found[0]
        if not known:
            raise InvalidInput(f"Run {self._uid} has no row that the built-in `classification` scored.")
        raise InvalidInput(f"Name a classification of run {self._uid}: {', '.join(each.evaluator for each in known)}.")

    @checks_arguments
    def compare(
        self,
        base: Stored | int | str,
        by: str | None = None,
        regressions: int = 100,
        *,
        pair_by: str | Sequence[str] | None = None,
        case_fields: str | Sequence[str] | None = None,
        output_fields: str | Sequence[str] | None = None,
        trial_of: str | None = None,
    ) -> decisions.Comparison:
        """This run against an earlier one, or its uid or name, row for row. The worst `regressions` rows are kept.

        Rows are paired by id, or by the fields `pair_by`. Pairs whose question or reference changed are left out.
        Where the runs do not show which fields those are, name them in `case_fields`, and what each run made for
        itself in `output_fields`. `trial_of` takes the place of the runs' own.
        """
        matching = Matching.of(pair_by, case_fields, output_fields, trial_of)
        found = self._service.analysis.compare(self._ref(base), self._uid, by, regressions, matching=matching)
        observers.announce(self, comparison=found)
        return decisions.Comparison(found, self._service.runs.get(found.base), self._record)

    @checks_arguments
    def explain(
        self,
        evaluator: str | None = None,
        against: Stored | int | str | None = None,
        *,
        pair_by: str | Sequence[str] | None = None,
        case_fields: str | Sequence[str] | None = None,
        output_fields: str | Sequence[str] | None = None,
        trial_of: str | None = None,
    ) -> Explanation:
        """The groups of rows in which an evaluator's failures gather, or its regressions since the run `against`.

        `output_fields` are not searched. The other keywords are those of `compare`.
        """
        base = None if against is None else self._ref(against)
        matching = Matching.of(pair_by, case_fields, output_fields, trial_of)
        return Explanation(self._service.analysis.explain(self._uid, evaluator, base, matching))

    @checks_arguments
    def check(self, evaluator: str | None = None, config: FilePath | None = None, **conditions: Any) -> pd.DataFrame:
        """As `assert_passes`, but returns a row for each check: its outcome, whether it passed, and why."""
        checks = self._checks(evaluator, config, conditions)
        return decisions.frame([], Check.__struct_fields__, [([], check) for check in checks])

    def assert_passes(self, evaluator: str | None = None, config: FilePath | None = None, **conditions: Any) -> None:
        """Wait for the end, and raise an `AssertionError` that lists the failed checks, if there are any.

        The conditions are the keys of a `[[gate]]` table, and apply to `evaluator` or else to every one: `min`,
        `max`, `max_errors`, `max_abstained`, `baseline`, `tolerance`, `inconclusive`, `errors`, `min_coverage`, and
        those of `compare` that say how rows correspond. `config` adds a file's gates.

        >>> run.assert_passes("correct", min=0.8, baseline="main", tolerance=0.02)
        """
        __tracebackhide__ = True
        checks = self._checks(evaluator, config, conditions)
        if message := gates.failure(self._record, checks):
            raise AssertionError(message)

    @checks_arguments
    def _checks(self, evaluator: str | None, config: FilePath | None, conditions: Mapping[str, Any]) -> list[Check]:
        run = self._record
        if isinstance(baseline := conditions.get("baseline"), Stored):
            conditions = {**conditions, "baseline": self._ref(baseline)}
        stated = gates.stated(run, evaluator, config, conditions)
        self._service.analysis.check_gates(stated, [execution.name for execution in run.executions], run.dataset_id)
        observers.announce(self.wait(), gates=stated)
        return self._service.analysis.gates(self._uid, stated)

    def _ref(self, run: Stored | int | str) -> int | str:
        if isinstance(run, BaseRun):
            return run._uid_in(self._connection)
        if isinstance(run, Stored):
            raise InvalidInput(f"{run!r} is not a run.")
        return run

    @checks_arguments
    def agreement(
        self, truth: str | None = None, evaluator: str | None = None, disputes: int = 100
    ) -> decisions.Agreement:
        """The evaluators against the field `truth`, or else against stored labels."""
        return decisions.Agreement(self._service.analysis.agreement(self._uid, truth, evaluator, disputes))

    @checks_arguments
    def improve(
        self,
        evaluator: str,
        truth: str | None = None,
        examples: int = USUAL_EXAMPLES,
        held_out: int = USUAL_HELD_OUT,
        max_cost: float | None = None,
        max_calls: int | None = None,
    ) -> Improvement:
        """Try a judge with examples from labelled rows, on others that are held out. Nothing uses it until `adopt`."""
        spending = Spending(max_cost=max_cost, max_calls=max_calls)
        tried = self._service.judges.improve(self._uid, evaluator, truth, examples, held_out, spending)
        waiting.require_completed(waiting.ended(self._service, tried))
        return Improvement(self._service, self._service.judges.improvement(tried.id))

    @checks_arguments
    def sample(self, evaluator: str, size: int = 100) -> pd.DataFrame:
        """A random sample to label: `id`, `label`, the rows' fields and `drawn_from`, without the evaluator's verdicts.

        It is recorded, and a larger `size` extends it. Once it is labelled, `agreement` corrects the pass rate.
        """
        rows = sheets.sheet(self._service, self._record, evaluator, size)
        return pd.DataFrame(rows or {sheets.ID: [], sheets.LABEL: []}).astype({sheets.LABEL: object})

    @checks_arguments
    def add_labels(self, evaluator: str, labels: ground_truth.Given | None = None, field: str | None = None) -> int:
        """Store ground truth for the outputs that this run scored, and return how many labels that was.

        `labels` is a dict or a Series by id, or a DataFrame or a file with `id` and `label`, such as a filled-in
        `sample`. Or `field` names the field of the rows that holds them.
        """
        run = self._record
        name = run.series_named(evaluator).name
        return ground_truth.store(self._service, run.dataset_id, run.id, name, labels, field)

    @checks_arguments
    def get_labels(self, evaluator: str) -> pd.DataFrame:
        """The ground truth that holds for this run's outputs, indexed by `__DATAPOINT_UID`."""
        run = self._record
        return ground_truth.series(self._service.labels.get(run.dataset_id, evaluator, run=run.id)).to_frame()

    @checks_arguments
    def list_labels(self, evaluator: str, disagreed: bool = False) -> pd.DataFrame:
        """A row for each person's `label`, with its `author`, whether it `settles`, and the row's `state` and `truth`.

        `disagreed` keeps the rows on which people differ, which have no truth until `settle_labels` gives them one.
        """
        return decisions.labels_frame(sheets.labelled(self._service, self._uid, evaluator, disagreed))

    @checks_arguments
    def settle_labels(self, evaluator: str, labels: ground_truth.Given) -> int:
        """Decide which label counts for some rows, and return how many that was. Each person's own label is kept."""
        run, filled = self._record, ground_truth.by_id(labels)
        return self._service.labels.add(run.dataset_id, evaluator, filled.labels, None, run.id, filled.stamps, True)

    @checks_arguments
    def adopt_labels(self, evaluator: str) -> int:
        """Declare that earlier labels of the same rows are about this run's outputs, and return how many that was."""
        return self._service.labels.adopt(self._uid, evaluator)

    @checks_arguments
    def new_question(self, evaluator: str) -> int:
        """Declare that from this run on the evaluator asks something else, and return how many labels stay behind."""
        return self._service.labels.new_question(self._uid, evaluator)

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
        base = None if against is None else self._ref(against)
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
