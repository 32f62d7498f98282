"""The ways to state gates in Python, and how their failure reads."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from marksheet.client.comparisons import title
from marksheet.client.config import read_gates
from marksheet.client.settings import read_settings
from marksheet.model.analysis import Check, Gate
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Run
from marksheet.sdk.arguments import FilePath
from marksheet.sdk.uploads import filename, plain_value


def stated(run: Run, evaluator: str | None, config: FilePath | None, conditions: Mapping[str, Any]) -> list[Gate]:
    if not conditions and (evaluator is not None or config is None):
        raise InvalidInput("Give a condition (min, max, max_errors or baseline), or a config with [[gate]] tables.")
    gates = [] if config is None else read_gates(Path(filename(config)))
    if conditions:
        values = plain_value("The gate", conditions)
        # A NaN would otherwise become None, and switch its condition off.
        if unset := [key for key, value in values.items() if value is None and conditions[key] is not None]:
            raise InvalidInput(f"The gate: {unset[0]} must be a finite number, not {conditions[unset[0]]}.")
        names: Iterable[str] = (each.name for each in run.series) if evaluator is None else [evaluator]
        gates += [read_settings(Gate, {**values, "evaluator": name}, "The gate") for name in names]
    return gates


def failure(run: Run, checks: Sequence[Check]) -> str | None:
    if not (failed := [check for check in checks if not check.passed]):
        return None
    lines = [f"{title(run)} failed {len(failed)} of {len(checks)} checks on {run.dataset}:"]
    lines += [f"  {one.outcome.upper()}  {one.evaluator}  {one.condition}\n    {one.message}" for one in failed]
    return "\n".join(lines)
