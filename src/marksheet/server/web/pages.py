"""How a page is declared, and what is done for every one.

A page is a blocking function of a `Visit`, and of the parts of its path that it names as parameters:

    def show(visit: Visit, run_id: int) -> Response:
        return visit.render("run.html", run=visit.service.runs.get(run_id))

    def resume(visit: Visit, run_id: int) -> Response:
        visit.service.runs.resume(run_id, visit.form(Resumption).retry_errors)
        return redirect(f"/runs/{run_id}")

    ROUTES = [page("/runs/{run_id}", show), action("/runs/{run_id}/resume", resume, refused=show)]

A form that has `ui.csrf()` is safe to send twice (`repeats.py`), provided that a view which refuses it stores nothing.
"""

import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, TypeVar, get_type_hints
from urllib.parse import urlsplit

from anyio import to_thread
from msgspec import Struct
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Match, Route

from marksheet.model.accounts import Role, User
from marksheet.model.errors import Forbidden, InvalidInput, MarksheetError, NotFound, Unauthenticated, shown
from marksheet.server.requests import SESSION_COOKIE, STATUS, UPLOADS, caller, previewing, told
from marksheet.server.web import forms, repeats
from marksheet.server.web.rendering import address, render
from marksheet.service import Service

S = TypeVar("S", bound=Struct)
View = Callable[..., Response]
Previews = Callable[["Visit"], bool] | None

# Stands in for a session, so that the sign-in form has a token too.
VISITOR_COOKIE = "marksheet_visitor"
_FOREIGN_FORM = "That form is out of date, or came from another site. Reload it and try again."
_SESSION_ENDED = "Your session has ended. Sign in to go back to the form."
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass
class Visit:
    """One request by a signed-in user. Templates have it as `visit`.

    When a form is shown again, `sent` has what was typed into it, and `refusal` says why it was refused.
    """

    request: Request
    service: Service
    user: User
    sent: FormData = field(default_factory=FormData)
    refusal: str | None = None

    @property
    def token(self) -> str:
        return _token(self.request.cookies.get(SESSION_COOKIE) or self.request.headers["authorization"])

    @property
    def typed(self) -> dict[str, str]:
        """The text that was sent, without the carriage returns that a browser adds."""
        return {name: text.replace("\r\n", "\n") for name, text in self.sent.items() if isinstance(text, str)}

    @property
    def once(self) -> str:
        """New for each form that is shown."""
        return secrets.token_hex(16)

    def may(self, role: Role) -> bool:
        """Whether to offer what takes this role. The service does the refusing."""
        return self.user.has(role)

    def require(self, role: Role, doing: str) -> None:
        """Refuse a page whose form could only be refused."""
        if not self.may(role):
            raise Forbidden(f"{doing} takes the role {role}. Ask an administrator.")

    def query(self, shape: type[S]) -> S:
        return forms.parse(self.request.query_params, shape)

    def form(self, shape: type[S]) -> S:
        return forms.parse(self.sent, shape)

    def upload(self, name: str) -> tuple[str, BinaryIO]:
        """A file's name and content. It is gone once the page has returned."""
        if not isinstance(file := self.sent.get(name), UploadFile) or not file.filename:
            raise InvalidInput("No file was sent. Choose one first.")
        return file.filename, file.file

    def here(self, path: str | None = None, /, **changes: object) -> str:
        """This page's address, or another with its query, with some values changed. None drops one."""
        return address(path or self.request.url.path, **{**self.request.query_params, **changes})

    def render(self, template: str, /, **values: Any) -> Response:
        return HTMLResponse(render(template, visit=self, **values))


def redirect(path: str, /, **query: object) -> Response:
    return RedirectResponse(address(path, **query), 303)


def page(path: str, view: View) -> Route:
    async def endpoint(request: Request) -> Response:
        return await answer(request, view)

    return Route(path, endpoint)


