"""A real Chromium, on a real server."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright
from servers import serving
from support import missing

# The shell is Chromium's engine without its windows and profiles, and takes about half the CPU.
BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


# Playwright keeps an event loop running, which must be gone before other tests start their own.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not program:
        missing("Chromium is not installed")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server on SQLite for each module, empty at first."""
    folder = tmp_path_factory.mktemp("site")
    with serving(str(folder / "store" / "marksheet.db"), folder) as server:
        yield server


@pytest.fixture
def admin(site):
    with site.connect() as service:
        yield service


@pytest.fixture
def visitor(browser, site):
    """A page that is not signed in. A console error, or a request off loopback, fails the test."""
    context = browser.new_context(base_url=site.address, viewport={"width": 1280, "height": 800})
    page, errors, refused, faults = context.new_page(), [], set(), []

    def leaves(url):
        return urlsplit(url).scheme != "file" and urlsplit(url).hostname != "127.0.0.1"

    def block(route):
        faults.append(route.request.url)
        route.abort()

    def note(response):
        if response.request.is_navigation_request() and 400 <= response.status < 500:
            refused.add(response.url)

    context.route(leaves, block)
    page.on("response", note)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: errors.append(message) if message.type == "error" else None)
    yield page
    context.close()
    # Chromium logs the status of a page that is itself a refusal.
    faults += [e.text for e in errors if not (e.location["url"] in refused and "status of 4" in e.text)]
    assert faults == []


@pytest.fixture
def sign_in(visitor):
    """Signs the page in with a key, in place of whoever was."""

    def enter(key):
        visitor.goto("/signin")
        visitor.get_by_label("API key").fill(key)
        with visitor.expect_navigation():
            visitor.get_by_role("button", name="Sign in").click()
        return visitor

    return enter


@pytest.fixture
def page(sign_in, site):
    """A page of the administrator's."""
    return sign_in(site.key)
