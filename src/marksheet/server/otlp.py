"""OTLP over HTTP: spans at /v1/traces, and at /v1/logs the messages that some instrumentors send apart from them."""

from anyio import CapacityLimiter, move_on_after, to_thread
from starlette.requests import Request
from starlette.responses import Response

from marksheet.model import errors, limits
from marksheet.server.requests import STATUS, as_json, caller, pieces, told

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
# The codes of google.rpc.Status, by HTTP status.
_CODES = {400: 3, 401: 16, 403: 7, 413: 8, 415: 3, 503: 14}
# These bound memory: the bytes of all the bodies that are held, and how many are decoded at once.
_HELD_BYTES = 4 * limits.REQUEST_BYTES
_DECODING = CapacityLimiter(2)
_TURN_SECONDS = 5
_BODY_SECONDS = 60
_held = 0


class _Busy(errors.MarksheetError):
    code = "UNAVAILABLE"


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _numbered_text(number: int, text: str) -> bytes:
    """A Status and a partial success are alike in protobuf: field 1 is a number, and field 2 a text."""
    return b"\x08" + _varint(number) + b"\x12" + _varint(len(encoded := text.encode())) + encoded


def _refusal(kind: str, status: int, message: str) -> Response:
    code = _CODES.get(status, 2)
    if kind == _PROTOBUF:
        response = Response(_numbered_text(code, message), status, media_type=kind)
    else:
        response = as_json({"code": code, "message": message}, status)
    response.headers.update({401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status, {}))
    return response


def _success(kind: str, logs: bool, rejected: int, reason: str) -> Response:
    if kind == _JSON:
        partial = {"rejectedLogRecords" if logs else "rejectedSpans": str(rejected), "errorMessage": reason}
        return as_json({"partialSuccess": partial} if rejected else {})
    inner = _numbered_text(rejected, reason)
    return Response(b"\x0a" + _varint(len(inner)) + inner if rejected else b"", media_type=kind)


async def _receive(request: Request, kind: str, logs: bool) -> Response:
    global _held
    service, body, crowded = await caller(request, role="sender"), list[bytes](), False
    if kind not in (_JSON, _PROTOBUF):
        return _refusal(kind, 415, f"The Content-Type {errors.shown(kind)} is not OTLP. Use {_PROTOBUF} or {_JSON}.")
    try:
        with move_on_after(_BODY_SECONDS) as reading:
            async for piece in pieces(request, limits.REQUEST_BYTES):
                # The rest is still read, since a client that is cut off while it sends never sees the answer.
                if not (crowded := crowded or _held + len(piece) > _HELD_BYTES):
                    body.append(piece)
                    _held += len(piece)
        if not crowded and not reading.cancelled_caught:
            with move_on_after(_TURN_SECONDS):
                answer = await to_thread.run_sync(
                    lambda: service.receive(b"".join(body), kind == _JSON, logs), limiter=_DECODING
                )
                return _success(kind, logs, *answer)
        raise _Busy("The server could not take this request in time. Send it again in a moment.")
    finally:
        _held -= sum(map(len, body))


async def endpoint(request: Request) -> Response:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        return await _receive(request, kind, logs=request.url.path.endswith("/logs"))
    except errors.MarksheetError as error:
        return _refusal(kind, STATUS.get(error.code, 503), told(error, "command"))
