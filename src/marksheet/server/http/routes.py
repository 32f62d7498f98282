"""One route for each use case."""

import io
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import msgspec
from anyio import CapacityLimiter, from_thread, to_thread
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from marksheet.datasets import streams
from marksheet.model import limits
from marksheet.model.errors import InvalidInput
from marksheet.server.requests import UPLOADS, as_json, caller, json_body, pieces, previewing, shallow
from marksheet.service.operations import OPERATIONS, Operation


def routes() -> list[Route]:
    # A wait for a run takes long too, but does no work.
    slow = {("datasets", "upload"): UPLOADS, ("runs", "get"): CapacityLimiter(200)}
    return [Route(each.path, partial(_call, each, slow.get(key)), methods=["POST"]) for key, each in OPERATIONS.items()]


async def _call(operation: Operation, threads: CapacityLimiter | None, request: Request) -> Response:
    service = await caller(request)
    method = getattr(getattr(service, operation.facet), operation.name)
    if operation.uploads:
        document, body = (
            shallow(request.query_params.get("arguments", "").encode()),
            pieces(request, limits.UPLOAD_BYTES),
        )
        method = partial(method, data=io.BufferedReader(streams.Reader(partial(from_thread.run, _next, body))))
    else:
        document = await json_body(request)

    def work() -> Response:
        result = method(**_arguments(operation, document))
        return (
            StreamingResponse(streams.encode(result), media_type=streams.MEDIA_TYPE)
            if operation.streams
            else as_json(result)
        )

    if operation is OPERATIONS["runs", "preview"]:
        return await previewing(request, service, work)
    return await to_thread.run_sync(work, limiter=threads)


async def _next(body: AsyncIterator[bytes]) -> bytes:
    return await anext(body, b"")


def _arguments(operation: Operation, document: bytes) -> dict[str, Any]:
    try:
        return msgspec.structs.asdict(msgspec.json.decode(document or b"{}", type=operation.arguments))
    except ValueError as error:
        raise InvalidInput(f"The arguments of {operation.facet}.{operation.name} are wrong: {error}") from None
