"""The one set of tables, for both databases. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

from marksheet.model.benchmarks import Rule
from marksheet.model.datasets import DatasourceFacts, Field, Selection
from marksheet.model.evaluators import Definition, Grants, InputMapping, Judge, OutputConfig
from marksheet.model.generation import StepDefinition
from marksheet.model.judges import Connection, Spending, Usage
from marksheet.model.labels import Asker, Labelling
from marksheet.model.runs import Batching, Result, Until
from marksheet.model.totals import Totals
from marksheet.model.watches import Hour, WatchSettings
from marksheet.store.columns import Id, Json, Moment, now

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _record(name: str, *parts: Any) -> Table:
    """A table of things with an id, which is never reused, and a time of creation."""
    id_, created = Column("id", Id, primary_key=True), Column("created_at", Moment, nullable=False, default=now)
    return Table(name, metadata, id_, created, *parts, sqlite_autoincrement=True)


def _required(name: str, type_: Any, **options: Any) -> Column[Any]:
    return Column(name, type_, nullable=False, **options)


def _refers(name: str, table: str, on_delete: str | None = None, **options: Any) -> Column[Any]:
    options = {"nullable": on_delete == "SET NULL", "index": not options.get("primary_key"), **options}
    # When one statement nulls several keys of a row, PostgreSQL checks the others before their turn comes.
    late: dict[str, Any] = {"deferrable": True, "initially": "DEFERRED"} if on_delete == "SET NULL" else {}
    return Column(name, Id, ForeignKey(f"{table}.id", ondelete=on_delete, **late), **options)


def _user() -> Column[Any]:
    """Who made a record through a server. Code that came that way is always confined."""
    return _refers("user_id", "users", nullable=True, index=False)


def _updated() -> Column[Any]:
    return _required("updated_at", Moment, default=now, onupdate=now)


users = _record("users", _required("name", Text, unique=True), _required("role", Text), _required("disabled", Boolean))

api_keys = _record(
    "api_keys",
    _refers("user_id", "users"),
    _required("name", Text),
    _required("kind", Text),
    _required("digest", Text, unique=True),
    # The key that opened a session, which ends with it.
    _refers("parent_id", "api_keys", "CASCADE", nullable=True),
    Column("expires_at", Moment),
)

blocks = _record(
    "blocks",
    _required("digest", Text, unique=True),
    # SQLite reads a row from the left, so the wide part comes last.
    _required("narrow", LargeBinary),
    _required("wide", LargeBinary),
)

# Says which ids a block may hold, where that field gives them, so that a row is found without reading the others.
id_hashes = Table(
    "id_hashes",
    metadata,
    _refers("block_id", "blocks", "CASCADE", primary_key=True),
    Column("field", Json(str), primary_key=True),
    _required("hashes", LargeBinary),
)

# One imported file. Until a version refers to it, it is an upload.
datasources = _record(
    "datasources",
    _required("filename", Json(str)),
    Column("digest", Text),
    Column("rows", BigInteger),
    Column("fields", Json(dict[str, Field])),
    Column("splits", Json(dict[str, int])),
    Column("origin", Json(DatasourceFacts)),
)

datasource_blocks = Table(
    "datasource_blocks",
    metadata,
    _refers("datasource_id", "datasources", "CASCADE", primary_key=True),
    Column("position", Integer, primary_key=True),
    _refers("block_id", "blocks"),
    _required("splits", Json(dict[str, int])),
    # Set where the blocks of one datasource are read in different ways.
    Column("origin", Json(DatasourceFacts)),
    # If set, the block adds no rows. It gives these fields to those of the last block that did.
    Column("layer", Json(tuple[str, ...])),
)

datasets = _record(
    "datasets",
    _required("name", Text, unique=True),
    Column("description", Json(str)),
    Column("current_version", Integer),
    # Set from the first edit on. No later row is given a lower number as its id.
    Column("next_number", BigInteger),
)

# A version holds the rows of its parent, if it has one, and then those of its datasource.
dataset_versions = _record(
    "dataset_versions",
    _refers("dataset_id", "datasets", "CASCADE", index=False),
    _required("number", Integer),
    _refers("parent_id", "dataset_versions", nullable=True),
    _refers("datasource_id", "datasources"),
    # If set, the same rows, the parent's included, in fewer blocks.
    _refers("merged_id", "datasources", nullable=True),
    _required("digest", Text),
    _required("rows", BigInteger),
    _required("fields", Json(dict[str, Field])),
    _required("splits", Json(dict[str, int])),
    _required("numbered", Boolean),
    # The version from which edits led to this one, so that an id means the same row in both. It may have been pruned.
    Column("edit_of", BigInteger),
    # The last version on the way from that one. It may have been pruned too.
    Column("follows", BigInteger),
    UniqueConstraint("dataset_id", "number"),
)

evaluators = _record(
    "evaluators",
    _required("name", Text),
    _required("kind", Text),
    Column("description", Json(str)),
    _required("input_schema", Json()),
    _required("output_config", Json(OutputConfig)),
    _updated(),
)

builtin_evaluators = Table(
    "builtin_evaluators",
    metadata,
    _refers("id", "evaluators", "CASCADE", primary_key=True),
    _required("key", Text, unique=True),
    _required("retired", Boolean),
)

prompts = _record("prompts", _required("name", Text))

prompt_versions = _record(
    "prompt_versions", _refers("prompt_id", "prompts", "CASCADE"), _required("definition", Json(Judge)), _user()
)

evaluator_versions = _record(
    "evaluator_versions",
    _refers("evaluator_id", "evaluators", "CASCADE", index=False),
    _required("name", Text),
    _required("definition", Json(Definition)),
    _refers("prompt_version_id", "prompt_versions", "SET NULL"),
    _required("grants", Json(Grants), default=Grants()),
    _user(),
    UniqueConstraint("evaluator_id", "name"),
)

benchmarks = _record(
    "benchmarks",
    _refers("dataset_id", "datasets", "CASCADE", index=False),
    _required("name", Text),
    Column("description", Json(str)),
    _required("archived", Boolean),
    UniqueConstraint("dataset_id", "name"),
)

criteria = _record(
    "criteria",
    _refers("benchmark_id", "benchmarks", "CASCADE", index=False),
    _required("name", Text),
    _required("key", Text),
    Column("description", Json(str)),
    _required("label_map", Json(dict[str, int])),
    _required("requires_rationale", Boolean),
    _required("archived", Boolean),
    UniqueConstraint("benchmark_id", "name"),
)

slices = _record(
    "slices",
    _refers("dataset_id", "datasets", "CASCADE", index=False),
    _required("name", Text),
    _required("description", Json(str)),
    Column("rule", Json(Rule)),
    # An Arrow column of ids.
    Column("members", LargeBinary),
    UniqueConstraint("dataset_id", "name"),
)

showings = _record(
    "showings",
    _refers("dataset_id", "datasets", "CASCADE"),
    _required("question", Text),
    _required("series", Text),
    # Labels outlive the version that they were given for.
    _required("version_id", Id),
    Column("fields", Json(list[str])),
    _required("askers", Json(list[Asker])),
)

# Each person has one label for a row of a showing, and may also have settled it.
labels = _record(
    "labels",
    _refers("showing_id", "showings", "CASCADE", index=False),
    _required("datapoint_id", Json(str)),
    _required("digest", Text),
    _required("value", Json()),
    _user(),
    # Of a settlement: who had given which answer when it was made.
    Column("settles", Json(list[tuple[int | None, str]])),
    Index(None, "showing_id", "datapoint_id"),
)

# Who has lately been given which row to label, or has passed it over.
deals = _record(
    "deals",
    _refers("dataset_id", "datasets", "CASCADE"),
    _required("question", Text),
    _required("series", Text),
    _required("datapoint_id", Json(str)),
    _required("skipped", Boolean),
    _user(),
)

projects = _record("projects", _required("name", Text, unique=True))

dataset_evaluators = _record(
    "dataset_evaluators",
    _refers("dataset_id", "datasets", index=False),
    _refers("evaluator_id", "evaluators"),
    _refers("project_id", "projects"),
    _refers("criteria_id", "criteria", nullable=True, index=False, unique=True),
    _required("name", Text),
    Column("description", Json(str)),
    _required("input_mapping", Json(InputMapping)),
    Column("output_config", Json(OutputConfig)),
    _user(),
    _updated(),
    Column("on_request", Boolean),
    UniqueConstraint("dataset_id", "name"),
)

# A run's executions read the same blocks, so one lease covers them all.
runs = _record(
    "runs",
    _refers("dataset_id", "datasets", "CASCADE"),
    _refers("version_id", "dataset_versions"),
    # The version that a task reads. Its outputs make another, which takes the place of `version_id`.
    _refers("input_version_id", "dataset_versions", nullable=True),
    _refers("benchmark_id", "benchmarks", "SET NULL"),
    Column("name", Text, index=True),
    _required("selection", Json(Selection)),
    _required("rows", BigInteger),
    _required("status", Text, index=True),
    Column("reason", Json(str)),
    Column("folder", Json(str)),
    _required("spending", Json(Spending)),
    Column("lease_token", Text),
    Column("lease_holder", Text),
    Column("lease_expires", Double),
    _user(),
    Column("finished_at", Moment),
    Column("trial_of", Json(str)),
    Column("seconds_worked", Double),
    # Set while the run goes on at the request of a server's user, who must not borrow its owner's rights.
    Column("confined", Boolean),
    # Variants that were started together have the id of the first. It refers to nothing, as that run may be pruned.
    Column("group_id", BigInteger, index=True),
    Column("until", Json(Until)),
)

executions = _record(
    "executions",
    _refers("run_id", "runs", "CASCADE"),
    _refers("link_id", "dataset_evaluators", "SET NULL"),
    _refers("project_id", "projects", "SET NULL"),
    _refers("evaluator_version_id", "evaluator_versions", "SET NULL"),
    _required("confined", Boolean),
    _required("name", Text),
    _required("kind", Text),
    _required("evaluator_name", Text),
    Column("version_name", Text),
    _required("fingerprint", Text),
    _required("mapping", Json(InputMapping)),
    _required("output", Json(OutputConfig)),
    _required("status", Text),
    Column("reason", Json(str)),
    _required("totals", Json(Totals)),
    Column("usage", Json(Usage)),
    Column("sample", Json(list[int])),
    # What its labels are kept under, once that is no longer its name.
    Column("question", Text),
    _required("definition", Json(StepDefinition)),
    Column("batching", Json(Batching)),
    # By key, what `sample` and `question` are for the series that has none.
    Column("labelling", Json(dict[str, Labelling])),
)

# A piece holds the results of some positions of the selection, from `first` to `last`. No two hold the same one.
results = Table(
    "results",
    metadata,
    _refers("execution_id", "executions", "CASCADE", primary_key=True),
    Column("first", BigInteger, primary_key=True),
    _required("last", BigInteger),
    _required("rows", Integer),
    _required("errors", Integer),
    _required("checksum", BigInteger),
    _required("created_at", Moment, default=now),
    _required("data", LargeBinary),
    Index(None, "created_at", "rows", "errors"),
)

traces = _record(
    "traces",
    # A task has no project.
    _refers("project_id", "projects", "CASCADE", nullable=True),
    _refers("execution_id", "executions", "CASCADE"),
    _required("key", Text, unique=True),
    _required("first", BigInteger),
    _required("last", BigInteger),
    _required("data", LargeBinary),
)

connections = _record("connections", _required("name", Text, unique=True), _required("settings", Json(Connection)))

# The cache of models' answers, in whatever form their callers read them.
verdicts = Table("verdicts", metadata, Column("key", Text, primary_key=True), _required("verdict", Json()))

# What code with `cache` gave for a row, and the last execution that used it.
cached_results = Table(
    "cached_results",
    metadata,
    Column("key", Text, primary_key=True),
    _refers("execution_id", "executions", "CASCADE"),
    _required("result", Json()),
)

# What each client has used: one for each start or resume of a step, and one without an execution for each preview.
ledger = _record(
    "ledger",
    _required("key", Text, unique=True),
    _refers("execution_id", "executions", "CASCADE", nullable=True),
    _user(),
    _required("model", Json(str)),
    _required("usage", Json(Usage)),
)

# Calls that were sent together, to be answered later. Each batch has an entry in the ledger, under its token.
batches = _record(
    "batches",
    _refers("execution_id", "executions", "CASCADE"),
    _required("token", Text, unique=True),
    _required("model", Json(str)),
    Column("provider_id", Json(str)),
    _required("state", Text),
    _required("missed", Boolean),
    _required("presumed_cost", Double),
    _required("calls", Json(dict[str, int])),
)

retried_errors = _record(
    "retried_errors", _refers("execution_id", "executions", "CASCADE"), _required("data", LargeBinary)
)

# The forms that browsers have sent, by digest. One without an answer is being worked on.
submissions = Table(
    "submissions",
    metadata,
    Column("key", Text, primary_key=True),
    _required("form", Text, index=True),
    _required("created_at", Moment, default=now, index=True),
    Column("answer", LargeBinary),
)

watches = Table(
    "watches",
    metadata,
    _refers("dataset_id", "datasets", "CASCADE", primary_key=True),
    _required("active", Boolean),
    _required("settings", Json(WatchSettings)),
    _user(),
    # When a server or a worker last looked for its rows.
    Column("seen_at", Moment),
)

# Each link of a watch has a lease of its own, so that one whose provider hangs holds up no other.
watch_links = Table(
    "watch_links",
    metadata,
    _refers("link_id", "dataset_evaluators", "CASCADE", primary_key=True),
    Column("lease_token", Text),
    Column("lease_holder", Text),
    _required("lease_expires", Double),
    _required("retry_at", Double),
    Column("problem", Json(str)),
)

watched = Table(
    "watched",
    metadata,
    _refers("link_id", "dataset_evaluators", "CASCADE", primary_key=True),
    Column("datapoint_id", Json(str), primary_key=True),
    _required("started_at", Moment),
    _required("offered_at", Moment),
    Column("session", Json()),
    # From 0 to 1, by the row's id alone. A judge takes the lowest first.
    _required("lot", Double),
    _required("state", Text),
    _required("revision", Integer),
    Column("fingerprint", Text),
    Column("results", Json(list[Result])),
    Index(None, "link_id", "state", "started_at"),
)

watch_hours = Table(
    "watch_hours",
    metadata,
    _refers("link_id", "dataset_evaluators", "CASCADE", primary_key=True),
    Column("start", Moment, primary_key=True),
    _required("sums", Json(Hour)),
)

# The datasets that traffic made, by the name that it is sent under, so that it follows them through a rename.
traffic = Table(
    "traffic",
    metadata,
    _refers("dataset_id", "datasets", "CASCADE", primary_key=True),
    _required("sent_as", Text, unique=True),
)

# A parcel holds those spans of one request that are in no row yet.
inbox = _record(
    "inbox",
    _required("received", Double),
    _required("size", BigInteger),
    # Set where the spans could make no row, and wait for more of their trace.
    _required("aside", Boolean),
    _required("contents", LargeBinary),
    _required("data", LargeBinary),
    Index(None, "aside", "size"),
)
