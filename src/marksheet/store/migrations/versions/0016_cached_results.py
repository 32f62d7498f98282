"""Code may keep its results in a cache."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "cached_results",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("execution_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("result", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["execution_id"], ["executions.id"], name="fk_cached_results_execution_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("key", name="pk_cached_results"),
    )
    op.create_index("ix_cached_results_execution_id", "cached_results", ["execution_id"])
