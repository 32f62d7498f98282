"""Brings a store to the current schema when it is opened."""

from pathlib import Path

import sqlalchemy as sa

from marksheet.model.errors import StoreError
from marksheet.store.database import Database, Tx
from marksheet.store.tables import metadata

HEAD = "0022"
VERSION_TABLE = "marksheet_version"
MIGRATIONS = Path(__file__).with_name("migrations")


def prepare(db: Database) -> None:
    """Importing Alembic takes longer than a small run, so a current store and an empty one both do without it."""
    with db.read() as tx:
        if _revision(tx) == HEAD:
            return
    with db.write() as tx:
        bring_up(tx, db.name)


def bring_up(tx: Tx, name: str) -> None:
    """Create or migrate the tables of the store of this name, inside the caller's transaction."""
    revision = _revision(tx)
    if revision is None:
        if taken := sorted(set(sa.inspect(tx).get_table_names()) & set(metadata.tables)):
            raise StoreError(f"{name} has another program's table {taken[0]!r}. Use an empty database.")
        metadata.create_all(tx, checkfirst=False)
        tx.exec_driver_sql(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
        tx.exec_driver_sql(f"INSERT INTO {VERSION_TABLE} VALUES ('{HEAD}')")
    elif revision > HEAD:
        raise StoreError(f"{name} was written by a newer Marksheet (format {revision}). Upgrade this one.")
    elif revision != HEAD:
        migrate(tx)


def _revision(tx: Tx) -> str | None:
    if not sa.inspect(tx).has_table(VERSION_TABLE):
        return None
    return tx.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def migrate(tx: Tx, folder: Path = MIGRATIONS) -> None:
    """Run the missing migrations inside the caller's transaction, so that they happen wholly or not at all."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    command.upgrade(config, "head")
