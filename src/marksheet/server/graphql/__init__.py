"""The GraphQL API."""

from functools import partial
from typing import TYPE_CHECKING

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import Response

from marksheet.server.requests import caller, json_body, previewing

if TYPE_CHECKING:
    from marksheet.server.graphql.execution import Call

# A mutation may wait on a lock. With threads of their own, mutations cannot hold up reads.
_MUTATION_THREADS = CapacityLimiter(16)


def _read(request: Request, body: bytes) -> "Call":
    # Importing Strawberry and building the schema are slow, so the first request does it and not the start-up.
    from marksheet.server.graphql.execution import Call

    return Call(request, body)


async def endpoint(request: Request) -> Response:
    service = await caller(request)
    call = await to_thread.run_sync(_read, request, await json_body(request))
    if call.previews:
        return await previewing(request, service, partial(call.answer, service))
    return await to_thread.run_sync(call.answer, service, limiter=_MUTATION_THREADS if call.mutates else None)