def action(path: str, view: View, refused: View | None = None, files: bool = False, previews: Previews = None) -> Route:
    """What a form posts to. If it is refused, the page `refused` is shown with the reason, or else the reason alone.

    A form with `files` waits for an upload's turn before it is read. `previews` says whether a visit runs one.
    """

    async def endpoint(request: Request) -> Response:
        return await answer(request, view, refused, files, previews)

    return Route(path, endpoint, methods=["POST"])


def _token(secret: str) -> str:
    return hmac.new(secret.encode(), b"form", hashlib.sha256).hexdigest()


def is_own(sent: FormData, secret: str | None) -> bool:
    """Whether a form came from one of our pages. Another site can make a browser send a cookie, but cannot read it."""
    return bool(secret) and hmac.compare_digest(str(sent.get("csrf")).encode(), _token(secret or "").encode())


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    response.set_cookie(name, value, 14 * 86400, httponly=True, secure=request.url.scheme == "https")


def sign_in_page(request: Request, refusal: str | None = None, then: str = "/", link: str = "") -> Response:
    visitor = request.cookies.get(VISITOR_COOKIE) or secrets.token_urlsafe()
    hidden = {"csrf": _token(visitor), repeats.FIELD: secrets.token_hex(16), "then": then}
    text = render("sign_in.html", visit=None, hidden=hidden, refusal=refusal, link=link)
    response = HTMLResponse(text, 401, {**_HEADERS, "WWW-Authenticate": "Bearer"})
    set_cookie(request, response, VISITOR_COOKIE, visitor)
    return response


def _signed_out(request: Request) -> Response:
    """Signing in leads back to the page that was asked for, or to the one whose form was sent."""
    if request.method != "POST":
        return sign_in_page(request, then=f"{request.url.path}?{request.url.query}")
    if request.url.path == "/signout" and SESSION_COOKIE in request.cookies:
        return redirect("/")
    source = urlsplit(request.headers.get("referer", "").partition(request.url.netloc)[2])
    scope = {"type": "http", "method": "GET", "path": source.path}
    is_page = any(route.matches(scope)[0] == Match.FULL for route in request.app.routes)
    return sign_in_page(request, _SESSION_ENDED, f"{source.path}?{source.query}" if is_page else "/")


def _call(view: View, visit: Visit) -> Response:
    hints, arguments = get_type_hints(view), {}
    for name, text in visit.request.path_params.items():
        if hints.get(name) is int and not (text.isdecimal() and len(text) < 10):
            raise NotFound(f"The address has {shown(text)} in place of a number. Check it.")
        if name in hints:
            arguments[name] = hints[name](text)
    return view(visit, **arguments)


def _respond(visit: Visit, view: View, refused: View | None) -> Response:
    try:
        return _call(view, visit)
    except InvalidInput as error:
        if refused is None:
            raise
        visit.refusal = told(error, "page")
        response = _call(refused, visit)
        response.status_code = STATUS[error.code]
        return response


async def answer(
    request: Request, view: View, refused: View | None = None, files: bool = False, previews: Previews = None
) -> Response:
    visit = None
    try:
        visit = Visit(request, await caller(request, browser=True), request.scope["marksheet.user"])
        files = files and visit.may("member")
        async with UPLOADS if files else nullcontext():
            if request.method == "POST":
                visit.sent = await forms.read(request, files)
                if not is_own(visit.sent, request.cookies.get(SESSION_COOKIE) or request.headers["authorization"]):
                    raise Unauthenticated(_FOREIGN_FORM)
            respond = partial(_respond, visit, view, refused)
            work: Callable[[], Awaitable[Response]] = partial(to_thread.run_sync, respond)
            if previews and previews(visit):
                # Where a repeat may be waiting for the answer, the first sender's leaving must not cancel the work.
                work = partial(previewing, request, visit.service, respond, repeats.FIELD not in visit.sent)
            response = await repeats.once(request, visit.sent, work)
    except MarksheetError as error:
        if visit is None and isinstance(error, Unauthenticated):
            return _signed_out(request)
        status = STATUS.get(error.code, 503)
        response = HTMLResponse(render("refusal.html", visit=visit, message=told(error, "page"), status=status), status)
    finally:
        if visit:
            await visit.sent.close()
    response.headers.update(_HEADERS)
    return response
