"""Parquet, read as Arrow batches."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet

from marksheet.datasets.readers import arrow
from marksheet.datasets.readers.arrow import parse
from marksheet.datasets.readers.chunk import Chunk
from marksheet.datasets.readers.source import Source
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions

__all__ = ["chunks", "parse"]

# The file's own sizes are of encoded values, which may be far smaller than the rows. Small batches bound the memory.
_BATCH_ROWS = 1_024


def chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    with source.spooled() as file, arrow.refusing_damage(options):
        parquet = pyarrow.parquet.ParquetFile(
            pa.PythonFile(file, "r"), buffer_size=limits.MB, pre_buffer=False, arrow_extensions_enabled=True
        )
        yield from arrow.cut(parquet.iter_batches(_BATCH_ROWS, use_threads=False), options)
