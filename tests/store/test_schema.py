import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from scoring import publish, stored_rows

from marksheet.model.errors import StoreError
from marksheet.service import Service
from marksheet.store import schema, tables
from marksheet.store.database import Database


def test_the_migrations_build_the_tables(url):
    with closing(Database(url)) as db, db.write() as tx:
        schema.migrate(tx)
        context = MigrationContext.configure(tx, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_heads() == [schema.HEAD]


@pytest.mark.parametrize("migrated", [False, True])
def test_postgresql_does_not_compress_long_texts_again(postgres, migrated):
    url = postgres.new_database()
    if migrated:
        with closing(Database(url)) as db, db.write() as tx:
            schema.migrate(tx)
    with Service.open(url) as service:
        publish(service, [{f"field {n}": "long " * 40 for n in range(50)}])
        with service._context.db.read() as tx:
            given, stored = tx.exec_driver_sql("SELECT length(wide), pg_column_size(wide) FROM blocks").one()
    assert stored == given > 2000


def test_a_migration_that_is_killed_leaves_the_old_schema(service, url, tmp_path):
    publish(service, [{"a": 1}])
    folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
    (folder / "versions" / "9999_next.py").write_text(
        f"import os\nfrom alembic import op\nrevision, down_revision = '9999', {schema.HEAD!r}\n"
        "def upgrade():\n    op.execute('CREATE TABLE half (x integer)')\n    op.drop_table('datasource_blocks')\n"
        "    os._exit(9)\n"
    )
    program = (
        "import sys, pathlib; from marksheet.store import database, schema\n"
        "with database.Database(sys.argv[1]).write() as tx: schema.migrate(tx, pathlib.Path(sys.argv[2]))"
    )
    assert subprocess.run([sys.executable, "-c", program, url, folder]).returncode == 9
    with Service.open(url) as reopened, reopened._context.db.read() as tx:
        assert not sa.inspect(tx).has_table("half")
        assert stored_rows(reopened).objects() == [{"a": 1}]


def test_opening_a_store_imports_neither_alembic_nor_pandas(url):
    program = (
        "import sys; from marksheet.service import Service; Service.open(sys.argv[1]).close(); print(*sys.modules)"
    )
    for _ in ("new", "current"):
        modules = subprocess.check_output([sys.executable, "-c", program, url], text=True).split()
        assert "sqlalchemy" in modules and not {"alembic", "pandas"} & set(modules)


def test_a_newer_store_is_refused(service, url):
    with service._context.db.write() as tx:
        tx.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer Marksheet"):
        Service.open(url)


def test_a_file_that_is_no_store_is_left_alone():
    Path("notes.db").write_text("my notes " * 100)
    with pytest.raises(StoreError, match="not a database"):
        Service.open("notes.db")
    assert Path("notes.db").read_text() == "my notes " * 100
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE runs (x)")
    with pytest.raises(StoreError, match="another program's table 'runs'"):
        Service.open("other.db")


def test_the_default_store_is_private_and_ignored_by_git():
    Service.open().close()
    assert Path(".marksheet/marksheet.db").stat().st_mode & 0o077 == 0
    assert Path(".marksheet/.gitignore").read_text() == "*\n"
