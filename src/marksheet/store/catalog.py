"""Listings and look-ups by id. Each takes a fixed number of statements, however many parents or ids it is given."""

import base64
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from marksheet.model.benchmarks import Benchmark, Criteria, Slice
from marksheet.model.catalog import ROOT, Listing, Named, Page, Paging
from marksheet.model.datasets import Dataset
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.evaluators import Evaluator, EvaluatorVersion
from marksheet.model.links import Link
from marksheet.model.runs import Execution, Run
from marksheet.store import benchmarks, datasets, evaluators, links, runs, slices
from marksheet.store import tables as t
from marksheet.store.database import Tx

_KEYS = {"id": int, "name": str, "kind": str, "created_at": datetime, "updated_at": datetime}


def _children(table: sa.Table, parent: Any = sa.literal(ROOT)) -> Any:
    # A run's name may be null, which no cursor can be compared with.
    keys = [column for column in table.c if column.name in _KEYS and not column.nullable]
    return sa.select(parent.label("parent"), *keys).select_from(table)


_LINKS = t.dataset_evaluators
_LISTINGS: dict[Listing, Any] = {
    "datasets": _children(t.datasets),
    "evaluators": _children(t.evaluators),
    "benchmarks": _children(t.benchmarks),
    "runs": _children(t.runs),
    "dataset_links": _children(_LINKS, _LINKS.c.dataset_id).join(t.evaluators).add_columns(t.evaluators.c.kind),
    "dataset_benchmarks": _children(t.benchmarks, t.benchmarks.c.dataset_id),
    "dataset_runs": _children(t.runs, t.runs.c.dataset_id),
    "dataset_slices": _children(t.slices, t.slices.c.dataset_id),
    "evaluator_links": _children(_LINKS, _LINKS.c.evaluator_id),
    "evaluator_datasets": _children(t.datasets, _LINKS.c.evaluator_id).join(_LINKS).distinct(),
    "evaluator_versions": _children(t.evaluator_versions, t.evaluator_versions.c.evaluator_id),
    "benchmark_criteria": _children(t.criteria, t.criteria.c.benchmark_id),
    "benchmark_runs": _children(t.runs, t.runs.c.benchmark_id),
    "link_executions": _children(t.executions, t.executions.c.link_id),
    "project_executions": _children(t.executions, t.executions.c.project_id),
}


def _key(source: Any, name: str) -> Any:
    if name not in source.c:
        valid = [key for key in _KEYS if key in source.c]
        raise InvalidInput(f"This listing cannot be sorted or searched by {name}. {choices(name, valid)}")
    return source.c[name]


def _matching(listing: Listing, parent_ids: Sequence[int], search: str) -> tuple[Any, Any]:
    source = _LISTINGS[listing].subquery()
    where = source.c.parent.in_(parent_ids)
    if search:
        # No name holds NUL, which PostgreSQL refuses and SQLite takes for the pattern's end.
        where &= sa.false() if "\0" in search else _key(source, "name").icontains(search, autoescape=True)
    return source, where


def _cursor(paging: Paging, key: Any, id_: int) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode([paging.sort, key, id_])).decode()


def _place(cursor: str, sort: str) -> tuple[Any, int]:
    try:
        used, key, id_ = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[str, str | int, int])
        if used == sort:
            return msgspec.convert(key, _KEYS[sort]), id_
    except ValueError:
        pass
    raise InvalidInput(f"{shown(cursor)} is not a cursor of this listing. Pass one from a page with the same sort.")


