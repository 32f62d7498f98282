"""Signing in and out."""

import re
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from marksheet.model.accounts import KeyKind
from marksheet.model.errors import Forbidden, Unauthenticated
from marksheet.server.requests import SESSION_COOKIE
from marksheet.server.web import forms, repeats
from marksheet.server.web.pages import VISITOR_COOKIE, Visit, action, is_own, redirect, set_cookie, sign_in_page

_FORM_BYTES = 1 << 16
# Browsers take "//host" and "/\host" for another site, and drop white space before they look.
_OWN_PATH = re.compile(r"/(?![/\\])\S*")


def _signed_in(request: Request, session: str, then: str) -> Response:
    response = RedirectResponse(then.removesuffix("?") if _OWN_PATH.fullmatch(then) else "/", 303)
    set_cookie(request, response, SESSION_COOKIE, session)
    return response


def _by_link(request: Request) -> Response:
    if not (token := request.query_params.get("token")):
        return sign_in_page(request)
    # A chat's preview or a mail scanner would use the link up. What may not be a browser's window is asked first.
    is_window = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
    return _use_link(request, token) if is_window else sign_in_page(request, link=token)


def _use_link(request: Request, token: str) -> Response:
    try:
        return _signed_in(request, request.app.state.service.sign_in(token), "/")
    except Unauthenticated as error:
        return sign_in_page(request, error.worded("page"))


def _use_key(request: Request, key: str, then: str) -> Response:
    try:
        return _signed_in(request, request.app.state.service.sign_in_with_key(key), then)
    except Unauthenticated:
        return sign_in_page(request, "That key is unknown or revoked. Ask an administrator for a new one.", then)
    except Forbidden as error:
        return sign_in_page(request, error.worded("page"), then)


def _is_known(request: Request, secret: str, kind: KeyKind) -> bool:
    try:
        request.app.state.service.acting_for(secret, kind)
    except Unauthenticated:
        return False
    return True


async def _by_form(request: Request) -> Response:
    sent = await forms.read(request, limit=_FORM_BYTES)
    key, then = str(sent.get("key", "")).strip(), str(sent.get("then", ""))
    if not is_own(sent, request.cookies.get(VISITOR_COOKIE)):
        return sign_in_page(request, "That form is out of date. Allow cookies, and enter the key again.", then)
    link = str(sent.get("link", ""))
    enter = partial(_use_link, request, link) if link else partial(_use_key, request, key, then)
    # A stranger's guess writes nothing. A link that this very form has used up still gets that sending's answer.
    known = await run_in_threadpool(_is_known, request, link or key, "link" if link else "api")
    return await repeats.once(request, sent, partial(run_in_threadpool, enter), may_write=known)


def _sign_out(visit: Visit) -> Response:
    visit.service.sign_out(visit.request.cookies.get(SESSION_COOKIE, ""))
    response = redirect("/")
    response.delete_cookie(SESSION_COOKIE)
    return response


ROUTES = [Route("/signin", _by_link), Route("/signin", _by_form, methods=["POST"]), action("/signout", _sign_out)]
