"""A dataset may be watched."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _create(name: str, owner: str, target: str, key: list[str], *parts: Any) -> None:
    op.create_table(
        name,
        sa.Column(owner, _ID, nullable=False),
        *parts,
        sa.ForeignKeyConstraint([owner], [target], name=f"fk_{name}_{owner}", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint(owner, *key, name=f"pk_{name}"),
    )


def upgrade() -> None:
    _create(
        "watches",
        "dataset_id",
        "datasets.id",
        [],
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("user_id", _ID),
        sa.Column("seen_at", sa.DateTime()),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_watches_user_id"),
    )
    _create(
        "watch_links",
        "link_id",
        "dataset_evaluators.id",
        [],
        sa.Column("lease_token", sa.Text()),
        sa.Column("lease_holder", sa.Text()),
        sa.Column("lease_expires", sa.Double(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=False),
        sa.Column("problem", sa.Text()),
    )
    _create(
        "watched",
        "link_id",
        "dataset_evaluators.id",
        ["datapoint_id"],
        sa.Column("datapoint_id", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("offered_at", sa.DateTime(), nullable=False),
        sa.Column("session", sa.Text()),
        sa.Column("lot", sa.Double(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("results", sa.Text()),
    )
    op.create_index("ix_watched_link_id_state_started_at", "watched", ["link_id", "state", "started_at"])
    _create(
        "watch_hours",
        "link_id",
        "dataset_evaluators.id",
        ["start"],
        sa.Column("start", sa.DateTime(), nullable=False),
        sa.Column("sums", sa.Text(), nullable=False),
    )
