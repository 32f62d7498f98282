"""The state of a whole store."""

from typing import Annotated

from msgspec import Meta, Struct


class Findings(Struct, frozen=True):
    """How much was checked, and the first problems found."""

    blocks: int
    versions: int
    executions: int
    problems: list[str]


class Pruned(Struct, frozen=True):
    """What was deleted. `rows` are those of traffic."""

    runs: list[int]
    versions: int
    rows: int = 0


class Metrics(Struct, frozen=True):
    """Figures of the whole store, whichever processes did the work. Those of deleted runs are not counted."""

    runs_waiting: Annotated[int, Meta(description="Unfinished runs that no worker holds.")]
    runs_working: Annotated[int, Meta(description="Runs that a worker holds.")]
    results: Annotated[int, Meta(description="Stored results.")]
    errors: Annotated[int, Meta(description="Stored results that are errors.")]
    results_per_second: Annotated[float, Meta(description="Results committed each second, over the last minute.")]
    judge_calls: Annotated[int, Meta(description="Calls that judges' providers answered.")]
    judge_tokens: Annotated[int, Meta(description="Tokens that those calls used.")]
    judge_dollars: Annotated[float, Meta(description="The cost of those calls whose price is known.")]
    judge_unpriced_calls: Annotated[int, Meta(description="Calls whose price is unknown.")]
