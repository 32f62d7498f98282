"""A run may name the field whose value its trials share."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("trial_of", sa.Text(), nullable=True))
