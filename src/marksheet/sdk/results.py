"""Results and summaries, in the shapes that the SDK returns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa

from marksheet.datasets import frames
from marksheet.model.datasets import UID
from marksheet.model.runs import Execution, Result
from marksheet.model.summaries import Entry, entries

ResultDict = dict[str, dict[str, Any]]
# The tables of each series of one execution, by key.
ByKey = Mapping[str | None, Iterable[pa.Table]]

_VALUES = ("score", "label", "rationale", "error")


def _schema(*keys: str) -> pa.Schema:
    return pa.schema((name, pa.float64() if name == "score" else pa.large_string()) for name in (*keys, *_VALUES))


def _decoded(column: pa.ChunkedArray) -> list[Any]:
    return [text and msgspec.json.decode(text) for text in column.to_pylist()]


def long_frame(tables: Iterable[pa.Table], *keys: str) -> pd.DataFrame:
    """The key columns, the results, and their `metadata` if they have any. Text stays in Arrow's buffers."""
    schema = _schema(*keys)
    table = pa.concat_tables(list(tables) or [schema.empty_table()])
    frame: pd.DataFrame = table.select(schema.names).to_pandas()
    if "metadata" in table.column_names and table["metadata"].null_count < len(table):
        frame["metadata"] = _decoded(table["metadata"])
    return frame


def wide_frame(tables: Iterable[pa.Table]) -> pd.DataFrame:
    """Rows as they are exported to Parquet. Nested values are objects again, and a gap keeps an integer whole."""
    table = pa.concat_tables(list(tables))
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}

    def series(column: pa.ChunkedArray) -> Any:
        if isinstance(column.type, pa.JsonType):
            return frames.objects(_decoded(column))
        return column.to_pandas(types_mapper=nullable.get if column.null_count else None)

    return pd.DataFrame({name: series(column) for name, column in zip(table.column_names, table.columns)})


def _indexed(frame: pd.DataFrame, integers: bool) -> pd.DataFrame:
    frame = frame.set_index("id").rename_axis(UID)
    return frame.astype({"score": "Int64"}) if integers else frame


def _with_keys(series: ByKey) -> Iterator[pa.Table]:
    for key, tables in series.items():
        for table in tables:
            yield table.append_column("key", pa.repeat(pa.scalar(key, pa.large_string()), len(table)))


def indexed_frame(series: ByKey, integers: bool) -> pd.DataFrame:
    """One evaluator's results, by datapoint id. If it gives several scores, each has a row with its `key`."""
    if list(series) == [None]:
        return _indexed(long_frame(series[None], "id"), integers)
    return _indexed(long_frame(_with_keys(series), "id", "key"), integers=False)


def preview_frame(results: Sequence[Result], integers: bool = False) -> pd.DataFrame:
    keys = ["id", "key"] if any(each.key is not None for each in results) else ["id"]
    frame = long_frame([pa.Table.from_pylist(msgspec.to_builtins(results), _schema(*keys))], *keys)
    if any(each.metadata for each in results):
        frame["metadata"] = pd.Series([each.metadata for each in results], frame.index, object)
    if any(each.cost for each in results):
        frame["cost"] = pd.Series([each.cost for each in results], frame.index, float)
    return _indexed(frame, integers and "key" not in keys)


def _present(table: pa.Table, names: Iterable[str], integers: bool) -> list[dict[str, Any]]:
    """What each row has in those of some columns that the table has."""
    rows: list[dict[str, Any]] = [{} for _ in range(len(table))]
    for name in names:
        if name not in table.column_names or (column := table[name]).null_count == len(column):
            continue
        if integers and name == "score":
            column = column.cast(pa.int64(), safe=False)
        for row, value in zip(rows, _decoded(column) if name == "metadata" else column.to_pylist()):
            if value is not None:
                row[name] = value
    return rows


def by_id(series: ByKey, of_criteria: bool) -> ResultDict:
    """What each row has. The results that have keys go under `series`, and the row's `error` is given once.

    A criteria's score is its label's integer, so the label is left out.
    """
    found: ResultDict = {}
    for key, tables in series.items():
        integers = of_criteria and key is None
        names = [name for name in (*_VALUES, "metadata") if not (integers and name == "label")]
        for table in tables:
            rows = zip(table["id"].to_pylist(), _present(table, names, integers))
            if key is None:
                found.update(rows)
                continue
            for id_, own in rows:
                row = found.setdefault(id_, {})
                if "error" in own:
                    row["error"] = own["error"]
                else:
                    row.setdefault("series", {})[key] = own
    return found


def figures(entry: Entry) -> dict[str, Any]:
    low, high = entry.ci or (None, None)
    return {
        "evaluator": entry.name,
        **{name: getattr(entry, name) for name in ("status", "scored", "abstained", "errors", "mean")},
        "ci_low": low,
        "ci_high": high,
        **({} if entry.units is None else {"standard_error": entry.standard_error, "units": entry.units}),
        **(
            {} if entry.pass_all is None else entry.reliability() | {"flaky": [each.case for each in entry.flaky or ()]}
        ),
        **({"cached": entry.cached} if entry.cached else {}),
        **({"scope": way.scope, "scope_reason": way.reason} if (way := entry.batching) else {}),
        **({name: entry.usage[name] for name in ("calls", "cached", "cost")} if entry.usage else {}),
    }


def summary_frame(steps: Sequence[Execution]) -> pd.DataFrame:
    frame = pd.DataFrame(map(figures, entries(steps))).set_index("evaluator")
    return frame.astype(dict.fromkeys(("mean", "ci_low", "ci_high"), float))


def error_frame(steps: Sequence[Execution]) -> pd.DataFrame:
    groups = [
        (step.name, each.count, each.example_id, each.message) for step in steps for each in step.summary.common_errors
    ]
    return pd.DataFrame(groups, columns=["evaluator", "count", "example_id", "message"])


def call_frame(tables: Iterable[pa.Table]) -> pd.DataFrame:
    schema = pa.schema([("id", pa.large_string()), ("latency", pa.float64()), ("error", pa.large_string())])
    table = pa.concat_tables([each.select(schema.names) for each in tables] or [schema.empty_table()])
    return _indexed(table.to_pandas(), integers=False)
