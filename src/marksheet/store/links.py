"""Links between datasets and evaluators, and the rules for deleting them."""

import secrets
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import sqlalchemy as sa

from marksheet.model.errors import NotFound
from marksheet.model.evaluators import Evaluator
from marksheet.model.links import InputMapping, Link
from marksheet.model.output_configs import OutputConfig
from marksheet.store import evaluators as evaluator_queries
from marksheet.store.database import Tx, add
from marksheet.store.tables import (
    builtin_evaluators,
    evaluator_versions,
    evaluators,
    projects,
    prompt_versions,
    prompts,
)
from marksheet.store.tables import dataset_evaluators as links

_AS_STORED = ("id", "dataset_id", "name", "project_id", "criteria_id", "user_id", "created_at", "updated_at")
# Starting a run asks these several times for each evaluator, and a statement takes longer to build than to run.
_ALL = (
    sa.select(links, *evaluator_queries.COLUMNS).select_from(links.join(evaluator_queries.SOURCE)).order_by(links.c.id)
)
_BY_ID = _ALL.where(links.c.id == sa.bindparam("id"))
_OF_DATASET = _ALL.where(links.c.dataset_id == sa.bindparam("dataset_id"))
_NAMED = _OF_DATASET.where(links.c.name == sa.bindparam("name"))
_OF_EVALUATORS = _ALL.where(links.c.evaluator_id.in_(sa.bindparam("ids")))


def matching(tx: Tx, *where: Any) -> list[Link]:
    return _links(tx, _ALL.where(*where))


def _links(tx: Tx, query: Any, **values: object) -> list[Link]:
    found = []
    for row in tx.execute(query, values):
        own, evaluator = dict(zip(links.c.keys(), row)), Evaluator(*row[len(links.c) :])
        found.append(
            Link(
                evaluator=evaluator,
                mapping=own["input_mapping"],
                output=(own["output_config"] or evaluator.output).over(evaluator.output),
                description=evaluator.description if own["description"] is None else own["description"],
                on_request=bool(own["on_request"]),
                **{name: own[name] for name in _AS_STORED},
            )
        )
    return found


def get(tx: Tx, link_id: int) -> Link:
    if not (found := _links(tx, _BY_ID, id=link_id)):
        raise NotFound(f"There is no dataset evaluator {link_id}.")
    return found[0]


def of_dataset(tx: Tx, dataset_id: int | None) -> list[Link]:
    return matching(tx) if dataset_id is None else _links(tx, _OF_DATASET, dataset_id=dataset_id)


def of_evaluators(tx: Tx, evaluator_ids: Sequence[int]) -> list[Link]:
    return _links(tx, _OF_EVALUATORS, ids=evaluator_ids)


def named(tx: Tx, dataset_id: int, name: str) -> Link | None:
    return next(iter(_links(tx, _NAMED, dataset_id=dataset_id, name=name)), None)


class Settings(TypedDict, total=False):
    """A link's own settings. An output config or a description of None is the evaluator's."""

    evaluator_id: int
    input_mapping: InputMapping
    output_config: OutputConfig | None
    description: str | None


class Changes(Settings, total=False):
    name: str
    on_request: bool


def create(
    tx: Tx, dataset_id: int, name: str, criteria_id: int | None, user_id: int | None, **settings: Unpack[Settings]
) -> int:
    # The random suffix lets a link be deleted and made again under the same name.
    project_id = add(tx, projects, name=f"{name}-{secrets.token_hex(12)}")
    owners = {"dataset_id": dataset_id, "project_id": project_id, "criteria_id": criteria_id, "user_id": user_id}
    return add(tx, links, name=name, **owners, **settings)


def update(tx: Tx, link_id: int, **values: Unpack[Changes]) -> None:
    tx.execute(links.update().where(links.c.id == link_id).values(**values))


def _orphaned(doomed: Sequence[int] = ()) -> Any:
    """Whether an evaluator is no installed built-in, and has no link but those about to go."""
    linked = sa.exists().where(links.c.evaluator_id == evaluators.c.id, links.c.id.not_in(doomed))
    return ~linked & ~sa.exists().where(builtin_evaluators.c.id == evaluators.c.id, ~builtin_evaluators.c.retired)


def _orphans(link_ids: Sequence[int]) -> Any:
    """Whether an evaluator goes with these links."""
    # Every part of a CTE sees the links as they were, so those being deleted are left out by id.
    return evaluators.c.id.in_(sa.select(links.c.evaluator_id).where(links.c.id.in_(link_ids))) & _orphaned(link_ids)


def drop_unlinked(tx: Tx, evaluator_ids: Sequence[int]) -> None:
    tx.execute(evaluators.delete().where(evaluators.c.id.in_(evaluator_ids), _orphaned()))


def _prompts_of(evaluator_ids: Any) -> Any:
    """Whether a prompt is used by these evaluators, and by no other."""
    users = sa.exists().where(
        prompt_versions.c.prompt_id == prompts.c.id, evaluator_versions.c.prompt_version_id == prompt_versions.c.id
    )
    among = evaluator_versions.c.evaluator_id.in_(evaluator_ids)
    return users.where(among) & ~users.where(~among)


def left_unused(tx: Tx, link_ids: Sequence[int]) -> tuple[list[int], list[str]]:
    """The ids of the evaluators, and the names of the prompts, that `delete` would take with these links."""
    orphan_ids = list(tx.scalars(sa.select(evaluators.c.id).where(_orphans(link_ids))))
    return orphan_ids, list(tx.scalars(sa.select(prompts.c.name).where(_prompts_of(orphan_ids))))


def delete(tx: Tx, link_ids: Sequence[int], with_prompts: bool) -> list[int]:
    """Delete links and their projects, and each definition that no other link uses, unless it is a built-in.

    With `with_prompts`, those definitions' prompts go too, unless something else uses them.
    """
    doomed, columns = links.c.id.in_(link_ids), links.c["id", "evaluator_id", "project_id"]
    orphans = _orphans(link_ids)
    if tx.dialect.name == "postgresql":
        gone = links.delete().where(doomed).returning(*columns).cte("gone")
        definitions = evaluators.delete().where(orphans).returning(evaluators.c.id).cte("gone_evaluators")
        parts = [
            definitions,
            projects.delete().where(projects.c.id.in_(sa.select(gone.c.project_id))).cte("gone_projects"),
        ]
        if with_prompts:
            parts.append(prompts.delete().where(_prompts_of(sa.select(definitions.c.id))).cte("gone_prompts"))
        return sorted(tx.scalars(sa.select(gone.c.id).add_cte(*parts)))
    rows = tx.execute(sa.select(*columns).where(doomed)).all()
    orphan_ids = tx.scalars(sa.select(evaluators.c.id).where(orphans)).all()
    tx.execute(links.delete().where(doomed))
    if with_prompts:
        tx.execute(prompts.delete().where(_prompts_of(orphan_ids)))
    drop_unlinked(tx, orphan_ids)
    tx.execute(projects.delete().where(projects.c.id.in_([row.project_id for row in rows])))
    return sorted(row.id for row in rows)
