"""Benchmarks and their criteria."""

from typing import Any, TypedDict, Unpack

import sqlalchemy as sa

from marksheet.model.benchmarks import Benchmark, Criteria
from marksheet.model.errors import NotFound
from marksheet.store import tables
from marksheet.store.database import Tx, add
from marksheet.store.tables import benchmarks, dataset_evaluators


class NewCriteria(TypedDict):
    benchmark_id: int
    name: str
    key: str
    description: str | None
    label_map: dict[str, int]
    requires_rationale: bool


class Changes(TypedDict):
    """To a benchmark or a criteria."""

    name: str
    description: str | None
    archived: bool


def matching(tx: Tx, *where: Any) -> list[Benchmark]:
    query = sa.select(*benchmarks.c[Benchmark.__struct_fields__]).where(*where)
    return [Benchmark(*row) for row in tx.execute(query.order_by(benchmarks.c.id))]


def get(tx: Tx, benchmark_id: int) -> Benchmark:
    if not (found := matching(tx, benchmarks.c.id == benchmark_id)):
        raise NotFound(f"There is no benchmark {benchmark_id}.")
    return found[0]


def every(tx: Tx, dataset_id: int | None = None) -> list[Benchmark]:
    return matching(tx) if dataset_id is None else matching(tx, benchmarks.c.dataset_id == dataset_id)


def create(tx: Tx, dataset_id: int, name: str, description: str | None) -> Benchmark:
    return get(tx, add(tx, benchmarks, dataset_id=dataset_id, name=name, description=description, archived=False))


def update(tx: Tx, benchmark_id: int, **values: Unpack[Changes]) -> None:
    tx.execute(benchmarks.update().where(benchmarks.c.id == benchmark_id), values)


def criteria_matching(tx: Tx, *where: Any) -> list[Criteria]:
    own = tables.criteria.c[Criteria.__struct_fields__[:-2]]
    source = tables.criteria.join(benchmarks).outerjoin(dataset_evaluators)
    query = sa.select(*own, benchmarks.c.dataset_id, dataset_evaluators.c.id).select_from(source).where(*where)
    return [Criteria(*row) for row in tx.execute(query.order_by(tables.criteria.c.id))]


def criteria(tx: Tx, criteria_id: int) -> Criteria:
    if not (found := criteria_matching(tx, tables.criteria.c.id == criteria_id)):
        raise NotFound(f"There is no criteria {criteria_id}.")
    return found[0]


def criteria_of(tx: Tx, benchmark_id: int) -> list[Criteria]:
    return criteria_matching(tx, benchmarks.c.id == benchmark_id)


def criteria_by_key(tx: Tx, dataset_id: int) -> dict[str, Criteria]:
    return {each.key: each for each in criteria_matching(tx, benchmarks.c.dataset_id == dataset_id)}


def create_criteria(tx: Tx, **values: Unpack[NewCriteria]) -> Criteria:
    return criteria(tx, add(tx, tables.criteria, archived=False, **values))


def update_criteria(tx: Tx, criteria_id: int, **values: Unpack[Changes]) -> None:
    tx.execute(tables.criteria.update().where(tables.criteria.c.id == criteria_id), values)
