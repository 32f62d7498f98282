"""Datasets, their versions, and how files become them."""

import re
from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

UID = "__DATAPOINT_UID"
DEFAULT_SPLIT = "train"
LATENCY = "latency"
# The names of a field that numbers the trials of a case.
TRIAL_WORDS = ("trial", "epoch")
TRIAL_NUMBER = re.compile(rf"\s*({'|'.join(TRIAL_WORDS)})([_ ]?(id|idx|index|num|number))?\s*", re.IGNORECASE)
# As `trial_of`, this says that the trials of one case are those that a run made of one row.
SOURCE_ROW = "source row"

Format = Literal["jsonl", "json", "csv", "tsv", "parquet", "xlsx", "arrow"]
CellType = Literal["text", "number", "boolean", "json"]
Mark = Literal["point", "comma"]
Merging = Literal["replace", "append", "join"]

# "int" fits a float exactly, "long" fits 64 bits, "huge" is larger. A "gap" is a null or an absent value.
Kind = Literal["text", "int", "long", "huge", "float", "bool", "nested", "gap"]


class ReadOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """How to read a file. `filename` is for messages, and gives the format unless that is stated."""

    filename: str
    format: Format | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    types: dict[str, CellType] = {}
    decimal: Mark | None = None
    rows_at: str | None = None
    # A file of OpenTelemetry's or Phoenix's spans is read like any other, and not as a row for each trace.
    keep_spans: bool = False


class ImportOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """How a file's rows get their ids and splits.

    The id is `id_prefix` and then: `id_field`; else, with `find_id`, a field `id` whose values are unique; else
    the row number. Without `id_field`, a field `__DATAPOINT_UID` comes first, and never takes the prefix.
    The split is `split`, else a field `split`, else the default.
    """

    read: ReadOptions
    id_field: str | None = None
    find_id: bool = True
    id_prefix: str = ""
    split: str | None = None


class Field(Struct, frozen=True):
    """What one top-level field holds. `wide` says that some block keeps it in its wide part."""

    kinds: frozenset[Kind]
    wide: bool = False


class Trial(Struct, frozen=True):
    """Which repeat of a version's `rows` a block belongs to, from 1 up. Later ones add `#2` and so on to each id."""

    number: int
    rows: int


class Survivors(Struct, frozen=True):
    """Which of a block's numbered rows were not removed, as a selection's `numbers`. It begins at the row `first`."""

    first: int
    numbers: str


class Reach(Struct, frozen=True, array_like=True):
    """A part of a field: what a path leads to and, within that, what a prompt's `variable` names, if there is one."""

    path: str
    variable: str = ""


class Writing(Struct, frozen=True, omit_defaults=True):
    """Fields that a task or a join added together. A task's output is the first, and `reads` are what it was given.

    `outdated` has a digest of each output that an edit took from its row, and one of the values that it answered.
    `fed_back` are those of `reads` that other tasks had made from this task's earlier output.
    `within` are those of `reads` of which it was given only parts.
    """

    names: tuple[str, ...]
    reads: tuple[str, ...] = ()
    outdated: dict[str, str] = {}
    fed_back: tuple[str, ...] = ()
    within: dict[str, tuple[Reach, ...]] = {}

    @property
    def sources(self) -> list[str]:
        """The fields before the output in a chain of tasks. Without an order, two tasks would outdate each other."""
        return [name for name in self.reads if name not in self.fed_back]


class DatasourceFacts(Struct, frozen=True):
    """How the blocks of one datasource are read: all that is known only once the whole file has been seen.

    `produced` are the fields that a task or a join added. `marks` are the decimal marks of the typed cells that
    have digit groups or a decimal comma. `unsettled` are the columns left as text since `1.200` may be 1200 there.
    A numbered row's id is its place in the version, or the place that it has among `survivors`, plus `shift`.
    `is_table` says that the rows came in columns, and not as JSON.
    """

    id_field: str | None = None
    id_prefix: str = ""
    split: str | None = None
    typed_cells: tuple[str, ...] = ()
    produced: tuple[str, ...] = ()
    marks: dict[str, Mark] = {}
    split_field: str = "split"
    unsettled: tuple[str, ...] = ()
    trial: Trial | UnsetType = UNSET
    shift: int | UnsetType = UNSET
    survivors: Survivors | UnsetType = UNSET
    writings: tuple[Writing, ...] | UnsetType = UNSET
    is_table: bool | UnsetType = UNSET


class Upload(Struct, frozen=True):
    """A file that was read and checked, and is not yet part of a dataset."""

    id: int
    rows: int
    fields: dict[str, Field]
    notes: list[str]


class Effect(Struct, frozen=True):
    """How many rows an upload would add to the version of this number, change, drop, and keep as they are.

    Rows that cannot be matched `by_id` are matched by their content, so one that changed is dropped and added.
    """

    version: int
    added: int = 0
    changed: int = 0
    dropped: int = 0
    kept: int = 0
    by_id: bool = True


class DatasetVersion(Struct, frozen=True):
    """An immutable list of datapoints. `numbered` says that some ids are only row numbers.

    `source` says what first made it: a file, a run's task, a join, an edit or trials.
    """

    id: int
    dataset_id: int
    number: int
    rows: int
    fields: dict[str, Field]
    splits: dict[str, int]
    numbered: bool
    created_at: datetime
    source: str = ""


class Dataset(Struct, frozen=True):
    """A named collection of datapoints. `version` is the current one, if there is any."""

    id: int
    name: str
    description: str | None
    created_at: datetime
    version: DatasetVersion | None


class RowChange(Struct, frozen=True, forbid_unknown_fields=True):
    """Gives the row of this id the `fields`, and takes away those in `unset`. Its other fields stay."""

    id: str
    fields: dict[str, Any] = {}
    unset: tuple[str, ...] = ()


class Edited(Struct, frozen=True):
    """The current version after an edit, and how many rows the edit touched. If none, it made no version.

    `outdated` of the changed rows lost a task's output, since a field that the task read was changed.
    `kept` rows did not take the output that a file gave them, since it only repeats an earlier run's.
    """

    version: DatasetVersion
    added: int = 0
    changed: int = 0
    removed: int = 0
    outdated: int = 0
    kept: int = 0


class Selection(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The datapoints of the given splits: the first `rows`, or a `sample` of so many drawn by `seed`. None means all.

    `numbers` is any set of a version's rows, as `datasets/selection.py` packs it. Where it is set it alone decides, and
    the rest says how it came about. `outputs_of` is the run whose task was to write these rows' outputs.
    """

    splits: tuple[str, ...] | None = None
    rows: int | None = None
    sample: int | None = None
    seed: int = 0
    numbers: str | None = None
    outputs_of: int | None = None
