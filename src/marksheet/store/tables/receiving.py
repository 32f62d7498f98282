"""Traffic, and the watches that score it."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from marksheet.model.runs import Result
from marksheet.model.watches import Hour, WatchSettings
from marksheet.store.columns import Json, Moment
from marksheet.store.tables.parts import metadata, record, refers, required, user

watches = Table(
    "watches",
    metadata,
    refers("dataset_id", "datasets", "CASCADE", primary_key=True),
    required("active", Boolean),
    required("settings", Json(WatchSettings)),
    user(),
    # When a server or a worker last looked for its rows.
    Column("seen_at", Moment),
)

# Each link of a watch has a lease of its own, so that one whose provider hangs holds up no other.
watch_links = Table(
    "watch_links",
    metadata,
    refers("link_id", "dataset_evaluators", "CASCADE", primary_key=True),
    Column("lease_token", Text),
    Column("lease_holder", Text),
    required("lease_expires", Double),
    required("retry_at", Double),
    Column("problem", Json(str)),
)

watched = Table(
    "watched",
    metadata,
    refers("link_id", "dataset_evaluators", "CASCADE", primary_key=True),
    Column("datapoint_id", Json(str), primary_key=True),
    required("started_at", Moment),
    required("offered_at", Moment),
    Column("session", Json()),
    # From 0 to 1, by the row's id alone. A judge takes the lowest first.
    required("lot", Double),
    required("state", Text),
    required("revision", Integer),
    Column("fingerprint", Text),
    Column("results", Json(list[Result])),
    # The number of a version of the dataset that has the row as it was scored.
    Column("version", Integer),
    Index(None, "link_id", "state", "started_at"),
)

watch_hours = Table(
    "watch_hours",
    metadata,
    refers("link_id", "dataset_evaluators", "CASCADE", primary_key=True),
    Column("start", Moment, primary_key=True),
    required("sums", Json(Hour)),
)

# The datasets that traffic made, by the name that it is sent under, so that it follows them through a rename.
traffic = Table(
    "traffic",
    metadata,
    refers("dataset_id", "datasets", "CASCADE", primary_key=True),
    required("sent_as", Text, unique=True),
)

# A parcel holds those spans of one request that are in no row yet.
inbox = record(
    "inbox",
    required("received", Double),
    required("size", BigInteger),
    # Set where the spans could make no row, and wait for more of their trace.
    required("aside", Boolean),
    required("contents", LargeBinary),
    required("data", LargeBinary),
    Index(None, "aside", "size"),
)
