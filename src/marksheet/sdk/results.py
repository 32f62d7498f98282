"""Results and summaries, in the shapes that the SDK returns."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa

from marksheet.model.datasets import UID
from marksheet.model.runs import Execution, Result

ResultDict = dict[str, dict[str, str | int | float | bool]]

_VALUES = ("score", "label", "rationale", "error")


def _schema(*keys: str) -> pa.Schema:
    return pa.schema((name, pa.float64() if name == "score" else pa.large_string()) for name in (*keys, *_VALUES))


def long_frame(tables: Iterable[pa.Table], *keys: str) -> pd.DataFrame:
    """The key columns and then the results. Text stays in Arrow's buffers."""
    schema = _schema(*keys)
    parts = [table.select(schema.names) for table in tables]
    frame: pd.DataFrame = pa.concat_tables(parts or [schema.empty_table()]).to_pandas()
    return frame


def indexed_frame(tables: Iterable[pa.Table], integers: bool) -> pd.DataFrame:
    """One evaluator's results, by datapoint id."""
    frame = long_frame(tables, "id").set_index("id").rename_axis(UID)
    return frame.astype({"score": "Int64"}) if integers else frame


def preview_frame(results: Sequence[Result], integers: bool = False) -> pd.DataFrame:
    return indexed_frame([pa.Table.from_pylist(msgspec.to_builtins(results), _schema("id"))], integers)


def by_id(tables: Iterable[pa.Table], of_criteria: bool) -> ResultDict:
    """What each result has. A criteria's score is its label's integer, so the label is left out."""
    found: ResultDict = {}
    for table in tables:
        rows: list[dict[str, Any]] = [{} for _ in range(len(table))]
        for name in _VALUES:
            column = table.column(name)
            if column.null_count == len(column) or (of_criteria and name == "label"):
                continue
            if of_criteria and name == "score":
                column = column.cast(pa.int64(), safe=False)
            for row, value in zip(rows, column.to_pylist()):
                if value is not None:
                    row[name] = value
        found.update(zip(table.column("id").to_pylist(), rows))
    return found


def figures(execution: Execution) -> dict[str, Any]:
    summary = execution.summary
    low, high = summary.ci or (None, None)
    return {
        "evaluator": execution.name,
        "status": execution.status,
        "scored": summary.scored,
        "abstained": summary.abstained,
        "errors": summary.errors,
        "mean": summary.mean,
        "ci_low": low,
        "ci_high": high,
        **({} if summary.units is None else {"standard_error": summary.standard_error, "units": summary.units}),
        **({"scope": way.scope, "scope_reason": way.reason} if (way := execution.batching) else {}),
        **({"calls": usage.calls, "cached": usage.cached, "cost": usage.cost} if (usage := execution.usage) else {}),
    }


def summary_frame(executions: Sequence[Execution]) -> pd.DataFrame:
    frame = pd.DataFrame(map(figures, executions)).set_index("evaluator")
    return frame.astype(dict.fromkeys(("mean", "ci_low", "ci_high"), float))


def error_frame(executions: Sequence[Execution]) -> pd.DataFrame:
    groups = [
        (execution.name, group.count, group.example_id, group.message)
        for execution in executions
        for group in execution.summary.common_errors
    ]
    return pd.DataFrame(groups, columns=["evaluator", "count", "example_id", "message"])
