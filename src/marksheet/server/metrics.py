"""The store's figures in Prometheus's text format."""

from typing import get_type_hints

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from marksheet.model.upkeep import Metrics
from marksheet.server.requests import caller


async def endpoint(request: Request) -> Response:
    metrics = await run_in_threadpool((await caller(request)).upkeep.metrics)
    # All are gauges, since deleting a run lowers them.
    text = "".join(
        f"# HELP marksheet_{name} {hint.__metadata__[0].description}\n"
        f"# TYPE marksheet_{name} gauge\nmarksheet_{name} {getattr(metrics, name)}\n"
        for name, hint in get_type_hints(Metrics, include_extras=True).items()
    )
    return Response(text, media_type="text/plain; version=0.0.4")
