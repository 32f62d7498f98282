"""Datasets, and the blocks that hold their rows."""

from sqlalchemy import (
    DDL,
    BigInteger,
    Boolean,
    Column,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    event,
)

from marksheet.model.benchmarks import Rule
from marksheet.model.datasets import DatasourceFacts, Field
from marksheet.store.columns import Json
from marksheet.store.tables.parts import metadata, record, refers, required

blocks = record(
    "blocks",
    required("digest", Text, unique=True),
    # SQLite reads a row from the left, so the wide part comes last.
    required("narrow", LargeBinary),
    required("wide", LargeBinary),
)
# The wide part is compressed already. PostgreSQL's attempt to compress it saves nothing, and doubles an import's time.
_AS_GIVEN = DDL("ALTER TABLE blocks ALTER wide SET STORAGE EXTERNAL")  # type: ignore[no-untyped-call]
event.listen(blocks, "after_create", _AS_GIVEN.execute_if(dialect="postgresql"))

# Says which ids a block may hold, where that field gives them, so that a row is found without reading the others.
id_hashes = Table(
    "id_hashes",
    metadata,
    refers("block_id", "blocks", "CASCADE", primary_key=True),
    Column("field", Json(str), primary_key=True),
    required("hashes", LargeBinary),
)

# One imported file. Until a version refers to it, it is an upload.
datasources = record(
    "datasources",
    required("filename", Json(str)),
    Column("digest", Text),
    Column("rows", BigInteger),
    Column("fields", Json(dict[str, Field])),
    Column("splits", Json(dict[str, int])),
    Column("origin", Json(DatasourceFacts)),
)

datasource_blocks = Table(
    "datasource_blocks",
    metadata,
    refers("datasource_id", "datasources", "CASCADE", primary_key=True),
    Column("position", Integer, primary_key=True),
    refers("block_id", "blocks"),
    required("splits", Json(dict[str, int])),
    # Set where the blocks of one datasource are read in different ways.
    Column("origin", Json(DatasourceFacts)),
    # If set, the block adds no rows. It gives these fields to those of the last block that did.
    Column("layer", Json(tuple[str, ...])),
)

datasets = record(
    "datasets",
    required("name", Text, unique=True),
    Column("description", Json(str)),
    Column("current_version", Integer),
    # Set from the first edit on. No later row is given a lower number as its id.
    Column("next_number", BigInteger),
)

# A version holds the rows of its parent, if it has one, and then those of its datasource.
dataset_versions = record(
    "dataset_versions",
    refers("dataset_id", "datasets", "CASCADE", index=False),
    required("number", Integer),
    refers("parent_id", "dataset_versions", nullable=True),
    refers("datasource_id", "datasources"),
    # If set, the same rows, the parent's included, in fewer blocks.
    refers("merged_id", "datasources", nullable=True),
    required("digest", Text),
    required("rows", BigInteger),
    required("fields", Json(dict[str, Field])),
    required("splits", Json(dict[str, int])),
    required("numbered", Boolean),
    # The version from which edits led to this one, so that an id means the same row in both. It may have been pruned.
    Column("edit_of", BigInteger),
    # The last version on the way from that one. It may have been pruned too.
    Column("follows", BigInteger),
    UniqueConstraint("dataset_id", "number"),
)

slices = record(
    "slices",
    refers("dataset_id", "datasets", "CASCADE", index=False),
    required("name", Text),
    required("description", Json(str)),
    Column("rule", Json(Rule)),
    # An Arrow column of ids.
    Column("members", LargeBinary),
    UniqueConstraint("dataset_id", "name"),
)
