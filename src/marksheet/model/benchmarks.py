"""Benchmarks, their criteria, and the slices and labels of a dataset."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, json

from marksheet.model.links import LinkSpec
from marksheet.model.output_configs import Choice, OutputConfig

ABSTAIN = -1
ABSTAIN_LABEL = "UNKNOWN"

Label = str | bool | int | float


class Benchmark(Struct, frozen=True):
    """A named set of criteria over one dataset."""

    id: int
    dataset_id: int
    name: str
    description: str | None
    archived: bool
    created_at: datetime


class Criteria(Struct, frozen=True):
    """A label schema, and the one link that scores it. `key` names that link, and the criteria's ground truth."""

    id: int
    benchmark_id: int
    name: str
    key: str
    description: str | None
    label_map: dict[str, int]
    requires_rationale: bool
    archived: bool
    created_at: datetime
    dataset_id: int
    link_id: int | None

    @property
    def true_labels(self) -> dict[str, int]:
        """What ground truth may say, which includes that it cannot tell."""
        return {**self.label_map, ABSTAIN_LABEL: ABSTAIN}

    @property
    def output(self) -> OutputConfig:
        """The best label comes first, which is the one that a built-in's pass takes."""
        ranked = sorted(self.label_map.items(), key=lambda pair: -pair[1])
        values = tuple(Choice(label, float(score)) for label, score in ranked)
        return OutputConfig("categorical", values=values, abstain=ABSTAIN, requires_rationale=self.requires_rationale)


class Revision(Struct, frozen=True, forbid_unknown_fields=True):
    """Changes to a benchmark or a criteria. None keeps a value."""

    name: str | None = None
    description: str | None = None
    archived: bool | None = None


class CriteriaSpec(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    label_map: dict[str, int]
    description: str | None = None
    requires_rationale: bool = False
    evaluator: LinkSpec | None = None


class BenchmarkConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """All that it takes to make a benchmark again, on any dataset of any store."""

    name: str
    description: str | None = None
    criteria: tuple[CriteriaSpec, ...] = ()
    format: int = 1


class Rule(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Which rows are in a slice: those whose value at `path` compares so with `value`, and that meet all of `also`.

    The path may be written `length(PATH)`.
    """

    path: str
    operator: Literal["==", "!=", "<", "<=", ">", ">=", "contains", "mentions"]
    value: str | bool | int | float
    also: "tuple[Rule, ...]" = ()

    @property
    def conditions(self) -> "list[Rule]":
        """Each as a rule of its own."""
        return [Rule(self.path, self.operator, self.value), *(one for each in self.also for one in each.conditions)]

    @property
    def text(self) -> str:
        """The one-line form, which reads back as the same rule."""
        return " and ".join(f"{each.path} {each.operator} {_written(each.value)}" for each in self.conditions)


def _written(value: str | bool | int | float) -> str:
    if not isinstance(value, str):
        return json.encode(value).decode()
    return f'"{value}"' if value.isprintable() and '"' not in value else f"json{json.encode(value).decode()}"


class Slice(Struct, frozen=True):
    """A named subset of a dataset: the rows that meet its rule or, without one, those whose ids were added."""

    id: int
    dataset_id: int
    name: str
    description: str
    rule: Rule | None
    created_at: datetime


class SliceSize(Struct, frozen=True):
    """A slice in a dataset's current version. `rows` is None if it cannot be applied there, and the note says why."""

    rows: int | None
    note: str | None
