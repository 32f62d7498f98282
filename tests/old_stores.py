"""Stores of a released format, on either database, as that release left them."""

import gzip
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from marksheet.store import schema
from marksheet.store.database import Database

FOLDER = Path(__file__).with_name("store") / "formats"


def restore(revision, url, script="", packed=None):
    """Put a format's fixture, or `packed`, at an empty store's URL, not upgraded. `script` is SQL to run first."""
    on_postgresql = url.startswith("postgresql")
    path = Path(f"format-{revision}.db" if on_postgresql else url)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.decompress((packed or FOLDER / f"{revision}.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as source:
        source.executescript(script)
        if on_postgresql:
            with closing(Database(url)) as db, db.write() as tx:
                config = Config(attributes={"connection": tx})
                config.set_main_option("script_location", str(schema.MIGRATIONS))
                command.upgrade(config, revision)
                _copy(source, tx)


def _copy(source, tx):
    (metadata := sa.MetaData()).reflect(tx)
    for table in metadata.sorted_tables:
        if table.name != schema.VERSION_TABLE:
            names = ", ".join(f'"{column.name}"' for column in table.c)
            for row in source.execute(f"SELECT {names} FROM {table.name} ORDER BY rowid"):
                tx.execute(table.insert(), {column.name: _typed(column, value) for column, value in zip(table.c, row)})
    for name, last in source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
        tx.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(name, "id"), last)))


def _typed(column, value):
    return datetime.fromisoformat(value) if value and isinstance(column.type, sa.DateTime) else value
