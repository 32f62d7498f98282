"""Criteria: the questions that a benchmark asks of each datapoint."""

from collections.abc import Mapping
from typing import Any, Self

from marksheet.model import benchmarks as model
from marksheet.model.errors import NotFound
from marksheet.sdk import specs
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.connection import current
from marksheet.sdk.evaluators import Evaluator
from marksheet.sdk.stored import Named


class Criteria(Named):
    """A set of labels, and the one evaluator that chooses among them."""

    @classmethod
    @checks_arguments
    def create(
        cls,
        benchmark_uid: int,
        name: str,
        label_map: Mapping[str, int],
        description: str | None = None,
        requires_rationale: bool = False,
    ) -> Self:
        """Add a criteria to a benchmark.

        `label_map` gives each label a distinct integer. -1 is reserved for abstaining, as `UNKNOWN`. With
        `requires_rationale`, a score that has no rationale is an error.
        """
        connection = current()
        spec = model.CriteriaSpec(name, dict(label_map), description, requires_rationale)
        return cls._at(connection, connection.service.criteria.create(benchmark_uid, spec).id)

    @classmethod
    @checks_arguments
    def get(cls, criteria_uid: int) -> Self:
        """The criteria with this uid."""
        connection = current()
        return cls._at(connection, connection.service.criteria.get(criteria_uid).id)

    @property
    def _record(self) -> model.Criteria:
        return self._service.criteria.get(self._uid)

    @property
    def criteria_uid(self) -> int:
        """The same as `uid`."""
        return self._uid

    @property
    def metric_label_schema_uid(self) -> int:
        """What a dataset's ground truth for this criteria is stored under."""
        return self._uid

    @property
    def benchmark_uid(self) -> int:
        """The uid of its benchmark."""
        return self._record.benchmark_id

    @property
    def label_map(self) -> dict[str, int]:
        """Each label's integer."""
        return self._record.label_map

    @property
    def requires_rationale(self) -> bool:
        """Whether a score needs a rationale."""
        return self._record.requires_rationale

    @property
    def archived(self) -> bool:
        """Whether it is left out of its benchmark's lists and executions."""
        return self._record.archived

    @checks_arguments
    def update(self, name: str | None = None, description: str | None = None, archived: bool | None = None) -> None:
        """Change what is given."""
        self._service.criteria.update(self._uid, model.Revision(name, description, archived))

    def archive(self) -> None:
        """Leave it out of its benchmark's lists and executions. `update(archived=False)` brings it back."""
        self.update(archived=True)

    def get_evaluator(self) -> Evaluator:
        """Its evaluator, as the class of its kind."""
        record = self._record
        if record.link_id is None:
            raise NotFound(f"The criteria {record.name!r} has no evaluator. Give it one with CodeEvaluator.create.")
        return Evaluator._of(self._connection, self._service.links.get(record.link_id))

    @checks_arguments
    def attach(self, evaluator: specs.Described) -> Evaluator:
        """Give it an evaluator, in any form that `marksheet.run` takes. A built-in's pass gets the highest label."""
        spec = specs.only_spec(self._connection, evaluator)
        return Evaluator._of(self._connection, self._service.criteria.attach(self._uid, spec))

    def _facts(self) -> dict[str, Any]:
        record = self._record
        return {
            "name": record.name,
            "description": record.description,
            "label_map": record.label_map,
            "benchmark_uid": record.benchmark_id,
            "evaluator_uid": record.link_id,
            "archived": record.archived or None,
        }
