"""Connections to providers."""

import sqlalchemy as sa

from marksheet.model.errors import NotFound, choices, shown
from marksheet.model.judges import Connection
from marksheet.model.remedies import remedy
from marksheet.store.database import Tx, add
from marksheet.store.tables import connections

_USUAL = {
    "openai": Connection("openai", "openai", key_variable="OPENAI_API_KEY"),
    "anthropic": Connection("anthropic", "anthropic", key_variable="ANTHROPIC_API_KEY"),
}


def every_connection(tx: Tx) -> dict[str, Connection]:
    return _USUAL | {
        each.name: each for each in tx.scalars(sa.select(connections.c.settings).order_by(connections.c.id))
    }


def usual(name: str) -> Connection | None:
    return _USUAL.get(name)


def connection_of(tx: Tx, model: str) -> Connection:
    name, known = model.partition("/")[0], every_connection(tx)
    if name not in known:
        raise NotFound(
            f"The model {shown(model)} names the connection {shown(name)}, which does not exist. "
            f"Add it with {remedy('set_connection')}. {choices(name, known)}"
        )
    return known[name]


def delete_connection(tx: Tx, name: str) -> bool:
    return bool(tx.execute(connections.delete().where(connections.c.name == name)).rowcount)


def put_connection(tx: Tx, connection: Connection) -> None:
    delete_connection(tx, connection.name)
    add(tx, connections, name=connection.name, settings=connection)
