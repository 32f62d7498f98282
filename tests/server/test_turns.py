"""Pages, GraphQL and the HTTP API share the few turns of uploads and previews."""

import base64
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from judges.provider import judge, providing
from scoring import code, counts, publish
from servers import serving
from support import eventually

from marksheet.model.judges import Connection, Spending
from marksheet.model.runs import Preview, RunRequest
from marksheet.service import Service

TURNS = 4
SOURCE = "def evaluate(text: str): return 1"


@pytest.fixture
def form(http):
    return {"csrf": re.search(r'name="csrf" value="(\w+)"', http.get("/").text)[1]}


@contextmanager
def turns_taken(hold):
    """Calls `hold` once for each turn, with an event that is set when the block ends."""
    release = threading.Event()
    with ThreadPoolExecutor(2 * TURNS) as threads:
        for _ in range(TURNS):
            threads.submit(hold, release)
        try:
            yield threads.submit
        finally:
            release.set()


def test_a_browsers_upload_waits_for_its_turn(furnished, http, form):
    def hold(release):
        def body():
            yield b'{"a": 1}\n'
            release.wait()

        arguments = json.dumps({"options": {"read": {"filename": "rows.jsonl"}}})
        http.post("/api/datasets/upload", params={"arguments": arguments}, content=body())

    with Service.open(furnished.url) as store:
        before = counts(store)["datasources"]
        with turns_taken(hold) as submit:
            eventually(lambda: counts(store)["datasources"] == before + TURNS)
            sent = submit(http.post, "/datasets/upload", data=form, files={"file": ("rows.jsonl", b'{"word": 1}')})
            assert not wait([sent], 2).done
    assert sent.result().status_code == 200 and "word" in sent.result().text


def previews_of(evaluator, count):
    """The mutation is in a fragment and under an alias, so only its parsed form shows that it is a preview."""
    query = """mutation($p: [EvaluatorPreviewItemInput!]!) { ...Try }
    fragment Try on Mutation { tried: evaluatorPreviews(input: {previews: $p}) { results { error } } }"""
    return {"query": query, "variables": {"p": [{"evaluator": evaluator, "context": {"text": "a"}}] * count}}


def graphql_preview(http, evaluator, count=1):
    answer = http.post("/graphql", json=previews_of(evaluator, count)).json()
    return [each["error"] for each in answer["data"]["tried"]["results"]]


def try_on_page(http, form):
    return http.post("/datasets/1/evaluators/new", data=form | {"name": "tried", "source": SOURCE, "step": "try"})


def test_code_previews_from_every_interface_share_the_turns(admin, http, form):
    nap = "import time\ndef evaluate(text: str):\n    began = time.time()\n    time.sleep(2)\n    return began"
    with ThreadPoolExecutor(2 * TURNS) as threads:
        naps = [threads.submit(admin.runs.preview, Preview(code(nap), objects=({"text": "a"},))) for _ in range(5)]
        page = threads.submit(try_on_page, http, form)
        assert graphql_preview(http, {"inlineCodeEvaluator": {"sourceCode": SOURCE}}) == [None]
    began = sorted(each.result()[0].score for each in naps)
    assert (began[TURNS] - began[0] >= 2, page.result().status_code) == (True, 200)


def test_hung_previews_hold_up_nobody_and_end_with_their_client_or_the_server(tmp_path):
    with (
        providing() as provider,
        serving(str(tmp_path / "s.db"), tmp_path) as server,
        ThreadPoolExecutor(32) as threads,
    ):
        provider.script = lambda call: provider.hang()
        with server.connect() as admin, server.http() as http:
            admin.judges.set_connection(Connection("mock", base_url=provider.url))
            publish(admin, [{"text": "a"}])
            link = admin.runs.start(RunRequest("data", evaluators=(judge(),), spending=Spending(max_calls=0)))
            assert link.executions[0].link_id == 1
            linked = {"datasetEvaluatorId": base64.b64encode(b"DatasetEvaluator:1").decode()}
            preview = Preview(judge(), objects=({"text": "a"},))
            hung = [threads.submit(admin.runs.preview, preview) for _ in range(TURNS)]
            eventually(lambda: len(provider.calls) == TURNS)

            # A client that leaves frees its place at the connection, which has 8.
            for calls in range(TURNS + 1, 11):
                with closing(HTTPConnection(server.address.removeprefix("http://"))) as leaving:
                    headers = {"Authorization": f"Bearer {server.key}", "Content-Type": "application/json"}
                    leaving.request("POST", "/graphql", json.dumps(previews_of(linked, 3)), headers)
                    eventually(lambda: len(provider.calls) == calls, 20)  # noqa: B023

            many = [threads.submit(graphql_preview, http, linked, 3) for _ in range(20)]
            eventually(lambda: len(provider.calls) == 14, 20)
            assert graphql_preview(http, {"inlineCodeEvaluator": {"sourceCode": SOURCE}}) == [None]
            assert not any(each.done() for each in [*hung, *many])
            server.stop()
            errors = [each.result()[0].error for each in hung] + [error for each in many for error in each.result()]
            assert set(errors) == {"The preview was cancelled."}
