"""A form that is sent twice is acted on once, and both sendings get the same answer.

Each showing of a form has a random field, `once`. Two sendings are the same if that, the address and every other field
are. So a form that was changed is a new request, and so is the same form on a page that was loaded again.
"""

import hashlib
import time
from collections.abc import Awaitable, Callable

import anyio
import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import Response

from marksheet.model.errors import Conflict, MarksheetError
from marksheet.server.requests import fault
from marksheet.service.submissions import Submission

FIELD = "once"
_WAIT_SECONDS = 120
_Answer = tuple[int, list[tuple[bytes, bytes]], bytes]
_UNANSWERED = (
    "This form was already sent, and has no answer yet. Reload this page to wait for it. "
    "If the server was stopped meanwhile, check what the form did before you fill it in again."
)


def _digest(value: str | UploadFile) -> object:
    if isinstance(value, str):
        return value
    digest = hashlib.file_digest(value.file, "sha256").digest()  # type: ignore[call-overload]
    value.file.seek(0)
    return value.filename, digest


def _submission(request: Request, sent: FormData) -> Submission:
    form = msgspec.msgpack.encode([str(sent["csrf"]), str(sent[FIELD])])
    fields = [(name, _digest(value)) for name, value in sent.multi_items()]
    content = msgspec.msgpack.encode([request.url.path, request.url.query, fields])
    found: Submission = request.app.state.service.submission(form, content)
    return found


def _packed(response: Response) -> bytes:
    return msgspec.msgpack.encode((response.status_code, response.raw_headers, response.body))


def _unpacked(answer: bytes) -> Response:
    status, headers, body = msgspec.msgpack.decode(answer, type=_Answer)
    response = Response(body, status)
    response.raw_headers = headers
    return response


async def once(
    request: Request, sent: FormData, respond: Callable[[], Awaitable[Response]], may_write: bool = True
) -> Response:
    """Respond, unless the same form was sent before. One who may not write can only be given an earlier answer."""
    if not sent.get(FIELD):
        return await respond()
    submission = await run_in_threadpool(_submission, request, sent)
    deadline, pause = time.monotonic() + _WAIT_SECONDS, 0.02
    while time.monotonic() < deadline:
        claimed, answer = await run_in_threadpool(submission.find)
        if answer:
            return _unpacked(answer)
        if claimed:
            await anyio.sleep(pause := min(1.5 * pause, 0.5))
        elif not may_write:
            return await respond()
        elif await run_in_threadpool(submission.claim):
            return await _first(request, submission, respond)
    raise Conflict(_UNANSWERED)


async def _first(request: Request, submission: Submission, respond: Callable[[], Awaitable[Response]]) -> Response:
    """A refusal did nothing and its cause may pass, so it is not kept. A bug may have done half, so it is."""
    try:
        response = await respond()
    except MarksheetError:
        await run_in_threadpool(submission.release)
        raise
    except Exception as error:
        await run_in_threadpool(submission.finish, _packed(fault(request, error)))
        raise
    # A download only reads, and is made again.
    if response.status_code >= 400 or not hasattr(response, "body"):
        await run_in_threadpool(submission.release)
    else:
        await run_in_threadpool(submission.finish, _packed(response))
    return response
