"""Reads the DataFrame that a frame function returned."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.evaluators.code.lineage import unwritten
from marksheet.evaluators.results import Results
from marksheet.evaluators.returned import RATIONALES, RESERVED, as_metadata, is_missing
from marksheet.model.errors import RowError, shown

SAME_INDEX = "Build the result on the input's index: pd.DataFrame({'score': ...}, index=df.index)."


def record(returned: pd.DataFrame, given: pd.DataFrame, is_aligned: bool, indexes: Indexes, results: Results) -> None:
    """`given` is the function's input, whose rows are at `indexes`. An aligned result has the input's own index."""
    if not returned.columns.is_unique:
        raise RowError(f"The result has two columns of one name: {shown(list(returned.columns))}.")
    if passed_on := _passed_on(returned, given):
        returned = returned.drop(columns=passed_on)
    if not any(name in ("score", "label") or name not in given for name in returned.columns):
        raise RowError(
            f"The result has no column `score`, and no new one. Its columns are {shown(list(returned.columns))}."
        )
    if is_aligned:
        return _record(returned, given, indexes, results)
    ids = returned.index.get_level_values(0)
    places = given.index.get_indexer(ids)
    if (places < 0).any():
        raise RowError(f"The result has the unknown id {shown(ids[places < 0].tolist()[0])}. {SAME_INDEX}")
    counts = np.bincount(places, minlength=len(given))
    if (once := counts[places] == 1).any():
        inputs = given.loc[:, given.columns.isin(returned.columns)].iloc[places[once]]
        _record(returned[once], inputs, indexes[places[once]], results)
    for place in np.flatnonzero(counts != 1).tolist():
        found = "no row" if counts[place] == 0 else f"{counts[place]} rows"
        results.fail(int(indexes[place]), f"The result has {found} for this id. Return one row for each datapoint.")
    return None


def _passed_on(returned: pd.DataFrame, given: pd.DataFrame) -> list[str]:
    """Fields that are named as a result's parts are, where the function only added other columns to its input."""
    shared = [name for name in RESERVED if name in given and name in returned]
    has_all = given.columns.isin(returned.columns).all()
    # A function that picks `score` and `label`, and no other field, means them.
    if not shared or not (has_all or any(name in given and name not in RESERVED for name in returned.columns)):
        return []
    untouched = [
        name
        for name in shared
        if (name in unwritten(returned) and _has_same_values(returned[name], given[name]))
        or (has_all and _is_same_column(returned[name], given[name]))
    ]
    added = {name for name in returned.columns if name not in given or (name in shared and name not in untouched)}
    return untouched if added - set(RATIONALES) else []


def _has_same_values(new: "pd.Series[Any]", old: "pd.Series[Any]") -> bool:
    """In any order of rows. A method such as `replace` changes a column without assigning to it."""
    places = old.index.get_indexer(new.index.get_level_values(0))
    return bool((places >= 0).all()) and not _changed(new, old.iloc[places]).any()


def _is_same_column(new: "pd.Series[Any]", old: "pd.Series[Any]") -> bool:
    """The same memory is proof, also in a frame that was built anew."""
    if new.dtype != old.dtype or len(new) != len(old):
        return False
    if isinstance(old.dtype, np.dtype):
        return bool(np.may_share_memory(new.to_numpy(), old.to_numpy()))
    return _memory(new) == _memory(old)


def _memory(column: "pd.Series[Any]") -> list[int]:
    return [buffer.address for chunk in pa.chunked_array(pa.array(column)).chunks if (buffer := chunk.buffers()[1])]


def _changed(new: "pd.Series[Any]", old: "pd.Series[Any]") -> NDArray[np.bool_]:
    """Which cells differ from the input's. Each is judged alone, so that batches make no difference."""
    if new.set_axis(old.index).equals(old):
        return np.zeros(len(new), np.bool_)
    return ~np.fromiter(map(_is_equal, new.tolist(), old.tolist()), np.bool_, len(new))


def _is_equal(new: Any, old: Any) -> bool:
    if is_missing(new) or is_missing(old):
        return is_missing(new) and is_missing(old)
    return type(new) is not np.ndarray and (new == old) is True


def _texts(column: "pd.Series[Any]") -> pa.Array:
    return arrays.whole(pa.array(column.astype("str"), pa.large_string()))


def _record(returned: pd.DataFrame, given: pd.DataFrame, indexes: Indexes, results: Results) -> None:
    has_series = "score" not in returned and "label" not in returned
    # What is left of each row, once the columns of numbers and the input's own cells are taken out.
    rests: list[dict[Any, Any]] = []
    overwritten = []
    for name in returned.columns:
        if name in RESERVED:
            continue
        column = returned[name]
        kept = _changed(column, given[name]) if name in given else column.notna().to_numpy()
        if has_series and column.dtype.kind in "biuf":
            if name in given:
                overwritten.append((name, indexes[kept]))
            else:
                results.put_scores(indexes, column.to_numpy(np.float64, na_value=np.nan), str(name))
        elif kept.any():
            rests = rests or [{} for _ in indexes]
            for place, value in zip(np.flatnonzero(kept).tolist(), column[kept].tolist()):
                rests[place][name] = value
    if has_series and rests:
        results.put(indexes, rests)
    elif (score := returned.get("score")) is None:
        results.put_scores(indexes, np.full(len(indexes), np.nan))
    elif score.dtype.kind in "biuf":
        results.put_scores(indexes, score.to_numpy(np.float64, na_value=np.nan))
    else:
        results.put(indexes, score.tolist())
    if rests and not has_series:
        results.plain.put_further("metadata", indexes, list(map(as_metadata, rests)))
    if "label" in returned:
        results.plain.label[indexes] = _texts(returned["label"]).to_pylist()
    if reasons := [name for name in RATIONALES if name in returned]:
        results.plain.put_rationales(indexes, _texts(returned[reasons[0]]))
    for name, rows in overwritten:
        results.fail(
            rows,
            f"The column {shown(name)} has the name of a field, and another value. If it is a score, give it a new "
            "name. If not, leave it out.",
        )
