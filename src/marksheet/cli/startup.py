"""Reaching the store quickly."""

import gc
import os
from importlib import import_module
from typing import TYPE_CHECKING

from marksheet import client
from marksheet.model.work import WorkOptions

if TYPE_CHECKING:
    from marksheet.service import Service

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def opened(url: str | None, also: str | None = None, work: WorkOptions = WorkOptions()) -> "Service":
    """Connect, without the costs that importing the service has by default. `also` is a module to import with it."""
    if _BLAS_THREADS not in os.environ:
        # NumPy starts a spinning thread for each core on import. This process does no linear algebra. Its
        # environment is handed to evaluators, so it is left as the user set it.
        os.environ[_BLAS_THREADS] = "1"
        import numpy  # noqa: F401

        del os.environ[_BLAS_THREADS]
    service = client.connect(url, options=work)
    if also:
        import_module(also)
    gc.freeze()
    # Hundreds of judge calls in flight would otherwise set off collections that find nothing.
    gc.set_threshold(20_000)
    gc.enable()
    return service
