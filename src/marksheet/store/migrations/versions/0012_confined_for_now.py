"""A run records that a server resumed it, which no longer marks its executions as confined for good."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

# Code whose version is gone may have come through a server, so it stays confined.
_CONFINED_BY_A_RESUME = """
    confined AND run_id IN (SELECT id FROM runs WHERE user_id IS NULL)
    AND (kind = 'TASK' OR evaluator_version_id IN (SELECT id FROM evaluator_versions WHERE user_id IS NULL))
"""


def upgrade() -> None:
    op.add_column("runs", sa.Column("confined", sa.Boolean(), nullable=True))
    op.execute(
        f"UPDATE runs SET confined = TRUE WHERE id IN (SELECT run_id FROM executions WHERE {_CONFINED_BY_A_RESUME})"
    )
    op.execute(f"UPDATE executions SET confined = FALSE WHERE {_CONFINED_BY_A_RESUME}")
