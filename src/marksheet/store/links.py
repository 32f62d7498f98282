"""Links between datasets and evaluators, and the rules for deleting them."""

import secrets
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from marksheet.model.errors import NotFound
from marksheet.model.evaluators import Evaluator, Link
from marksheet.store import evaluators as evaluator_queries
from marksheet.store.database import Tx, add
from marksheet.store.tables import builtin_evaluators, evaluators, projects
from marksheet.store.tables import dataset_evaluators as links


def _select(tx: Tx, *where: Any) -> list[Link]:
    query = sa.select(links, *evaluator_queries.COLUMNS).select_from(links.join(evaluator_queries.SOURCE))
    found = []
    for row in tx.execute(query.where(*where).order_by(links.c.id)):
        own, evaluator = dict(zip(links.c.keys(), row)), Evaluator(*row[len(links.c) :])
        found.append(
            Link(
                evaluator=evaluator,
                mapping=own["input_mapping"],
                output=own["output_config"] or evaluator.output,
                description=evaluator.description if own["description"] is None else own["description"],
                **{
                    k: own[k]
                    for k in (
                        "id",
                        "dataset_id",
                        "name",
                        "project_id",
                        "criteria_id",
                        "user_id",
                        "created_at",
                        "updated_at",
                    )
                },
            )
        )
    return found


def get(tx: Tx, link_id: int) -> Link:
    if not (found := _select(tx, links.c.id == link_id)):
        raise NotFound(f"There is no dataset evaluator {link_id}.")
    return found[0]


def of_dataset(tx: Tx, dataset_id: int | None) -> list[Link]:
    return _select(tx) if dataset_id is None else _select(tx, links.c.dataset_id == dataset_id)


def of_evaluators(tx: Tx, evaluator_ids: Sequence[int]) -> list[Link]:
    return _select(tx, links.c.evaluator_id.in_(evaluator_ids))


def named(tx: Tx, dataset_id: int, name: str) -> Link | None:
    return next(iter(_select(tx, links.c.dataset_id == dataset_id, links.c.name == name)), None)


def create(tx: Tx, name: str, **values: Any) -> int:
    # The random suffix lets a link be deleted and made again under the same name.
    project_id = add(tx, projects, name=f"{name}-{secrets.token_hex(12)}")
    return add(tx, links, name=name, project_id=project_id, **values)


def update(tx: Tx, link_id: int, **values: Any) -> None:
    tx.execute(links.update().where(links.c.id == link_id).values(**values))


def _orphaned(doomed: Sequence[int] = ()) -> Any:
    """Whether an evaluator is no installed built-in, and has no link but those about to go."""
    linked = sa.exists().where(links.c.evaluator_id == evaluators.c.id, links.c.id.not_in(doomed))
    return ~linked & ~sa.exists().where(builtin_evaluators.c.id == evaluators.c.id, ~builtin_evaluators.c.retired)


def drop_unlinked(tx: Tx, evaluator_ids: Sequence[int]) -> None:
    tx.execute(evaluators.delete().where(evaluators.c.id.in_(evaluator_ids), _orphaned()))


def delete(tx: Tx, link_ids: Sequence[int]) -> list[int]:
    """Delete links and their projects, and each definition that no other link uses, unless it is a built-in."""
    doomed, columns = links.c.id.in_(link_ids), links.c["id", "evaluator_id", "project_id"]
    if tx.dialect.name == "postgresql":
        gone = links.delete().where(doomed).returning(*columns).cte("gone")
        # Every part of a CTE sees the links as they were, so those being deleted are left out by id.
        definitions = evaluators.delete().where(
            evaluators.c.id.in_(sa.select(gone.c.evaluator_id)), _orphaned(link_ids)
        )
        theirs = projects.delete().where(projects.c.id.in_(sa.select(gone.c.project_id)))
        query = sa.select(gone.c.id).add_cte(definitions.cte("gone_evaluators"), theirs.cte("gone_projects"))
        return sorted(tx.scalars(query))
    rows = tx.execute(sa.select(*columns).where(doomed)).all()
    tx.execute(links.delete().where(doomed))
    drop_unlinked(tx, [row.evaluator_id for row in rows])
    tx.execute(projects.delete().where(projects.c.id.in_([row.project_id for row in rows])))
    return sorted(row.id for row in rows)
