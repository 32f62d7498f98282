"""Mirrors the registry of built-in evaluators in the store."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from marksheet.evaluators.builtin import BuiltinDefinition
from marksheet.store.database import Database, Tx, add
from marksheet.store.tables import builtin_evaluators, dataset_evaluators, evaluators


def sync_builtin_evaluators(db: Database, registry: Mapping[str, BuiltinDefinition]) -> None:
    """Upsert by key, and remove what is stale. A stale built-in that is still linked is kept, as retired."""
    with db.read() as tx:
        if not _changes(tx, registry):
            return
    with db.write() as tx:
        for key, id_ in _changes(tx, registry).items():
            if key not in registry:
                tx.execute(evaluators.delete().where(evaluators.c.id == id_, ~_linked()))
            elif id_ is None:
                id_ = add(tx, evaluators, kind="BUILTIN", **_declared(registry[key]))
                tx.execute(builtin_evaluators.insert(), {"id": id_, "key": key, "retired": False})
                continue
            else:
                tx.execute(evaluators.update().where(evaluators.c.id == id_), _declared(registry[key]))
            retire = builtin_evaluators.update().where(builtin_evaluators.c.id == id_)
            tx.execute(retire, {"retired": key not in registry})


def _linked() -> Any:
    return sa.exists().where(dataset_evaluators.c.evaluator_id == evaluators.c.id)


def _declared(definition: BuiltinDefinition) -> dict[str, Any]:
    return {
        "name": definition.name,
        "description": definition.description,
        "input_schema": definition.input_schema,
        "output_config": definition.output,
    }


def _changes(tx: Tx, registry: Mapping[str, BuiltinDefinition]) -> dict[str, int | None]:
    """The keys whose rows are out of date, with their ids."""
    query = sa.select(evaluators, *builtin_evaluators.c["key", "retired"], _linked().label("linked"))
    changes: dict[str, int | None] = dict.fromkeys(registry)
    for row in tx.execute(query.join_from(evaluators, builtin_evaluators)).mappings():
        if row["key"] in registry:
            current = not row["retired"] and all(row[k] == v for k, v in _declared(registry[row["key"]]).items())
        else:
            current = row["retired"] and row["linked"]
        changes[row["key"]] = row["id"]
        if current:
            del changes[row["key"]]
    return changes
