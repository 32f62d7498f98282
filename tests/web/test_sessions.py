"""Signing in and out, and what every page does about forgery and bad addresses."""

import re

import pytest
from playwright.sync_api import expect
from servers import furnish

from marksheet.model.errors import Unauthenticated
from marksheet.server import web


@pytest.fixture(scope="module", autouse=True)
def furnished(site):
    with site.connect() as service:
        furnish(service)


def token(response):
    return re.search(r'name="csrf" value="(\w+)"', response.text)[1]


def enter(http, key, then="/"):
    return http.post("/signin", data={"key": key, "then": then, "csrf": token(http.get("/"))})


def test_signing_in_leads_back_to_the_page_and_signing_out_ends_the_session(visitor, site):
    assert visitor.goto("/runs/1/rows?text=Lyon").status == 401
    for key, text in (("wrong", "That key is unknown"), (site.key, "1–1 of 1")):
        visitor.get_by_label("API key").fill(key)
        visitor.keyboard.press("Enter")
        expect(visitor.get_by_text(text)).to_be_visible()
    assert visitor.evaluate("document.cookie") == ""
    cookies = visitor.context.cookies()
    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor.get_by_label("API key")).to_be_visible()
    visitor.context.add_cookies(cookies)
    assert visitor.goto("/runs").status == 401


def test_no_form_is_taken_without_its_own_sessions_token(site):
    with site.http(None) as http, site.http(None) as other:
        assert enter(http, site.key).status_code == enter(other, site.key).status_code == 303
        before = site.contents()
        for path in (re.sub(r"{\w+}", "1", route.path) for route in web.routes() if "POST" in route.methods):
            for given in ({}, {"csrf": "é"}, {"csrf": token(other.get("/"))}):
                assert http.post(path, data={"key": site.key, "size": 1, **given}).status_code == 401, path
        assert site.contents() == before
        refused = http.post("/runs/1/sample", data={"csrf": token(http.get("/")), "size": -1})
        assert refused.status_code == 400 and "A sample has 1 to" in refused.text


@pytest.mark.parametrize("then", ["//elsewhere.invalid", "/\\elsewhere.invalid", "/\t/elsewhere.invalid", "https:x"])
def test_signing_in_never_leads_to_another_site(site, then):
    with site.http(None) as http:
        assert enter(http, site.key, then).headers["location"] == "/"


@pytest.mark.parametrize(
    ("address", "status", "text"),
    [
        ("/nowhere", 404, "no page at this address"),
        ("/runs/first", 404, "in place of a number"),
        ("/runs/1/rows/2", 404, "positions 0 to 1 only"),
        ("/runs/1/rows?min_score=low", 400, "min_score"),
        ("/runs/1/rows?evaluator=absent", 404, "has no evaluator"),
        ("/runs/1/label?at=3", 404, "Draw more"),
        (f"/compare?base={2**70}", 400, "base"),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(site, address, status, text):
    with site.http() as http:
        response = http.get(address, headers={"Accept": "text/html"})
    assert response.status_code == status and text in response.text
    assert response.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")


def test_a_session_ends_with_the_key_that_opened_it(service):
    service.accounts.add_user("reader", "viewer")
    new = service.accounts.create_key("reader")
    session = service.sign_in_with_key(new.secret)
    assert service.acting_for(session, "session").accounts.me().name == "reader"
    service.accounts.revoke_key(new.key.id)
    with pytest.raises(Unauthenticated):
        service.acting_for(session, "session")


def test_a_link_signs_a_browser_in_at_once(visitor, admin):
    visitor.goto(f"/signin?token={admin.accounts.create_key('admin', link=True).secret}")
    expect(visitor.get_by_role("button", name="Sign out")).to_be_visible()
