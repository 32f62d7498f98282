"""Pages of the things that a store holds."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any, Literal, Self

from msgspec import Struct

from marksheet.model.benchmarks import Label
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Result

PAGE = 50
LARGEST_PAGE = 1_000
LARGEST_BATCH = 10_000

# A listing of two words has the children of each parent. One of a single word has everything, under ROOT.
Listing = Literal[
    "datasets",
    "evaluators",
    "benchmarks",
    "runs",
    "dataset_links",
    "dataset_benchmarks",
    "dataset_runs",
    "dataset_slices",
    "evaluator_links",
    "evaluator_datasets",
    "evaluator_versions",
    "benchmark_criteria",
    "benchmark_runs",
    "link_executions",
    "project_executions",
]
ROOT = 0

SortKey = Literal["id", "name", "kind", "created_at", "updated_at"]


def check_page(first: int, start: int = 0) -> None:
    if not 0 <= first <= LARGEST_PAGE:
        raise InvalidInput(f"`first` must be 0 to {LARGEST_PAGE:,}, not {first:,}. Ask for the rest as further pages.")
    if not 0 <= start < 2**62:
        raise InvalidInput(f"A page cannot start at position {start}. The first position is 0.")


class Paging(Struct, frozen=True, forbid_unknown_fields=True):
    """The `first` items after a cursor, among those whose name holds `search` in any case."""

    first: int = PAGE
    after: str | None = None
    sort: SortKey = "id"
    descending: bool = False
    search: str = ""


class Page(Struct, frozen=True):
    """Ids in order, each with the cursor that continues after it."""

    ids: list[int]
    cursors: list[str]
    more: bool


class Named(Struct, frozen=True):
    """A prompt or a project."""

    id: int
    name: str
    created_at: datetime


class Datapoint(Struct, frozen=True):
    id: str
    split: str
    data: dict[str, Any]


class DatapointPage(Struct, frozen=True):
    """Datapoints, with their positions in a selection of `total` rows."""

    items: list[Datapoint]
    positions: list[int]
    more: bool
    total: int


class ResultPage(Struct, frozen=True):
    """Results, with their positions in the run's selection. A row that is not yet scored leaves a gap."""

    items: list[Result]
    positions: list[int]
    more: bool


class Member(Struct, frozen=True):
    """A datapoint of a slice, or one that has a label."""

    position: int
    id: str
    label: Label | None = None


class MemberPage(Struct, frozen=True):
    """Positions ascend, with gaps."""

    items: list[Member]
    more: bool

    @classmethod
    def of(cls, members: Iterable[Member], first: int) -> Self:
        """Reads no further than the page needs."""
        items = list(islice(members, first + 1))
        return cls(items[:first], len(items) > first)
