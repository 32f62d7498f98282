"""A link may run only when it is asked for."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("dataset_evaluators", sa.Column("on_request", sa.Boolean(), nullable=True))
