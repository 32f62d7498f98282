"""An execution records whether its frame function got batches or the whole selection."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("executions", sa.Column("batching", sa.Text(), nullable=True))
