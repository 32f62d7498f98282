"""Evaluators and their versions."""

from typing import Any, TypedDict, Unpack

import sqlalchemy as sa

from marksheet.model.errors import NotFound
from marksheet.model.evaluators import Authored, Builtin, Definition, Evaluator, EvaluatorKind, EvaluatorVersion, Grants
from marksheet.model.output_configs import OutputConfig
from marksheet.store.database import Tx, add
from marksheet.store.tables import builtin_evaluators, evaluator_versions, evaluators

COLUMNS = (
    *evaluators.c["id", "name", "kind", "description", "input_schema", "output_config"],
    sa.func.coalesce(builtin_evaluators.c.retired, sa.false()),
    *evaluators.c["created_at", "updated_at"],
)
SOURCE = evaluators.outerjoin(builtin_evaluators)
_ALL = sa.select(*COLUMNS).select_from(SOURCE).order_by(evaluators.c.id)
_INSTALLED = _ALL.where(~builtin_evaluators.c.retired)
_KEY = sa.select(builtin_evaluators.c.key).where(builtin_evaluators.c.id == sa.bindparam("id"))
_VERSIONS = sa.select(*evaluator_versions.c[EvaluatorVersion.__struct_fields__])
_LATEST = (
    _VERSIONS.where(evaluator_versions.c.evaluator_id == sa.bindparam("id"))
    .order_by(evaluator_versions.c.id.desc())
    .limit(1)
)


def matching(tx: Tx, *where: Any) -> list[Evaluator]:
    return [Evaluator(*row) for row in tx.execute(_ALL.where(*where))]


def get(tx: Tx, evaluator_id: int) -> Evaluator:
    if not (found := matching(tx, evaluators.c.id == evaluator_id)):
        raise NotFound(f"There is no evaluator {evaluator_id}.")
    return found[0]


def builtins(tx: Tx) -> list[Evaluator]:
    return [Evaluator(*row) for row in tx.execute(_INSTALLED)]


class Defaults(TypedDict, total=False):
    """What an evaluator gives the links that set nothing else."""

    description: str | None
    output_config: OutputConfig


class Columns(Defaults, total=False):
    input_schema: dict[str, Any]


def create(tx: Tx, name: str, kind: EvaluatorKind, **values: Unpack[Columns]) -> int:
    return add(tx, evaluators, name=name, kind=kind, **values)


def update(tx: Tx, evaluator_id: int, **values: Unpack[Columns]) -> None:
    tx.execute(evaluators.update().where(evaluators.c.id == evaluator_id), values)


def add_version(
    tx: Tx, evaluator_id: int, name: str, definition: Authored, prompt_version_id: int | None, user_id: int | None
) -> None:
    values = {"name": name, "definition": definition, "prompt_version_id": prompt_version_id, "user_id": user_id}
    add(tx, evaluator_versions, evaluator_id=evaluator_id, **values)


def set_grants(tx: Tx, version_id: int, grants: Grants) -> None:
    tx.execute(evaluator_versions.update().where(evaluator_versions.c.id == version_id), {"grants": grants})


def version_names(tx: Tx, evaluator_id: int) -> list[str]:
    v = evaluator_versions
    return list(tx.scalars(sa.select(v.c.name).where(v.c.evaluator_id == evaluator_id).order_by(v.c.id)))


def versions(tx: Tx, evaluator_ids: list[int]) -> list[EvaluatorVersion]:
    v = evaluator_versions
    query = _VERSIONS.where(v.c.evaluator_id.in_(evaluator_ids))
    return [EvaluatorVersion(*row) for row in tx.execute(query.order_by(v.c.id))]


def definition(
    tx: Tx, evaluator: Evaluator, version_name: str | None = None
) -> tuple[EvaluatorVersion | None, Definition]:
    """A version and its definition: the one named, which must exist, or the latest. A built-in has no versions."""
    if evaluator.is_builtin:
        return None, Builtin(tx.execute(_KEY, {"id": evaluator.id}).scalar_one())
    query = _LATEST if version_name is None else _LATEST.where(evaluator_versions.c.name == version_name)
    version = EvaluatorVersion(*tx.execute(query, {"id": evaluator.id}).one())
    return version, version.definition
