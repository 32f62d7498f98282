"""No page advises what only a terminal or a program can do."""

import html
import re
from collections import Counter, deque
from urllib.parse import parse_qsl, urlsplit

import pytest
from judges.provider import PRICES, Refuses, Says, judge, providing, verdict
from scoring import builtin, code, finish, publish, upload
from servers import furnish
from support import eventually

from marksheet.cli.app import app
from marksheet.model.datasets import Selection
from marksheet.model.judges import Connection, Spending
from marksheet.model.remedies import START
from marksheet.model.runs import RunRequest
from marksheet.server import web
from marksheet.service import Service

# A flag, a command, a setting as it follows -e, a setting's name in Python, or a remedy that nobody worded.
ADVICE = re.compile(
    rf"(?<![\w-])(--[a-z][a-z-]+|-e )|marksheet ({'|'.join(app.commands)})\b|\b(scope|decimal|parse_strings|sync)=|"
    rf"\w=@|`(timeout|memory|max_tokens|resume)`|use force|config file|{START}"
)
ROWS = [
    {"id": "a", "text": "a", "gold": "1.200", "actual": "1200", "case": 1},
    {"id": "b", "text": "b", "gold": "x", "actual": "a", "case": 1},
    {"id": "c", "text": "c", "gold": "2", "actual": "2", "case": 2},
]
SLOW = "import time\ndef evaluate(text: str):\n    time.sleep(60 * (text == 'a'))\n    return 1"
DENIED = "def evaluate(text: str): return len(open({!r}).read())"
WHOLE = "import time\ndef evaluate(df):\n    time.sleep(60)\n    return df['case'].rank()"
ANSWERS = {"a": Says('{"label": "pa', "cap"), "b": Refuses(400, "response_format is unknown"), "c": verdict("pass")}
GETS = [route for route in web.routes() if "GET" in route.methods and not route.path.startswith("/static")]


def words(response):
    """What a reader sees, with tooltips and placeholders."""
    page = re.sub(r"(?s)<style>.*?</style>", "", response.text)
    hints = re.findall(r'(?:title|placeholder|aria-label|data-busy)="([^"]*)"', page)
    return " ".join(html.unescape(" ".join([re.sub(r"<[^>]*>", " ", page), *hints])).split())


def route_of(address):
    return next((route.path for route in GETS if route.path_regex.match(urlsplit(address).path)), None)


def walk(http, *addresses):
    """The words of every page that links lead to. It takes one filter of a page, and three rows of a list."""
    waiting, seen, alike, pages = deque(addresses), set(addresses), Counter(), {}
    while waiting:
        response = http.get(address := waiting.popleft())
        assert response.status_code < 500, address
        is_page = "html" in response.headers.get("content-type", "")
        pages[address] = words(response) if is_page else ""
        found = re.findall(r'(?:href|data-load)="(/[^"#]*)', response.text) if is_page else []
        for link in [*map(html.unescape, found), *filter(None, [response.headers.get("location")])]:
            parts = urlsplit(link)
            query = dict(parse_qsl(parts.query))
            listed, is_row = re.subn(r"(?<=/rows/)\d+$", "", parts.path)
            kind = listed, query.get("format") == "html", query.get("use")
            if link not in seen and route_of(link) and alike[kind] < (3 if is_row else 1):
                seen.add(link)
                alike[kind] += 1
                waiting.append(link)
    return pages


