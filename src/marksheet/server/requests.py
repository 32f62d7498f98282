"""What every route does with a request: finds its caller, reads its body within the limits, and reports failure."""

import asyncio
import logging
import zlib
from collections.abc import AsyncIterator, Callable

import msgspec
from anyio import CapacityLimiter, move_on_after, to_thread
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from marksheet.datasets.readers.json_values import outline
from marksheet.model import errors, limits, remedies
from marksheet.model.accounts import Role
from marksheet.service import Service

SESSION_COOKIE = "marksheet_session"
STATUS = {
    "BAD_REQUEST": 400,
    "UNAUTHENTICATED": 401,
    "FORBIDDEN": 403,
    "NOT_FOUND": 404,
    "CONFLICT": 409,
    "TOO_LARGE": 413,
    "UNAVAILABLE": 503,
}

# Slow calls take turns, whichever interface they come by, so that they cannot hold up the quick ones.
UPLOADS = CapacityLimiter(4)
# A preview's thread only waits: for a model, or for the turn that the service gives it.
_PREVIEW_THREADS = CapacityLimiter(200)
_SILENT_SECONDS = 600
log = logging.getLogger(__name__)


def _interface(request: Request) -> remedies.Interface:
    """Whose words an API's remedies take."""
    if request.url.path == "/graphql":
        return "graphql"
    return "python" if request.headers.get(remedies.HEADER) == "python" else "command"


async def caller(request: Request, browser: bool = False, role: Role = "viewer") -> Service:
    """The service as the request's user. A cookie counts only on pages, so no other site can call the API with it."""
    root: Service = request.app.state.service
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        service = await run_in_threadpool(root.acting_for, key.strip(), "api")
    elif browser and (session := request.cookies.get(SESSION_COOKIE)):
        service = await run_in_threadpool(root.acting_for, session, "session")
    else:
        raise errors.Unauthenticated("Send a key, as `Authorization: Bearer KEY`, or open a sign-in link.")
    request.scope["marksheet.user"] = service.user
    service.require(role)
    return service.speaking("page" if browser else _interface(request))


async def previewing(
    request: Request, service: Service, respond: Callable[[], Response], watched: bool = True
) -> Response:
    """Answer a request that holds previews, whose body has been read. If `watched`, they end when the client leaves."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        if watched:
            service.cancel_previews()

    watching = asyncio.create_task(watch())
    try:
        return await to_thread.run_sync(respond, limiter=_PREVIEW_THREADS)
    finally:
        watching.cancel()


async def _next(stream: AsyncIterator[bytes]) -> bytes:
    # A client that vanished without closing its connection must not keep its turn.
    with move_on_after(_SILENT_SECONDS):
        return await anext(stream, b"")
    raise errors.InvalidInput(f"Nothing of the request arrived for {_SILENT_SECONDS} s. Send it again.")


async def pieces(request: Request, limit: int) -> AsyncIterator[bytes]:
    """A body as it arrives. The limit holds both before and after decompression."""
    refusal = errors.TooLarge(f"The request is larger than {limit // limits.MB:,} MB. Send it in parts.")
    not_whole = errors.InvalidInput("The request's body is not one whole gzip stream. Send it again.")
    encoding, declared = (
        request.headers.get("content-encoding", "identity").lower(),
        request.headers.get("content-length", ""),
    )
    if encoding not in ("identity", "gzip"):
        raise errors.InvalidInput(f"The Content-Encoding {errors.shown(encoding)} is not supported. Use gzip, or none.")
    if declared.isdecimal() and int(declared) > limit:
        raise refusal
    inflater, received, given = zlib.decompressobj(31) if encoding == "gzip" else None, 0, 0
    stream = request.stream()
    try:
        while waiting := await _next(stream):
            received += len(waiting)
            while waiting:
                if inflater and inflater.eof:
                    raise not_whole
                piece, waiting = (
                    (inflater.decompress(waiting, limits.MB), inflater.unconsumed_tail) if inflater else (waiting, b"")
                )
                given += len(piece)
                if max(received, given) > limit:
                    raise refusal
                if piece:
                    yield piece
    except (zlib.error, ClientDisconnect):
        raise errors.InvalidInput("The request's body is damaged or cut short. Send it again.") from None
    if inflater and (not inflater.eof or inflater.unused_data):
        raise not_whole


def shallow(document: bytes) -> bytes:
    if document.count(b"[") + document.count(b"{") > limits.NESTING:
        # In parts, so that a long run of brackets is refused before it is all looked at.
        for size in (limits.MB, len(document)):
            if outline(document[:size])[1].max(initial=0) > limits.NESTING:
                raise errors.InvalidInput(f"The request is nested more than {limits.NESTING} deep. Flatten it.")
    return document


async def json_body(request: Request) -> bytes:
    return await run_in_threadpool(shallow, b"".join([piece async for piece in pieces(request, limits.REQUEST_BYTES)]))


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def told(error: errors.MarksheetError, interface: remedies.Interface) -> str:
    """What a client is told of an error."""
    if isinstance(error, errors.StoreError):
        # Its message names the database, which is the operator's business.
        log.error("%s", error)
        return "The server cannot use its store just now. Try again, or ask its operator."
    return error.worded(interface).encode(errors="replace").decode()


def failure(request: Request, error: Exception) -> Response:
    assert isinstance(error, errors.MarksheetError)
    detail = errors.Detail(error.code, told(error, _interface(request)))
    # GraphQL clients look for their own shape.
    body = {"errors": [{"message": detail.message, "extensions": {"code": detail.code}}]}
    response = as_json(body if request.url.path == "/graphql" else errors.Problem(detail), STATUS.get(error.code, 503))
    if isinstance(error, errors.Unauthenticated):
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def fault(request: Request, error: Exception) -> Response:
    """The answer to a bug. Uvicorn then logs it, and closes the connection."""
    detail = errors.Detail("FAILED", "The server met an unexpected error. Its log has the details.")
    response = as_json(errors.Problem(detail), 500)
    response.headers["Connection"] = "close"
    return response
