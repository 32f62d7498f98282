"""Labels belong to a question and to the values that were shown.

Format 1 kept a label under an evaluator's name, and did not record which run it was given for. So each takes as its
askers every execution that it may have been for, and then holds only for outputs on which those all agree.
"""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_EXECUTIONS = """
SELECT r.version_id, e.definition, e.mapping, e.output, COALESCE(e.question, e.name) AS question
FROM executions e JOIN runs r ON r.id = e.run_id
WHERE r.dataset_id = :dataset_id AND e.kind <> 'TASK' AND :name IN (e.name, e.question) ORDER BY e.id
"""
_COPY = """
INSERT INTO labels (created_at, showing_id, datapoint_id, digest, value, user_id)
SELECT :now, :showing_id, datapoint_id, digest, value, user_id FROM old_labels
WHERE dataset_id = :dataset_id AND name = :name AND version_id = :version_id ORDER BY datapoint_id
"""


def upgrade() -> None:
    op.add_column("executions", sa.Column("question", sa.Text(), nullable=True))
    op.execute(
        "UPDATE executions SET question = "
        "(SELECT l.name FROM dataset_evaluators l WHERE l.id = executions.link_id AND l.name <> executions.name)"
    )
    op.execute("CREATE TABLE old_labels AS SELECT * FROM labels")
    op.drop_table("labels")
    showings, tx, now = _create_tables(), op.get_bind(), datetime.now(UTC).replace(tzinfo=None)
    copy = sa.text(_COPY).bindparams(sa.bindparam("now", now, sa.DateTime()), sa.bindparam("showing_id", type_=ID))
    groups = sa.text("SELECT DISTINCT dataset_id, name, version_id FROM old_labels ORDER BY 3, 2")
    for group in tx.execute(groups).mappings().all():
        place = {"dataset_id": group["dataset_id"], "version_id": group["version_id"]}
        values = {**place, **_asked(tx, group), "created_at": now, "series": ""}
        showing_id = tx.scalar(showings.insert().values(values).returning(showings.c.id))
        tx.execute(copy, {**group, "showing_id": showing_id})
    op.drop_table("old_labels")


def _asked(tx: sa.Connection, group: Any) -> dict[str, str]:
    every = tx.execute(sa.text(_EXECUTIONS), dict(group)).all()
    possible = [each for each in every if each.version_id == group["version_id"]] or every
    # Labels that were given to a past run of a renamed evaluator were kept under its old name.
    questions = {each.question for each in possible}
    askers = (f'{{"definition":{e.definition},"mapping":{e.mapping},"output":{e.output}}}' for e in possible)
    return {
        "question": questions.pop() if len(questions) == 1 else group["name"],
        "askers": f"[{','.join(dict.fromkeys(askers))}]",
    }


def _create_tables() -> sa.Table:
    showings = op.create_table(
        "showings",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("series", sa.Text(), nullable=False),
        sa.Column("version_id", ID, nullable=False),
        sa.Column("fields", sa.Text(), nullable=True),
        sa.Column("askers", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_showings_dataset_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_showings"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_showings_dataset_id", "showings", ["dataset_id"])
    op.create_table(
        "labels",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("showing_id", ID, nullable=False),
        sa.Column("datapoint_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("user_id", ID, nullable=True),
        sa.ForeignKeyConstraint(["showing_id"], ["showings.id"], name="fk_labels_showing_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_labels_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_labels"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_labels_showing_id_datapoint_id", "labels", ["showing_id", "datapoint_id"])
    return showings
