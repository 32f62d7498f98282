"""A watch's result names the dataset version that has the row as it was scored."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("watched", sa.Column("version", sa.Integer()))
    # Earlier results were shown with the current version's values.
    op.execute(
        "UPDATE watched SET version = (SELECT d.current_version FROM datasets d JOIN dataset_evaluators e"
        " ON e.dataset_id = d.id WHERE e.id = watched.link_id) WHERE fingerprint IS NOT NULL"
    )
