"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "blocks",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("narrow", sa.LargeBinary(), nullable=False),
        sa.Column("wide", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_blocks"),
        sa.UniqueConstraint("digest", name="uq_blocks_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "connections",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_connections"),
        sa.UniqueConstraint("name", name="uq_connections_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "datasets",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("current_version", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_datasets"),
        sa.UniqueConstraint("name", name="uq_datasets_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "datasources",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("filename", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=True),
        sa.Column("rows", sa.BigInteger(), nullable=True),
        sa.Column("fields", sa.Text(), nullable=True),
        sa.Column("splits", sa.Text(), nullable=True),
        sa.Column("origin", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_datasources"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "evaluators",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("input_schema", sa.Text(), nullable=False),
        sa.Column("output_config", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_evaluators"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "projects",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("name", name="uq_projects_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "prompts",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_prompts"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "users",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("name", name="uq_users_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "verdicts",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_verdicts"),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("parent_id", ID, nullable=True),
        sa.Column("expires_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["parent_id"], ["api_keys.id"], name="fk_api_keys_parent_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_api_keys_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
        sa.UniqueConstraint("digest", name="uq_api_keys_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_api_keys_parent_id", "api_keys", ["parent_id"], unique=False)
    op.create_index("ix_api_keys_user_id", "api_keys", ["user_id"], unique=False)
    op.create_table(
        "benchmarks",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_benchmarks_dataset_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_benchmarks"),
        sa.UniqueConstraint("dataset_id", "name", name="uq_benchmarks_dataset_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "builtin_evaluators",
        sa.Column("id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["id"], ["evaluators.id"], name="fk_builtin_evaluators_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_builtin_evaluators"),
        sa.UniqueConstraint("key", name="uq_builtin_evaluators_key"),
    )
    op.create_table(
        "dataset_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("parent_id", ID, nullable=True),
        sa.Column("datasource_id", ID, nullable=False),
        sa.Column("merged_id", ID, nullable=True),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("fields", sa.Text(), nullable=False),
        sa.Column("splits", sa.Text(), nullable=False),
        sa.Column("numbered", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name="fk_dataset_versions_dataset_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["datasource_id"], ["datasources.id"], name="fk_dataset_versions_datasource_id"),
        sa.ForeignKeyConstraint(["merged_id"], ["datasources.id"], name="fk_dataset_versions_merged_id"),
        sa.ForeignKeyConstraint(["parent_id"], ["dataset_versions.id"], name="fk_dataset_versions_parent_id"),
        sa.PrimaryKeyConstraint("id", name="pk_dataset_versions"),
        sa.UniqueConstraint("dataset_id", "number", name="uq_dataset_versions_dataset_id_number"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_dataset_versions_datasource_id", "dataset_versions", ["datasource_id"], unique=False)
    op.create_index("ix_dataset_versions_merged_id", "dataset_versions", ["merged_id"], unique=False)
    op.create_index("ix_dataset_versions_parent_id", "dataset_versions", ["parent_id"], unique=False)
    op.create_table(
        "datasource_blocks",
        sa.Column("datasource_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("block_id", ID, nullable=False),
        sa.Column("splits", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["block_id"], ["blocks.id"], name="fk_datasource_blocks_block_id"),
        sa.ForeignKeyConstraint(
            ["datasource_id"], ["datasources.id"], name="fk_datasource_blocks_datasource_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("datasource_id", "position", name="pk_datasource_blocks"),
    )
    op.create_index("ix_datasource_blocks_block_id", "datasource_blocks", ["block_id"], unique=False)
    op.create_table(
        "labels",
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("datapoint_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("version_id", ID, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("user_id", ID, nullable=True),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_labels_dataset_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_labels_user_id"),
        sa.PrimaryKeyConstraint("dataset_id", "name", "datapoint_id", "digest", name="pk_labels"),
    )
    op.create_table(
        "prompt_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("prompt_id", ID, nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("user_id", ID, nullable=True),
        sa.ForeignKeyConstraint(["prompt_id"], ["prompts.id"], name="fk_prompt_versions_prompt_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_prompt_versions_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_prompt_versions"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_prompt_versions_prompt_id", "prompt_versions", ["prompt_id"], unique=False)
    op.create_table(
        "slices",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=True),
        sa.Column("members", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_slices_dataset_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_slices"),
        sa.UniqueConstraint("dataset_id", "name", name="uq_slices_dataset_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "criteria",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("benchmark_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("label_map", sa.Text(), nullable=False),
        sa.Column("requires_rationale", sa.Boolean(), nullable=False),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["benchmark_id"], ["benchmarks.id"], name="fk_criteria_benchmark_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_criteria"),
        sa.UniqueConstraint("benchmark_id", "name", name="uq_criteria_benchmark_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "evaluator_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("evaluator_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("prompt_version_id", ID, nullable=True),
        sa.Column("grants", sa.Text(), nullable=False),
        sa.Column("user_id", ID, nullable=True),
        sa.ForeignKeyConstraint(
            ["evaluator_id"], ["evaluators.id"], name="fk_evaluator_versions_evaluator_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["prompt_version_id"],
            ["prompt_versions.id"],
            name="fk_evaluator_versions_prompt_version_id",
            ondelete="SET NULL",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_evaluator_versions_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_evaluator_versions"),
        sa.UniqueConstraint("evaluator_id", "name", name="uq_evaluator_versions_evaluator_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_evaluator_versions_prompt_version_id", "evaluator_versions", ["prompt_version_id"], unique=False
    )
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("version_id", ID, nullable=False),
        sa.Column("input_version_id", ID, nullable=True),
        sa.Column("benchmark_id", ID, nullable=True),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("selection", sa.Text(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("folder", sa.Text(), nullable=True),
        sa.Column("spending", sa.Text(), nullable=False),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_holder", sa.Text(), nullable=True),
        sa.Column("lease_expires", sa.Double(), nullable=True),
        sa.Column("user_id", ID, nullable=True),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(
            ["benchmark_id"],
            ["benchmarks.id"],
            name="fk_runs_benchmark_id",
            ondelete="SET NULL",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_runs_dataset_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["input_version_id"], ["dataset_versions.id"], name="fk_runs_input_version_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_runs_user_id"),
        sa.ForeignKeyConstraint(["version_id"], ["dataset_versions.id"], name="fk_runs_version_id"),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_benchmark_id", "runs", ["benchmark_id"], unique=False)
    op.create_index("ix_runs_dataset_id", "runs", ["dataset_id"], unique=False)
    op.create_index("ix_runs_input_version_id", "runs", ["input_version_id"], unique=False)
    op.create_index("ix_runs_name", "runs", ["name"], unique=False)
    op.create_index("ix_runs_status", "runs", ["status"], unique=False)
    op.create_index("ix_runs_version_id", "runs", ["version_id"], unique=False)
    op.create_table(
        "dataset_evaluators",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("evaluator_id", ID, nullable=False),
        sa.Column("project_id", ID, nullable=False),
        sa.Column("criteria_id", ID, nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("input_mapping", sa.Text(), nullable=False),
        sa.Column("output_config", sa.Text(), nullable=True),
        sa.Column("user_id", ID, nullable=True),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["criteria_id"], ["criteria.id"], name="fk_dataset_evaluators_criteria_id"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_dataset_evaluators_dataset_id"),
        sa.ForeignKeyConstraint(["evaluator_id"], ["evaluators.id"], name="fk_dataset_evaluators_evaluator_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_dataset_evaluators_project_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_dataset_evaluators_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_dataset_evaluators"),
        sa.UniqueConstraint("criteria_id", name="uq_dataset_evaluators_criteria_id"),
        sa.UniqueConstraint("dataset_id", "name", name="uq_dataset_evaluators_dataset_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_dataset_evaluators_evaluator_id", "dataset_evaluators", ["evaluator_id"], unique=False)
    op.create_index("ix_dataset_evaluators_project_id", "dataset_evaluators", ["project_id"], unique=False)
    op.create_table(
        "executions",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("link_id", ID, nullable=True),
        sa.Column("project_id", ID, nullable=True),
        sa.Column("evaluator_version_id", ID, nullable=True),
        sa.Column("confined", sa.Boolean(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("evaluator_name", sa.Text(), nullable=False),
        sa.Column("version_name", sa.Text(), nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("mapping", sa.Text(), nullable=False),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("totals", sa.Text(), nullable=False),
        sa.Column("usage", sa.Text(), nullable=True),
        sa.Column("sample", sa.Text(), nullable=True),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["evaluator_version_id"],
            ["evaluator_versions.id"],
            name="fk_executions_evaluator_version_id",
            ondelete="SET NULL",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(
            ["link_id"],
            ["dataset_evaluators.id"],
            name="fk_executions_link_id",
            ondelete="SET NULL",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(
            ["project_id"],
            ["projects.id"],
            name="fk_executions_project_id",
            ondelete="SET NULL",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_executions_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_executions"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_executions_evaluator_version_id", "executions", ["evaluator_version_id"], unique=False)
    op.create_index("ix_executions_link_id", "executions", ["link_id"], unique=False)
    op.create_index("ix_executions_project_id", "executions", ["project_id"], unique=False)
    op.create_index("ix_executions_run_id", "executions", ["run_id"], unique=False)
    op.create_table(
        "results",
        sa.Column("execution_id", ID, nullable=False),
        sa.Column("first", sa.BigInteger(), nullable=False),
        sa.Column("last", sa.BigInteger(), nullable=False),
        sa.Column("rows", sa.Integer(), nullable=False),
        sa.Column("errors", sa.Integer(), nullable=False),
        sa.Column("checksum", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["execution_id"], ["executions.id"], name="fk_results_execution_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("execution_id", "first", name="pk_results"),
    )
    op.create_index("ix_results_created_at_rows_errors", "results", ["created_at", "rows", "errors"], unique=False)
    op.create_table(
        "traces",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("project_id", ID, nullable=False),
        sa.Column("execution_id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("first", sa.BigInteger(), nullable=False),
        sa.Column("last", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["execution_id"], ["executions.id"], name="fk_traces_execution_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_traces_project_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_traces"),
        sa.UniqueConstraint("key", name="uq_traces_key"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_traces_execution_id", "traces", ["execution_id"], unique=False)
    op.create_index("ix_traces_project_id", "traces", ["project_id"], unique=False)
