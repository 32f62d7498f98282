"""Benchmarks, and their executions."""

import builtins
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import pandas as pd

from marksheet.client.benchmarks import read_benchmark, write_benchmark
from marksheet.model import benchmarks as model
from marksheet.model.errors import NotFound, choices
from marksheet.sdk import decisions
from marksheet.sdk.arguments import FilePath, checks_arguments
from marksheet.sdk.connection import current
from marksheet.sdk.criteria import Criteria
from marksheet.sdk.datasets import Dataset, resolved
from marksheet.sdk.runs import BaseRun
from marksheet.sdk.stored import Named


class BenchmarkExecution(BaseRun):
    """One run of a benchmark's criteria. Its uid is the run's number on the command line."""

    @classmethod
    @checks_arguments
    def get(cls, benchmark_uid: int, benchmark_execution_uid: int) -> Self:
        """The benchmark's execution with this uid."""
        known = {execution.uid: execution for execution in cls.list(benchmark_uid)}
        if benchmark_execution_uid not in known:
            raise NotFound(
                f"benchmark_execution_uid {benchmark_execution_uid} is no execution of benchmark {benchmark_uid}. "
                + choices("", map(str, reversed(known)))
            )
        return known[benchmark_execution_uid]

    @classmethod
    @checks_arguments
    def list(cls, benchmark_uid: int) -> builtins.list[Self]:
        """The benchmark's executions, oldest first."""
        connection = current()
        return [cls._at(connection, run.id) for run in connection.service.benchmarks.runs(benchmark_uid)]

    @property
    def benchmark_execution_uid(self) -> int:
        """The same as `uid`."""
        return self._uid

    @property
    def benchmark_uid(self) -> int | None:
        """The uid of its benchmark."""
        return self._record.benchmark_id


class Benchmark(Named):
    """A named set of criteria over one dataset."""

    @classmethod
    @checks_arguments
    def create(cls, name: str, dataset_uid: int, description: str | None = None) -> Self:
        """A benchmark with no criteria yet. Add them with `Criteria.create`."""
        connection = current()
        return cls._at(connection, connection.service.benchmarks.create(name, dataset_uid, description).id)

    @classmethod
    @checks_arguments
    def get(cls, benchmark_uid: int) -> Self:
        """The benchmark with this uid."""
        connection = current()
        return cls._at(connection, connection.service.benchmarks.get(benchmark_uid).id)

    @classmethod
    @checks_arguments
    def list(cls, workspace_uid: int | None = None, include_archived: bool = False) -> builtins.list[Self]:
        """The store's benchmarks. A store is one workspace, so `workspace_uid` has no effect."""
        connection = current()
        return [cls._at(connection, each.id) for each in connection.service.benchmarks.list(include_archived)]

    @classmethod
    @checks_arguments
    def import_config(cls, filepath: FilePath, dataset: Dataset | int | str, name: str | None = None) -> Self:
        """Make a benchmark on `dataset` from a file that `export_config` wrote, under its own name or `name`.

        The file holds code, which runs with your rights when the benchmark is executed.
        """
        config, owner = read_benchmark(Path(filepath).expanduser(), name), resolved(dataset)
        return cls._at(owner._connection, owner._service.benchmarks.restore(config, owner.uid).id)

    @property
    def _record(self) -> model.Benchmark:
        return self._service.benchmarks.get(self._uid)

    @property
    def benchmark_uid(self) -> int:
        """The same as `uid`."""
        return self._uid

    @property
    def dataset_uid(self) -> int:
        """The uid of the dataset that it scores."""
        return self._record.dataset_id

    @property
    def archived(self) -> bool:
        """Whether it is left out of `Benchmark.list`."""
        return self._record.archived

    @checks_arguments
    def update(self, name: str | None = None, description: str | None = None, archived: bool | None = None) -> None:
        """Change what is given."""
        self._service.benchmarks.update(self._uid, model.Revision(name, description, archived))

    def archive(self) -> None:
        """Leave it out of `Benchmark.list`. `update(archived=False)` brings it back."""
        self.update(archived=True)

    @checks_arguments
    def list_criteria(self, include_archived: bool = False) -> builtins.list[Criteria]:
        """Its criteria, oldest first."""
        found = self._service.criteria.list(self._uid, include_archived)
        return [Criteria._at(self._connection, criteria.id) for criteria in found]

    @checks_arguments
    def list_executions(self, include_archived: bool = False) -> builtins.list[BenchmarkExecution]:
        """Its executions, oldest first. None is ever archived, so `include_archived` has no effect."""
        return [BenchmarkExecution._at(self._connection, run.id) for run in self._service.benchmarks.runs(self._uid)]

    @checks_arguments
    def execute(
        self,
        splits: Iterable[str] | None = None,
        criteria_uids: Iterable[int] | None = None,
        name: str | None = None,
        trial_of: str | None = None,
    ) -> BenchmarkExecution:
        """Start scoring, and return at once. The work goes on after this process exits.

        By default every criteria runs on the train and valid splits, or on the only split there is, and executions
        are named `Run 1`, `Run 2` and so on. Rows that share a value of the field `trial_of` are trials of one case.
        """
        run = self._service.benchmarks.execute(
            self._uid,
            splits=None if splits is None else builtins.list(splits),
            criteria_ids=None if criteria_uids is None else builtins.list(criteria_uids),
            name=name,
            trial_of=trial_of,
        )
        return BenchmarkExecution._at(self._connection, run.id)

    def trend(self) -> pd.DataFrame:
        """A row for each execution and criteria, oldest first: its versions, counts, and mean with a 95% interval.

        `partial` is None where the mean stands for all rows. Else it says why not, such as "capped" or "only train".
        """
        return decisions.trend_frame(self._service.benchmarks.runs(self._uid))

    @checks_arguments
    def export_config(self, filepath: FilePath) -> None:
        """Write its criteria, with their labels, mappings and latest code, as JSON that `import_config` reads."""
        write_benchmark(self._service.benchmarks.config(self._uid), Path(filepath).expanduser())

    def export_latest_execution(self, filepath: FilePath) -> None:
        """Wait for its latest execution to end, and write it as `BenchmarkExecution.export` does."""
        if not (executions := self.list_executions()):
            raise NotFound(f"The benchmark {self.name!r} has no executions. Call execute() first.")
        executions[-1].export(filepath)

    def _facts(self) -> dict[str, Any]:
        record = self._record
        return {
            "name": record.name,
            "description": record.description,
            "dataset_uid": record.dataset_id,
            "criteria": [criteria.name for criteria in self._service.criteria.list(self._uid)],
            "archived": record.archived or None,
        }
