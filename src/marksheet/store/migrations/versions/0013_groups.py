"""Runs that were started together, as variants of one task, form a group."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("runs", sa.Column("group_id", sa.BigInteger(), nullable=True))
    op.create_index("ix_runs_group_id", "runs", ["group_id"])
