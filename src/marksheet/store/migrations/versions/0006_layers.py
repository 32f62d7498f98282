"""A datasource may list a block as a layer, which gives some fields of the rows of the block before it."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("datasource_blocks", sa.Column("layer", sa.Text(), nullable=True))
