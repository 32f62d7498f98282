"""How two versions of a dataset differ, and what copying rows into one did."""

from typing import Any, Literal

from msgspec import Struct

from marksheet.model.datasets import Dataset

# The field in which a copied row says where it came from.
COPIED_FROM = "copied_from"


class RowDifference(Struct, frozen=True):
    """`before` and `after` have only the fields that differ. `splits` are the two splits of a row that moved."""

    id: str
    change: Literal["added", "changed", "removed"]
    before: dict[str, Any]
    after: dict[str, Any]
    splits: tuple[str, str] | None = None


class Difference(Struct, frozen=True):
    """What leads from the version `before` to `after`. `rows` are some of the changed, added and removed, in turn.

    Rows that cannot be matched `by_id` are matched by their content, so one that changed is removed and added.
    Version 0 has no rows.
    """

    before: int
    after: int
    added: int
    changed: int
    removed: int
    kept: int
    by_id: bool
    fields_added: list[str]
    fields_removed: list[str]
    rows: list[RowDifference]

    @property
    def total(self) -> int:
        return self.added + self.changed + self.removed


class Copied(Struct, frozen=True):
    """Of the rows that were chosen, some were `added`, and the dataset had the `repeats` already.

    `outdated` are the ids of those repeats whose source has changed since it was copied. They stay as they are.
    `before` is the number of the version that was current, or 0.
    """

    dataset: Dataset
    before: int
    added: int
    repeats: int
    outdated: list[str]
