"""Reaching the store quickly."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO

from marksheet import client
from marksheet.client.connection import is_remote, store_url
from marksheet.client.scoring import STDIN, Progress, opened_file
from marksheet.engine.processes import forkserver
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.work import WorkOptions

if TYPE_CHECKING:
    from marksheet.service import Service

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_LARGE_BYTES = 2 * limits.BLOCK_BYTES


def _import_numpy() -> None:
    if _BLAS_THREADS not in os.environ and "numpy" not in sys.modules:
        # NumPy starts a spinning thread for each core on import. This process does no linear algebra. Its
        # environment is handed to evaluators, so it is left as the user set it.
        os.environ[_BLAS_THREADS] = "1"
        import numpy  # noqa: F401

        del os.environ[_BLAS_THREADS]


@contextmanager
def reading_ahead(url: str | None, options: ReadOptions) -> Iterator[BinaryIO | None]:
    """A large file, which other cores begin to parse while this one imports the service. None for any other."""
    name = options.filename
    if is_remote(store_url(url)) or name == STDIN or not os.path.isfile(name) or os.path.getsize(name) < _LARGE_BYTES:
        yield None
        return
    forkserver.warm(likely=True)
    _import_numpy()
    from marksheet.engine.ingest.parsing import begun

    with opened_file(name, Progress()) as stream, begun(stream, options):
        yield stream


def opened(url: str | None, also: str | None = None, work: WorkOptions = WorkOptions()) -> "Service":
    """Connect, without the costs that importing the service has by default. `also` is a module to import with it."""
    _import_numpy()
    service = client.connect(url, options=work)
    if also:
        import_module(also)
    gc.freeze()
    # Hundreds of judge calls in flight would otherwise set off collections that find nothing.
    gc.set_threshold(20_000)
    gc.enable()
    return service
