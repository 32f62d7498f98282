"""What every kind of evaluator can do: run, report, and be previewed, remapped and deleted."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import pandas as pd
from msgspec import structs

from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput, NotFound, choices
from marksheet.model.evaluators import Code, EvaluatorKind, EvaluatorVersion, Judge
from marksheet.model.judges import Spending
from marksheet.model.links import InputMapping, Link, LinkChange
from marksheet.model.runs import Execution, Preview, Run, RunRequest, Status
from marksheet.sdk import results, uploads, waiting
from marksheet.sdk.arguments import at_least_one, checks_arguments
from marksheet.sdk.connection import Connection, current
from marksheet.sdk.results import ResultDict
from marksheet.sdk.stored import Stored


def selection(split: str | None, num_rows: int | None) -> Selection:
    return Selection(None if split is None else (split,), at_least_one("num_rows", num_rows))


def input_mapping(paths: Mapping[str, str] | None, literals: Mapping[str, Any] | None) -> InputMapping:
    return InputMapping(uploads.plain_value("literals", literals or {}), dict(paths or {}))


class Evaluator(Stored):
    """An evaluator that is attached to a criteria, or straight to a dataset. A built-in has this class itself."""

    _kind: ClassVar[EvaluatorKind | None] = None
    _version_key: ClassVar[str] = "version_name"

    @checks_arguments
    def __init__(self, benchmark_uid: int | None, criteria_uid: int | None, evaluator_uid: int) -> None:
        """A handle on an evaluator of the current store, which is not looked up until it is used."""
        self._connection, self._uid = current(), evaluator_uid
        self._benchmark_uid, self._criteria_uid = benchmark_uid, criteria_uid

    @classmethod
    def _of(cls, connection: Connection, link: Link) -> Self:
        kind = link.evaluator.kind
        if cls._kind not in (None, kind):
            raise InvalidInput(
                f"evaluator_uid {link.id} is a {kind.lower()} evaluator, not a {cls.__name__}. Use Evaluator.get."
            )
        made = next((each for each in cls.__subclasses__() if each._kind == kind), cls)._at(connection, link.id)
        made._criteria_uid = criteria = link.criteria_id
        made._benchmark_uid = None if criteria is None else connection.service.criteria.get(criteria).benchmark_id
        return made

    @classmethod
    @checks_arguments
    def get(cls, evaluator_uid: int) -> Self:
        """The evaluator with this uid. `Evaluator.get` picks the subclass, and a subclass refuses other kinds."""
        connection = current()
        return cls._of(connection, connection.service.links.get(evaluator_uid))

    @classmethod
    @checks_arguments
    def delete(cls, evaluator_uid: int, force: bool = False) -> None:
        """Detach an evaluator and cancel its work. Its runs stay readable, and its versions go unless shared.

        One that has results from a watch needs `force`, and they go too.
        """
        evaluator = cls.get(evaluator_uid)
        evaluator._service.links.detach([evaluator.uid], force=force)

    @property
    def _link(self) -> Link:
        return self._service.links.get(self._uid)

    @property
    def evaluator_uid(self) -> int:
        """The same as `uid`."""
        return self._uid

    @property
    def criteria_uid(self) -> int | None:
        """The uid of the criteria that it scores. None if it is attached straight to a dataset."""
        return self._criteria_uid

    @property
    def benchmark_uid(self) -> int | None:
        """The uid of its criteria's benchmark."""
        return self._benchmark_uid

    @property
    def name(self) -> str:
        """What it is called in summaries and results."""
        return self._link.name

    @property
    def paths(self) -> dict[str, str]:
        """The inputs that come from a path into each row."""
        return self._link.mapping.path_mapping

    @property
    def literals(self) -> dict[str, Any]:
        """The inputs that are the same for every row."""
        return self._link.mapping.literal_mapping

    @checks_arguments
    def set_mapping(self, paths: Mapping[str, str] | None = None, literals: Mapping[str, Any] | None = None) -> None:
        """Replace the whole input mapping. An input in neither dict comes from the field of its name."""
        self._service.links.update(self._uid, LinkChange(mapping=input_mapping(paths, literals)))

    def get_versions(self) -> list[str]:
        """The names of its versions, oldest first. A built-in has none."""
        return [version.name for version in self._versions()]

    def _versions(self) -> list[EvaluatorVersion]:
        return self._service.evaluators.versions(self._link.evaluator.id)

    def _version(self, name: str | None) -> EvaluatorVersion:
        versions = {version.name: version for version in self._versions()}
        if name is None:
            return versions.popitem()[1]
        if name not in versions:
            raise NotFound(f"version_name {name!r} is no version of this evaluator. {choices(name, versions)}")
        return versions[name]

    def _add_version(
        self,
        definition: Code | Judge,
        name: str | None,
        paths: Mapping[str, str] | None,
        literals: Mapping[str, Any] | None,
    ) -> str:
        kept = self._link.mapping
        mapping = input_mapping(
            kept.path_mapping if paths is None else paths, kept.literal_mapping if literals is None else literals
        )
        mapping = structs.replace(mapping, defaulted=kept.defaulted)
        self._service.links.update(self._uid, LinkChange(mapping=mapping, definition=definition, version_name=name))
        # Another process may have added a version since.
        return name or [version.name for version in self._versions() if version.definition == definition][-1]

    @checks_arguments
    def preview(
        self,
        split: str | None = None,
        num_rows: int = 5,
        version_name: str | None = None,
        *,
        data: uploads.Objects | None = None,
    ) -> pd.DataFrame:
        """Score the first rows of a split, or the dicts in `data`, and store nothing."""
        objects = None if data is None else uploads.plain_value("data", data)
        preview = Preview(
            self._uid,
            version_name=version_name,
            objects=None if objects is None else tuple(objects),
            selection=selection(split, num_rows),
        )
        return results.preview_frame(self._service.runs.preview(preview), self._criteria_uid is not None)

    @checks_arguments
    def execute(
        self,
        split: str | None,
        num_rows: int | None = None,
        version_name: str | None = None,
        sync: bool = False,
        *,
        dataset_version: int | None = None,
        cache: bool = True,
        max_cost: float | None = None,
        max_calls: int | None = None,
        batch: bool = False,
    ) -> int:
        """Score a split (None for every row), or its first `num_rows`, and return the execution's uid.

        The latest version runs unless one is named, on the current rows unless `dataset_version` is given. The call
        returns at once, and the work goes on after this process exits. With `sync` it waits, and raises
        `JobFailedException` or `JobCancelledException` unless the execution completes. A judge reuses cached verdicts
        unless `cache` is off, and stops at either cap. With `batch`, its calls cost half and may take a day.
        """
        request = RunRequest(
            self._link.dataset_id,
            link_ids=(self._uid,),
            version_name=version_name,
            dataset_version=dataset_version,
            selection=selection(split, num_rows),
            background=not sync,
            spending=Spending(cache, max_cost, max_calls, batch),
        )
        run = self._service.runs.start(request)
        return self._latest(run, run.executions[0].id, wait=sync).id

    def get_executions(self) -> list[dict[str, Any]]:
        """Its executions, oldest first: each one's uid, its time, and the name of the version that it used."""
        return [
            {"execution_uid": each.id, "created_at": each.created_at, self._version_key: each.version_name}
            for each in self._service.runs.executions(self._uid)
        ]

    @checks_arguments
    def poll_execution_result(self, execution_uid: int, sync: bool = False) -> tuple[Status, ResultDict]:
        """An execution's status and its results so far. With `sync` it first waits, and raises as `execute` does."""
        # The status is read first, so that "completed" never comes with partial results.
        execution = self._latest(self._run_of(execution_uid), execution_uid, wait=sync)
        return execution.status, results.by_id(self._results(execution), self._criteria_uid is not None)

    def _results(self, execution: Execution) -> results.ByKey:
        return {each.key: self._service.runs.execution_results(execution.id, each.key) for each in execution.series}

    def get_execution_result(self, execution_uid: int) -> ResultDict:
        """The results so far, by datapoint id: `score`, `rationale` and `metadata` where there are any, or `error`.

        Where a call gives several scores, `series` holds the same for each key.
        """
        return self.poll_execution_result(execution_uid)[1]

    @checks_arguments
    def get_execution_status(self, execution_uid: int) -> Status:
        """An execution's status, without the cost of reading its results."""
        return waiting.part(self._run_of(execution_uid), execution_uid).status

    @checks_arguments
    def get_execution_summary(self, execution_uid: int) -> pd.DataFrame:
        """An execution's status, its counts, and its mean with a 95% interval."""
        return results.summary_frame([waiting.part(self._run_of(execution_uid), execution_uid)])

    @checks_arguments
    def get_execution_dataframe(self, execution_uid: int) -> pd.DataFrame:
        """The results so far, indexed by `__DATAPOINT_UID`: score, label, rationale, error and any metadata.

        Where a call gives several scores, each has a row with its `key`.
        """
        execution = waiting.part(self._run_of(execution_uid), execution_uid)
        return results.indexed_frame(self._results(execution), self._criteria_uid is not None)

    @checks_arguments
    def cancel(self, execution_uid: int) -> None:
        """Stop an execution, and keep its results so far."""
        self._service.runs.cancel(self._run_of(execution_uid).id, execution_id=execution_uid)

    @checks_arguments
    def resume(
        self,
        execution_uid: int,
        retry_errors: bool = False,
        sync: bool = False,
        *,
        max_cost: float | None = None,
        max_calls: int | None = None,
        drop_caps: bool = False,
    ) -> None:
        """Score the rows that have no result, and with `retry_errors` those that have an error.

        The execution keeps its version. Those that a benchmark started along with it are resumed too.
        A cap that is given replaces the run's, and `drop_caps` removes the others.
        """
        run_id = self._run_of(execution_uid).id
        run = self._service.runs.resume(run_id, retry_errors, not sync, max_cost, max_calls, drop_caps)
        self._latest(run, execution_uid, wait=sync)

    def _run_of(self, execution_uid: int) -> Run:
        try:
            run = self._service.runs.of_execution(execution_uid)
            if waiting.part(run, execution_uid).link_id == self._uid:
                return run
        except NotFound:
            pass
        own = [str(execution.id) for execution in reversed(self._service.runs.executions(self._uid))]
        raise NotFound(f"execution_uid {execution_uid} is no execution of {self.name!r}. {choices('', own)}")

    def _latest(self, run: Run, execution_uid: int, wait: bool) -> Execution:
        if not wait:
            return waiting.part(run, execution_uid)
        execution = waiting.part(waiting.ended(self._service, run, execution_uid), execution_uid)
        waiting.require_completed(execution)
        return execution

    def _facts(self) -> dict[str, Any]:
        link = self._link
        return {
            "name": link.name,
            "builtin": link.evaluator.name if link.evaluator.is_builtin else None,
            "benchmark_uid": self._benchmark_uid,
            "criteria_uid": self._criteria_uid,
            "versions": self.get_versions() or None,
            "paths": link.mapping.path_mapping or None,
            "literals": link.mapping.literal_mapping or None,
        }
