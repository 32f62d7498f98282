"""Each series of an execution has a sample and a question of its own."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("executions", sa.Column("labelling", sa.Text(), nullable=True))