@pytest.fixture(scope="module")
def troubled(site):
    """Runs with errors and notes, and runs that are cut short, failed, capped, cancelled, lost and still going."""

    def start(service, *specs, **options):
        return service.runs.start(RunRequest("trouble", None, specs, **options))

    with providing() as provider, site.connect() as service:
        provider.script = lambda call: ANSWERS[call.text[0]]
        furnish(service)
        publish(service, ROWS, "trouble")
        service.judges.set_connection(Connection("mock", "openai", provider.url, **PRICES))
        checks = [builtin(name, expected="gold") for name in ("exact_match", "numeric_match", "json_distance")]
        faulty = code(SLOW, "slow", timeout=0.3), code(DENIED.format(str(site.log)), "denied"), judge()
        first = finish(service, start(service, *checks, *faulty))
        finish(service, start(service, checks[0], selection=Selection(rows=2)))
        capped = finish(service, start(service, judge(), spending=Spending(cache=False, max_calls=1)))
        cancelled = service.runs.cancel(start(service, code(SLOW, "stopped")).id)
        with Service.open(site.url) as terminal:
            lost = start(terminal, code(SLOW, "lost"))
        going = start(service, code(WHOLE, "whole"))
        eventually(lambda: service.runs.get(going.id).executions[0].batching)
        statuses = [service.runs.get(run.id).status for run in (first, capped, cancelled, lost, going)]
        assert statuses == ["failed", "capped", "cancelled", "unknown", "running"]
        # A list as text is refused at the start of a file, and is a row's error further down.
        rows = [{"expected": "a", "actual": "a"}] * 300 + [{"expected": "['a', 'c']", "actual": "a"}]
        finish(service, service.runs.start(RunRequest("lists", upload(service, rows).id, (builtin("exact_match"),))))
        publish(service, ROWS, "never run")
        yield first
        service.runs.cancel(going.id)


def refusals(http, dataset):
    """The pages that answer mistaken forms."""
    new = f"/datasets/{dataset}/evaluators/new"
    sent = [
        (f"/datasets/{dataset}/delete", {}),
        (f"/datasets/{dataset}/run", {"max_cost": "-1"}),
        (f"{new}?use=code", {"name": "x", "step": "save", "source": "def other(text): return 1"}),
        (
            f"{new}?use=judge",
            {"name": "x", "step": "save", "labels": "a = 1", "model": "no/m", "message.user.0": "{{text}}"},
        ),
        ("/admin/connections/absent/delete", {}),
        # Every other form, sent empty.
        *((re.sub(r"{\w+}", str(dataset), route.path), {}) for route in web.routes() if "POST" in route.methods),
    ]

    def post(address, data, **more):
        token = re.search(r'name="csrf" value="([^"]+)"', http.get("/datasets/upload").text)[1]
        return words(http.post(address, data={"csrf": token, **data}, **more))

    files = {
        "twice.csv": b"a,a\n1,2\n",
        "latin.csv": b"a\ncaf\xe9\n",
        "two.json": b'{"a": [{"x": 1}], "b": [{"x": 2}]}',
    }
    pages = {name: post("/datasets/upload", {}, files={"file": (name, data)}) for name, data in files.items()}
    return pages | {f"POST {address} {data}": post(address, data) for address, data in sent if "/sign" not in address}


def test_no_page_advises_a_flag(site, troubled):
    run, dataset = troubled.id, troubled.dataset_id
    unlinked = [
        f"/runs/{run}/step",
        f"/runs/{run}/groups?by=absent",
        f"/runs/{run}/agreement/result?truth=gold",
        "/runs/99",
        "/signin",
        "/runs?dataset=4",
        *(f"/compare?base={base}&new={run}" for base in (1, run + 1, run + 2)),
    ]
    with site.http() as http:
        pages = walk(http, "/", *unlinked)
        # A page that only a form leads to.
        missed = {route.path for route in GETS} - set(map(route_of, pages))
        pages |= walk(http, *(re.sub(r"{\w+}", "1", path) for path in missed)) if missed else {}
        pages |= refusals(http, dataset)
    found = {
        text[max(each.start() - 70, 0) : each.end() + 30]: address
        for address, text in pages.items()
        for each in ADVICE.finditer(text)
    }
    assert found == {}
    everything = " ".join(pages.values())
    for advice in (
        "tick “Also delete”",
        "Give the value comma for decimal",
        "the value false for parse_strings",
        "choose “Its own row”",
        "raise its “Timeout in seconds”",
        "“Most tokens in a reply”",
        "“Resume” on its page",
        "“Cap in calls”",
        "“Column types”",
        "“Header row”",
        "“Paths to read”",
        "No runs yet",
    ):
        assert advice in everything
