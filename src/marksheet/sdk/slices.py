"""Named subsets of a dataset."""

import builtins
from collections.abc import Iterable
from typing import Any, Self

from marksheet.client import slices
from marksheet.model import benchmarks as model
from marksheet.model.queries import RowQuery
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.datasets import Dataset, resolved
from marksheet.sdk.run_handle import run_ref
from marksheet.sdk.stored import Named, Stored


class Slice(Named):
    """A named subset of a dataset, by ids or by a rule. Wherever a dataset is asked for, its name or uid will do."""

    _dataset_uid: int

    @classmethod
    def _of(cls, dataset: Dataset, record: model.Slice) -> Self:
        made = cls._at(dataset._connection, record.id)
        made._dataset_uid = dataset.uid
        return made

    @classmethod
    @checks_arguments
    def create(
        cls,
        dataset: Dataset | int | str,
        name: str,
        description: str = "",
        where: str | None = None,
        *,
        run: Stored | int | str | None = None,
        failed: str | None = None,
        slice: str | None = None,
    ) -> Self:
        """An empty slice or, with a rule such as `where="topic == billing"`, that of the rows that meet it.

        With a `run` or another `slice`, it lists those of their rows that meet the rule and `failed` an evaluator.
        """
        owner, only = resolved(dataset), RowQuery(failed=failed, where=where, slice=slice)
        ref = None if run is None else run_ref(owner._connection, run)
        return cls._of(owner, slices.create(owner._service, owner.uid, name, description, only, ref))

    @classmethod
    @checks_arguments
    def get(cls, dataset: Dataset | int | str, slice: int | str) -> Self:
        """The dataset's slice with this uid or name."""
        owner = resolved(dataset)
        return cls._of(owner, owner._service.slices.get(owner.uid, slice))

    @classmethod
    @checks_arguments
    def list(cls, dataset: Dataset | int | str) -> builtins.list[Self]:
        """The dataset's slices."""
        owner = resolved(dataset)
        return [cls._of(owner, record) for record in owner._service.slices.list(owner.uid)]

    @classmethod
    @checks_arguments
    def delete(cls, dataset: Dataset | int | str, slice_uid: int | str) -> None:
        """Delete a slice. Its datapoints stay in the dataset."""
        owner = resolved(dataset)
        owner._service.slices.delete(owner.uid, slice_uid)

    @property
    def _record(self) -> model.Slice:
        return self._service.slices.get(self._dataset_uid, self._uid)

    @property
    def slice_uid(self) -> int:
        """The same as `uid`."""
        return self._uid

    @property
    def dataset_uid(self) -> int:
        """The uid of its dataset."""
        return self._dataset_uid

    @property
    def where(self) -> str | None:
        """Its rule, if it has one."""
        return rule.text if (rule := self._record.rule) else None

    @checks_arguments
    def add_x_uids(self, x_uids: Iterable[str]) -> None:
        """Add datapoints by their ids, such as the index of `Dataset.get_dataframe`."""
        self._service.slices.add(self._uid, builtins.list(x_uids))

    @checks_arguments
    def remove_x_uids(self, x_uids: Iterable[str]) -> None:
        """Take datapoints out of the slice."""
        self._service.slices.remove(self._uid, builtins.list(x_uids))

    def get_x_uids(self) -> builtins.list[str]:
        """The ids of its datapoints in the dataset's current version."""
        return self._service.slices.ids(self._uid)

    def _facts(self) -> dict[str, Any]:
        record = self._record
        return {
            "name": record.name,
            "description": record.description or None,
            "where": self.where,
            "dataset_uid": record.dataset_id,
        }
