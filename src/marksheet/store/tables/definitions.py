"""Evaluators, prompts, benchmarks, links and connections."""

from sqlalchemy import (
    Boolean,
    Column,
    Table,
    Text,
    UniqueConstraint,
)

from marksheet.model.evaluators import Definition, Grants, Judge
from marksheet.model.judges import Connection
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import OutputConfig
from marksheet.store.columns import Json
from marksheet.store.tables.parts import metadata, record, refers, required, updated, user

evaluators = record(
    "evaluators",
    required("name", Text),
    required("kind", Text),
    Column("description", Json(str)),
    required("input_schema", Json()),
    required("output_config", Json(OutputConfig)),
    updated(),
)

builtin_evaluators = Table(
    "builtin_evaluators",
    metadata,
    refers("id", "evaluators", "CASCADE", primary_key=True),
    required("key", Text, unique=True),
    required("retired", Boolean),
)

prompts = record("prompts", required("name", Text))

prompt_versions = record(
    "prompt_versions", refers("prompt_id", "prompts", "CASCADE"), required("definition", Json(Judge)), user()
)

evaluator_versions = record(
    "evaluator_versions",
    refers("evaluator_id", "evaluators", "CASCADE", index=False),
    required("name", Text),
    required("definition", Json(Definition)),
    refers("prompt_version_id", "prompt_versions", "SET NULL"),
    required("grants", Json(Grants), default=Grants()),
    user(),
    UniqueConstraint("evaluator_id", "name"),
)

benchmarks = record(
    "benchmarks",
    refers("dataset_id", "datasets", "CASCADE", index=False),
    required("name", Text),
    Column("description", Json(str)),
    required("archived", Boolean),
    UniqueConstraint("dataset_id", "name"),
)

criteria = record(
    "criteria",
    refers("benchmark_id", "benchmarks", "CASCADE", index=False),
    required("name", Text),
    required("key", Text),
    Column("description", Json(str)),
    required("label_map", Json(dict[str, int])),
    required("requires_rationale", Boolean),
    required("archived", Boolean),
    UniqueConstraint("benchmark_id", "name"),
)

projects = record("projects", required("name", Text, unique=True))

dataset_evaluators = record(
    "dataset_evaluators",
    refers("dataset_id", "datasets", index=False),
    refers("evaluator_id", "evaluators"),
    refers("project_id", "projects"),
    refers("criteria_id", "criteria", nullable=True, index=False, unique=True),
    required("name", Text),
    Column("description", Json(str)),
    required("input_mapping", Json(InputMapping)),
    Column("output_config", Json(OutputConfig)),
    user(),
    updated(),
    Column("on_request", Boolean),
    UniqueConstraint("dataset_id", "name"),
)

connections = record("connections", required("name", Text, unique=True), required("settings", Json(Connection)))
