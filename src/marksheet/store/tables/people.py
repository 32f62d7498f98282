"""Users, and the labels and forms that they have sent."""

from sqlalchemy import (
    Boolean,
    Column,
    Index,
    LargeBinary,
    Table,
    Text,
)

from marksheet.model.labels import Asker
from marksheet.store.columns import Id, Json, Moment, now
from marksheet.store.tables.parts import metadata, record, refers, required, user

users = record("users", required("name", Text, unique=True), required("role", Text), required("disabled", Boolean))

api_keys = record(
    "api_keys",
    refers("user_id", "users"),
    required("name", Text),
    required("kind", Text),
    required("digest", Text, unique=True),
    # The key that opened a session, which ends with it.
    refers("parent_id", "api_keys", "CASCADE", nullable=True),
    Column("expires_at", Moment),
)

showings = record(
    "showings",
    refers("dataset_id", "datasets", "CASCADE"),
    required("question", Text),
    required("series", Text),
    # Labels outlive the version that they were given for.
    required("version_id", Id),
    Column("fields", Json(list[str])),
    required("askers", Json(list[Asker])),
)

# Each person has one label for a row of a showing, and may also have settled it.
labels = record(
    "labels",
    refers("showing_id", "showings", "CASCADE", index=False),
    required("datapoint_id", Json(str)),
    required("digest", Text),
    required("value", Json()),
    user(),
    # Of a settlement: who had given which answer when it was made.
    Column("settles", Json(list[tuple[int | None, str]])),
    Index(None, "showing_id", "datapoint_id"),
)

# Who has lately been given which row to label, or has passed it over.
deals = record(
    "deals",
    refers("dataset_id", "datasets", "CASCADE"),
    required("question", Text),
    required("series", Text),
    required("datapoint_id", Json(str)),
    required("skipped", Boolean),
    user(),
)

# The forms that browsers have sent, by digest. One without an answer is being worked on.
submissions = Table(
    "submissions",
    metadata,
    Column("key", Text, primary_key=True),
    required("form", Text, index=True),
    required("created_at", Moment, default=now, index=True),
    Column("answer", LargeBinary),
)
