"""Rows can be found by id, edited and removed."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("next_number", sa.BigInteger(), nullable=True))
    op.add_column("dataset_versions", sa.Column("edit_of", sa.BigInteger(), nullable=True))
    op.add_column("dataset_versions", sa.Column("follows", sa.BigInteger(), nullable=True))
    op.create_table(
        "id_hashes",
        sa.Column("block_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("field", sa.Text(), nullable=False),
        sa.Column("hashes", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["block_id"], ["blocks.id"], name="fk_id_hashes_block_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("block_id", "field", name="pk_id_hashes"),
    )
