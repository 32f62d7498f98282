"""A run records how long it was worked on. For earlier runs that is unknown."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("runs", sa.Column("seconds_worked", sa.Double(), nullable=True))
