"""One route for each use case."""

import io
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import msgspec
from anyio import CapacityLimiter, from_thread, move_on_after, to_thread
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from marksheet.datasets import streams
from marksheet.model import limits
from marksheet.model.errors import InvalidInput
from marksheet.server.requests import as_json, caller, json_body, pieces, shallow
from marksheet.service.operations import OPERATIONS, Operation

_SILENT_SECONDS = 600


def routes() -> list[Route]:
    # Calls that take long have threads of their own, so that they cannot hold up the quick ones.
    slow = {
        ("datasets", "upload"): CapacityLimiter(4),
        ("runs", "preview"): CapacityLimiter(4),
        ("runs", "get"): CapacityLimiter(200),
    }
    return [Route(each.path, partial(_call, each, slow.get(key)), methods=["POST"]) for key, each in OPERATIONS.items()]


async def _call(operation: Operation, threads: CapacityLimiter | None, request: Request) -> Response:
    method = getattr(getattr(await caller(request), operation.facet), operation.name)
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

    return await to_thread.run_sync(work, limiter=threads)


async def _next(body: AsyncIterator[bytes]) -> bytes:
    # A client that vanished without closing its connection must not keep one of the few upload threads.
    with move_on_after(_SILENT_SECONDS):
        return await anext(body, b"")
    raise InvalidInput(f"Nothing of the upload arrived for {_SILENT_SECONDS} s. Send it again.")


def _arguments(operation: Operation, document: bytes) -> dict[str, Any]:
    try:
        return msgspec.structs.asdict(msgspec.json.decode(document or b"{}", type=operation.arguments))
    except ValueError as error:
        raise InvalidInput(f"The arguments of {operation.facet}.{operation.name} are wrong: {error}") from None