def pages(tx: Tx, listing: Listing, parent_ids: Sequence[int], paging: Paging) -> list[Page]:
    """A cursor holds its item's sort key and id, so it stays good when that item or an earlier one is deleted."""
    source, where = _matching(listing, parent_ids, paging.search)
    key = _key(source, paging.sort)
    if _KEYS[paging.sort] is str and tx.dialect.name == "postgresql":
        # By code point, as SQLite does, whatever the database's locale.
        key = key.collate("C")
    if paging.after is not None:
        place, after = sa.tuple_(key, source.c.id), _place(paging.after, paging.sort)
        where &= place < after if paging.descending else place > after
    order = [column.desc() if paging.descending else column for column in (key, source.c.id)]
    number = sa.func.row_number().over(partition_by=source.c.parent, order_by=order).label("number")
    ranked = sa.select(source.c.parent, source.c.id, key.label("sort_key"), number).where(where).subquery()
    found = {parent_id: list[Any]() for parent_id in parent_ids}
    for row in tx.execute(sa.select(ranked).where(ranked.c.number <= paging.first + 1).order_by(ranked.c.number)):
        found[row.parent].append(row)
    return [
        Page(
            [row.id for row in rows[: paging.first]],
            [_cursor(paging, row.sort_key, row.id) for row in rows[: paging.first]],
            len(rows) > paging.first,
        )
        for rows in map(found.__getitem__, parent_ids)
    ]


def members(tx: Tx, listing: Listing, parent_ids: Sequence[int]) -> list[list[int]]:
    source, where = _matching(listing, parent_ids, "")
    found = {parent_id: list[int]() for parent_id in parent_ids}
    for row in tx.execute(sa.select(source.c.parent, source.c.id).where(where).order_by(source.c.id)):
        found[row.parent].append(row.id)
    return [found[parent_id] for parent_id in parent_ids]


def counts(tx: Tx, listing: Listing, parent_ids: Sequence[int], search: str) -> list[int]:
    source, where = _matching(listing, parent_ids, search)
    query = sa.select(source.c.parent, sa.func.count()).where(where).group_by(source.c.parent)
    found = {row[0]: row[1] for row in tx.execute(query)}
    return [found.get(parent_id, 0) for parent_id in parent_ids]


def _rows(tx: Tx, table: sa.Table, fields: tuple[str, ...], ids: Sequence[int]) -> Any:
    return tx.execute(sa.select(*table.c[fields]).where(table.c.id.in_(ids)))


def datasets_in(tx: Tx, ids: Sequence[int]) -> list[Dataset]:
    return datasets.matching(tx, t.datasets.c.id.in_(ids))


def links_in(tx: Tx, ids: Sequence[int]) -> list[Link]:
    return links.matching(tx, _LINKS.c.id.in_(ids))


def evaluators_in(tx: Tx, ids: Sequence[int]) -> list[Evaluator]:
    return evaluators.matching(tx, t.evaluators.c.id.in_(ids))


def versions_in(tx: Tx, ids: Sequence[int]) -> list[EvaluatorVersion]:
    return [EvaluatorVersion(*row) for row in _rows(tx, t.evaluator_versions, EvaluatorVersion.__struct_fields__, ids)]


def prompts_in(tx: Tx, ids: Sequence[int]) -> list[Named]:
    return [Named(*row) for row in _rows(tx, t.prompts, Named.__struct_fields__, ids)]


def projects_in(tx: Tx, ids: Sequence[int]) -> list[Named]:
    return [Named(*row) for row in _rows(tx, t.projects, Named.__struct_fields__, ids)]


def benchmarks_in(tx: Tx, ids: Sequence[int]) -> list[Benchmark]:
    return benchmarks.matching(tx, t.benchmarks.c.id.in_(ids))


def criteria_in(tx: Tx, ids: Sequence[int]) -> list[Criteria]:
    return benchmarks.criteria_matching(tx, t.criteria.c.id.in_(ids))


def slices_in(tx: Tx, ids: Sequence[int]) -> list[Slice]:
    return slices.matching(tx, t.slices.c.id.in_(ids))


def runs_in(tx: Tx, ids: Sequence[int]) -> list[Run]:
    return runs.matching(tx, t.runs.c.id.in_(ids))


def executions_in(tx: Tx, ids: Sequence[int]) -> list[Execution]:
    owners, wanted = sa.select(t.executions.c.run_id).where(t.executions.c.id.in_(ids)), set(ids)
    return [each for run in runs.matching(tx, t.runs.c.id.in_(owners)) for each in run.everything if each.id in wanted]
