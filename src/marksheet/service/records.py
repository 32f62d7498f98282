"""A run's results as they are exported: one record for each datapoint and series."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.pieces import SCHEMA, WITH_METADATA
from marksheet.model.runs import Run
from marksheet.stats.scores import Mask
from marksheet.store.database import Database
from marksheet.store.reading import result_tables


def records(db: Database, run: Run, keep: Mask | None = None) -> Iterator[pa.Table]:
    """Of the positions to `keep`, or of all. There is a column `metadata` only if some result of the run has any."""
    columns = WITH_METADATA if any(step.has_metadata for step in run.executions) else SCHEMA.names
    for series in run.series:
        for table in result_tables(db, series.execution_id, columns, series.key):
            if keep is not None:
                table = arrays.take(table, np.flatnonzero(keep[arrays.to_numpy(table["position"])]))
            yield table.drop_columns("position").add_column(1, "evaluator", arrays.texts([series.name] * len(table)))
