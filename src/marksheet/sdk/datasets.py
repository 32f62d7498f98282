"""Datasets, their rows and their ground truth."""

import builtins
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self, Unpack

import pandas as pd

from marksheet.datasets import frames
from marksheet.datasets.rows import Rows
from marksheet.datasets.selection import selected
from marksheet.model import datasets as model
from marksheet.model.benchmarks import Criteria
from marksheet.model.browsing import RowQuery
from marksheet.model.curating import Copied, Difference
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.limits import PAGE_ROWS
from marksheet.model.periods import By
from marksheet.model.runs import Preview
from marksheet.model.watches import Watch
from marksheet.sdk import ground_truth, monitoring, results, specs, uploads
from marksheet.sdk.arguments import at_least_one, checks_arguments
from marksheet.sdk.connection import current
from marksheet.sdk.evaluators import Evaluator, selection
from marksheet.sdk.live import Holder
from marksheet.sdk.runs import BaseRun
from marksheet.sdk.stored import Named

ID_PREFIX = "doc::"


class Dataset(Named):
    """A named collection of datapoints. Each change to its rows makes a version, and past runs keep their own."""

    @classmethod
    @checks_arguments
    def create(cls, dataset_name: str, description: str | None = None) -> Self:
        """An empty dataset. Give it rows with `create_datasource`."""
        connection = current()
        return cls._at(connection, connection.service.datasets.create(dataset_name, description).id)

    @classmethod
    @checks_arguments
    def get(cls, dataset: int | str) -> Self:
        """The dataset with this uid or name."""
        connection = current()
        return cls._at(connection, connection.service.datasets.get(dataset).id)

    @classmethod
    def list(cls) -> builtins.list[Self]:
        """Every dataset, in order of name."""
        connection = current()
        return [cls._at(connection, dataset.id) for dataset in connection.service.datasets.list()]

    @classmethod
    @checks_arguments
    def delete(cls, dataset: int | str, force: bool = False) -> None:
        """Delete the dataset with this uid or name. Runs or a watch's results need `force`, and go too."""
        current().service.datasets.delete(dataset, force)

    @property
    def _record(self) -> model.Dataset:
        return self._service.datasets.get(self._uid)

    @property
    def dataset_uid(self) -> int:
        """The same as `uid`."""
        return self._uid

    @property
    def splits(self) -> dict[str, int]:
        """How many rows each split has."""
        return version.splits if (version := self._record.version) else {}

    @checks_arguments
    def update(self, name: str | None = None, description: str | None = None) -> None:
        """Change what is given."""
        self._service.datasets.update(self._uid, name=name, description=description)

    @checks_arguments
    def create_datasource(
        self,
        data: uploads.Data,
        uid_col: str | None = None,
        name: str | None = None,
        split: str = model.DEFAULT_SPLIT,
        sync: bool = True,
        **file: Unpack[uploads.FileOptions],
    ) -> int:
        """Add a DataFrame, a file or a list of dicts to a split, and return the datasource's uid.

        Ids are `doc::<value of uid_col>`, or else numbered on from `doc::0`, and must be unique in the dataset.
        A frame from `get_dataframe` keeps its ids. A file takes `format`, `encoding`, `delimiter`, `sheet`,
        `header_row`, `types`, `decimal` and `rows_at`, as the command does.
        `name` and `sync` have no effect: the rows are stored when the call returns.
        """
        options = {"id_field": uid_col, "find_id": False, "id_prefix": ID_PREFIX, "split": split}
        upload = uploads.upload(self._service, data, file, **options)
        self._service.datasets.publish(upload.id, self._uid, append=True)
        return upload.id

    @checks_arguments
    def join(self, data: uploads.Data, id_field: str | None = None, **file: Unpack[uploads.FileOptions]) -> None:
        """Add the fields of a DataFrame, a file or a list of dicts to the rows with the same ids, as a new version.

        Ids come from `id_field`, else an index `__DATAPOINT_UID`, else a unique field `id`.
        """
        self._service.datasets.join(self._with_ids(data, id_field, file), self._uid)

    def _with_ids(self, data: uploads.Data, id_field: str | None, file: uploads.FileOptions) -> int:
        if isinstance(data, pd.DataFrame) and id_field is None and data.index.name == model.UID:
            data, id_field = data.reset_index(), model.UID
        return uploads.upload(self._service, data, file, id_field=id_field).id

    @checks_arguments
    def update_rows(self, data: uploads.Data, id_field: str | None = None, **file: Unpack[uploads.FileOptions]) -> int:
        """Change the given fields of the rows with these ids, and add the others. Returns the version's number.

        Ids are found as `join` finds them. A task's output is not replaced by one from an earlier run.
        """
        return self._service.datasets.upsert(self._with_ids(data, id_field, file), self._uid).version.number

    @checks_arguments
    def remove_rows(self, ids: Iterable[str | int]) -> int:
        """Drop the rows with these ids. Returns the number of the new version."""
        return self._service.datasets.remove(self._uid, [*map(str, ids)]).version.number

    @checks_arguments
    def add_from(
        self,
        run: BaseRun | int | str,
        *,
        failed: str | None = None,
        where: str | None = None,
        slice: str | None = None,
        ids: Iterable[str] | None = None,
    ) -> Copied:
        """Copy a run's rows here, each once, with where it came from. The result counts `added` and `repeats`.

        `failed` (an evaluator), `where` (a rule), `slice` and `ids` select rows.
        """
        if isinstance(run, BaseRun) and run._connection._place != self._connection._place:
            raise InvalidInput(f"Run {run.uid} is in another store than {self.name!r}. Export its rows instead.")
        ref, listed = run.uid if isinstance(run, BaseRun) else run, None if ids is None else [*ids]
        return self._service.curating.copy_from_run(
            self._uid, ref, RowQuery(failed=failed, where=where, slice=slice), listed
        )

    @checks_arguments
    def diff(self, before: int | None = None, after: int | None = None, max_rows: int | None = None) -> Difference:
        """The `changed`, `added` and `removed` counts between two versions, and those `rows` with what differs.

        `after` is by default the current version, and `before` the one that it was made from.
        """
        return self._service.curating.difference(self._uid, before, after, limit=max_rows)

    @checks_arguments
    def watch(
        self,
        sample_rate: float | None = None,
        daily_cost: float | None = None,
        daily_calls: int | None = None,
        once: bool = False,
    ) -> Watch:
        """Have a server or a worker score new traffic. With `once`, also score the waiting rows now.

        Judges score the share `sample_rate` of the rows, and need a daily budget. What is not given stays as it was.
        """
        settings = self.get_watch().settings.changed(sample_rate, daily_cost, daily_calls)
        started = self._service.watches.start(self._uid, settings)
        return self._service.watches.catch_up(self._uid) if once else started

    def get_watch(self) -> Watch:
        return self._service.watches.get(self._uid)

    def stop_watching(self) -> Watch:
        return self._service.watches.stop(self._uid)

    @checks_arguments
    def scores(self, by: By = "hour", last: int | None = None, at: datetime | None = None) -> pd.DataFrame:
        """The watch's scores in the `last` hours or days, up to the one that holds `at`: a row for each series in each.

        `worse` marks a period that is clearly worse than those before. A time without a zone is in UTC.
        """
        return monitoring.scores_frame(self._service.monitoring.scores(self._uid, by, last, monitoring.plain(at)))

    @checks_arguments
    def failures(
        self,
        evaluator: str,
        since: datetime | None = None,
        until: datetime | None = None,
        worse_than: float | None = None,
        max_rows: int = PAGE_ROWS,
        offset: int = 0,
    ) -> pd.DataFrame:
        """The watched rows that failed, worst first, by default in the last day. `attrs["total"]` counts them all."""
        query = monitoring.query(evaluator, since, until, worse_than)
        return monitoring.failures_frame(self._service.monitoring.failures(self._uid, query, offset, max_rows))

    @checks_arguments
    def copy_failures(
        self,
        evaluator: str,
        to: str,
        since: datetime | None = None,
        until: datetime | None = None,
        worse_than: float | None = None,
    ) -> Copied:
        """Copy all of those rows, each once, into the dataset named `to`, which is made if need be."""
        query = monitoring.query(evaluator, since, until, worse_than)
        return self._service.monitoring.copy_failures(to, self._uid, query)

    @checks_arguments
    def restore(self, version: int) -> None:
        """Make the version of this number the current one."""
        self._service.datasets.restore(self._uid, version)

    @checks_arguments
    def get_dataframe(
        self, split: str | None = None, max_rows: int | None = None, target_columns: Iterable[str] | None = None
    ) -> pd.DataFrame:
        """The rows of a split or of the whole dataset, or the first `max_rows`, indexed by `__DATAPOINT_UID`."""
        chosen = selection(split, at_least_one("max_rows", max_rows))
        if (version := self._record.version) is None:
            return pd.DataFrame(index=pd.Index([], dtype="str", name=model.UID))
        fields = version.fields
        if target_columns is not None:
            for column in target_columns:
                if column not in fields:
                    raise InvalidInput(f"target_columns: there is no column {shown(column)}. {choices(column, fields)}")
            fields = {column: fields[column] for column in target_columns}
        blocks = self._service.datasets.blocks(self._uid, version.number, chosen)
        rows = Rows([part for batch in selected(blocks, chosen) for part in batch.parts])
        return frames.to_frame(rows, fields).set_axis(frames.id_index(rows.id_array))

    @checks_arguments
    def add_ground_truth(self, label_schema_uid: int, data: pd.DataFrame, user_format: bool = True) -> None:
        """Store true labels for the criteria with this `metric_label_schema_uid`, replacing those of the same rows.

        `data` has a column `label`, and ids as its index or in a column `__DATAPOINT_UID`. Labels are names, or with
        `user_format=False` their integers.
        """
        criteria = self._criteria(label_schema_uid)
        self._service.labels.add(self._uid, criteria.key, ground_truth.from_frame(data, criteria, user_format))

    @checks_arguments
    def get_ground_truth(self, label_schema_uid: int, user_format: bool = True) -> pd.DataFrame:
        """A criteria's true labels, indexed by `__DATAPOINT_UID`: names, or with `user_format=False` integers."""
        criteria = self._criteria(label_schema_uid)
        return ground_truth.to_frame(self._service.labels.get(self._uid, criteria.key), criteria, user_format)

    @checks_arguments
    def add_labels(self, evaluator: str, labels: ground_truth.Given | None = None, field: str | None = None) -> int:
        """Store ground truth for the current rows, as `Run.add_labels` does for a run's. Returns how many."""
        return ground_truth.store(self._service, self._uid, None, evaluator, labels, field)

    @checks_arguments
    def get_labels(self, evaluator: str) -> pd.DataFrame:
        """The ground truth that holds for the current rows, indexed by `__DATAPOINT_UID`."""
        return ground_truth.series(self._service.labels.get(self._uid, evaluator)).to_frame()

    def _criteria(self, label_schema_uid: int) -> Criteria:
        criteria = self._service.criteria.get(label_schema_uid)
        if criteria.dataset_id != self._uid:
            raise InvalidInput(f"label_schema_uid {label_schema_uid} belongs to another dataset than {self.name!r}.")
        return criteria

    @checks_arguments
    def attach(self, evaluator: specs.Described) -> Evaluator:
        """Attach one evaluator, in any form that `marksheet.run` takes. An `Evaluator` is shared, not copied."""
        spec = specs.only_spec(self._connection, evaluator)
        return Evaluator._of(self._connection, self._service.links.attach(self._uid, spec))

    def list_evaluators(self) -> builtins.list[Evaluator]:
        """The evaluators that are attached to it, with those of its criteria."""
        return [Evaluator._of(self._connection, link) for link in self._service.links.list(self._uid)]

    @checks_arguments
    def preview(self, evaluator: specs.Described, split: str | None = None, num_rows: int = 5) -> pd.DataFrame:
        """Try one evaluator, in any form that `marksheet.run` takes, on the first rows, and store nothing."""
        holder = Holder(self._connection)
        spec = specs.only_spec(self._connection, evaluator, holder)
        preview = Preview(spec, dataset=self._uid, selection=selection(split, num_rows))
        return results.preview_frame(holder.service.runs.preview(preview))

    def _facts(self) -> dict[str, Any]:
        record = self._record
        rows = {"splits": record.version.splits, "columns": [*record.version.fields]} if record.version else {"rows": 0}
        return {"name": record.name, "description": record.description, **rows}


def resolved(dataset: Dataset | int | str) -> Dataset:
    return dataset if isinstance(dataset, Dataset) else Dataset.get(dataset)
