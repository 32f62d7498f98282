"""Alembic's entry point. `marksheet.store.schema` supplies the connection, already in a transaction."""

from alembic import context

from marksheet.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
