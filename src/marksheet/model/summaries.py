"""A run's summary as flat entries, one for each series, from which `--json` and the SDK's frames and files are cut."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, structs

from marksheet.model.runs import Batching, Execution, Status
from marksheet.model.totals import Bar
from marksheet.model.trials import Reliability


class CommonError(Struct, frozen=True):
    message: str
    count: int
    example_id: str


class Entry(Reliability, frozen=True):
    """Scripts depend on these names.

    `usage`, `cached` and `common_errors` are the step's, so only its first series has them, and a sum is right.
    """

    name: str
    kind: str
    version: str | None
    status: Status
    reason: str | None
    scored: int
    abstained: int
    errors: int
    mean: float | None
    ci: tuple[float, float] | None
    standard_error: float | None
    units: int | None
    note: str | None
    usage: dict[str, Any] | None
    batching: Batching | None
    direction: str
    distribution: list[Bar]
    common_errors: list[CommonError]
    cached: int


def common_errors(step: Execution) -> list[CommonError]:
    return [CommonError(group.message, group.count, group.example_id) for group in step.summary.common_errors]


def entries(steps: Iterable[Execution]) -> Iterator[Entry]:
    for step in steps:
        for series in step.series:
            summary, is_first = series.summary, series is step.series[0]
            yield Entry(
                name=series.name,
                kind=step.kind,
                version=step.version_name,
                status=step.status,
                reason=step.reason,
                scored=summary.scored,
                abstained=summary.abstained,
                errors=summary.errors,
                mean=summary.mean,
                ci=summary.ci,
                standard_error=summary.standard_error,
                units=summary.units,
                note=summary.note,
                usage=structs.asdict(step.usage) | {"cost": step.usage.cost} if step.usage and is_first else None,
                batching=step.batching,
                direction=series.output.direction.lower(),
                distribution=summary.distribution,
                common_errors=common_errors(step) if is_first else [],
                cached=summary.cached if is_first else 0,
                **summary.reliability(),
            )
