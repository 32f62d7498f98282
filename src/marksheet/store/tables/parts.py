"""What the tables are made of."""

from typing import Any

from sqlalchemy import (
    Column,
    ForeignKey,
    MetaData,
    Table,
)

from marksheet.store.columns import Id, Moment, now

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def record(name: str, *parts: Any) -> Table:
    """A table of things with an id, which is never reused, and a time of creation."""
    id_, created = Column("id", Id, primary_key=True), Column("created_at", Moment, nullable=False, default=now)
    return Table(name, metadata, id_, created, *parts, sqlite_autoincrement=True)


def required(name: str, type_: Any, **options: Any) -> Column[Any]:
    return Column(name, type_, nullable=False, **options)


def refers(name: str, table: str, on_delete: str | None = None, **options: Any) -> Column[Any]:
    options = {"nullable": on_delete == "SET NULL", "index": not options.get("primary_key"), **options}
    # When one statement nulls several keys of a row, PostgreSQL checks the others before their turn comes.
    late: dict[str, Any] = {"deferrable": True, "initially": "DEFERRED"} if on_delete == "SET NULL" else {}
    return Column(name, Id, ForeignKey(f"{table}.id", ondelete=on_delete, **late), **options)


def user() -> Column[Any]:
    """Who made a record through a server. Code that came that way is always confined."""
    return refers("user_id", "users", nullable=True, index=False)


def updated() -> Column[Any]:
    return required("updated_at", Moment, default=now, onupdate=now)
