"""PostgreSQL stores the long texts of new blocks without trying to compress them again."""

from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE blocks ALTER wide SET STORAGE EXTERNAL")
