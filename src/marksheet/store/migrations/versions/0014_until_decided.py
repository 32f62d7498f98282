"""A run may stop once its gates are settled."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("runs", sa.Column("until", sa.Text(), nullable=True))
