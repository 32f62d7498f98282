"""Runs, their results, and what their calls used and gave."""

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

from marksheet.model.datasets import Selection
from marksheet.model.generation import StepDefinition
from marksheet.model.judges import Spending, Usage
from marksheet.model.labels import Labelling
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Batching, Until
from marksheet.model.totals import Totals
from marksheet.store.columns import Json, Moment, now
from marksheet.store.tables.parts import metadata, record, refers, required, user

# A run's executions read the same blocks, so one lease covers them all.
runs = record(
    "runs",
    refers("dataset_id", "datasets", "CASCADE"),
    refers("version_id", "dataset_versions"),
    # The version that a task reads. Its outputs make another, which takes the place of `version_id`.
    refers("input_version_id", "dataset_versions", nullable=True),
    refers("benchmark_id", "benchmarks", "SET NULL"),
    Column("name", Text, index=True),
    required("selection", Json(Selection)),
    required("rows", BigInteger),
    required("status", Text, index=True),
    Column("reason", Json(str)),
    Column("folder", Json(str)),
    required("spending", Json(Spending)),
    Column("lease_token", Text),
    Column("lease_holder", Text),
    Column("lease_expires", Double),
    user(),
    Column("finished_at", Moment),
    Column("trial_of", Json(str)),
    Column("seconds_worked", Double),
    # Set while the run goes on at the request of a server's user, who must not borrow its owner's rights.
    Column("confined", Boolean),
    # Variants that were started together have the id of the first. It refers to nothing, as that run may be pruned.
    Column("group_id", BigInteger, index=True),
    Column("until", Json(Until)),
)

executions = record(
    "executions",
    refers("run_id", "runs", "CASCADE"),
    refers("link_id", "dataset_evaluators", "SET NULL"),
    refers("project_id", "projects", "SET NULL"),
    refers("evaluator_version_id", "evaluator_versions", "SET NULL"),
    required("confined", Boolean),
    required("name", Text),
    required("kind", Text),
    required("evaluator_name", Text),
    Column("version_name", Text),
    required("fingerprint", Text),
    required("mapping", Json(InputMapping)),
    required("output", Json(OutputConfig)),
    required("status", Text),
    Column("reason", Json(str)),
    required("totals", Json(Totals)),
    Column("usage", Json(Usage)),
    Column("sample", Json(list[int])),
    # What its labels are kept under, once that is no longer its name.
    Column("question", Text),
    required("definition", Json(StepDefinition)),
    Column("batching", Json(Batching)),
    # By key, what `sample` and `question` are for the series that has none.
    Column("labelling", Json(dict[str, Labelling])),
)

# A piece holds the results of some positions of the selection, from `first` to `last`. No two hold the same one.
results = Table(
    "results",
    metadata,
    refers("execution_id", "executions", "CASCADE", primary_key=True),
    Column("first", BigInteger, primary_key=True),
    required("last", BigInteger),
    required("rows", Integer),
    required("errors", Integer),
    required("checksum", BigInteger),
    required("created_at", Moment, default=now),
    required("data", LargeBinary),
    Index(None, "created_at", "rows", "errors"),
)

traces = record(
    "traces",
    # A task has no project.
    refers("project_id", "projects", "CASCADE", nullable=True),
    refers("execution_id", "executions", "CASCADE"),
    required("key", Text, unique=True),
    required("first", BigInteger),
    required("last", BigInteger),
    required("data", LargeBinary),
)

# The cache of models' answers, in whatever form their callers read them.
verdicts = Table("verdicts", metadata, Column("key", Text, primary_key=True), required("verdict", Json()))

# What code with `cache` gave for a row, and the last execution that used it.
cached_results = Table(
    "cached_results",
    metadata,
    Column("key", Text, primary_key=True),
    refers("execution_id", "executions", "CASCADE"),
    required("result", Json()),
)

# What each client has used: one for each start or resume of a step, and one without an execution for each preview.
ledger = record(
    "ledger",
    required("key", Text, unique=True),
    refers("execution_id", "executions", "CASCADE", nullable=True),
    user(),
    required("model", Json(str)),
    required("usage", Json(Usage)),
)

# Calls that were sent together, to be answered later. Each batch has an entry in the ledger, under its token.
batches = record(
    "batches",
    refers("execution_id", "executions", "CASCADE"),
    required("token", Text, unique=True),
    required("model", Json(str)),
    Column("provider_id", Json(str)),
    required("state", Text),
    required("missed", Boolean),
    required("presumed_cost", Double),
    required("calls", Json(dict[str, int])),
)

retried_errors = record(
    "retried_errors", refers("execution_id", "executions", "CASCADE"), required("data", LargeBinary)
)
