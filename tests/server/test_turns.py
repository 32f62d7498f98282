"""Pages, GraphQL and the HTTP API share the few turns of uploads and previews."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest
from judges.provider import judge, providing, verdict
from scoring import counts
from support import eventually

from marksheet.model.judges import Connection
from marksheet.model.runs import Preview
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


def test_previews_from_a_page_and_from_graphql_wait_for_their_turn(admin, http, form):
    def hold(release):
        provider.script = lambda call: release.wait() and verdict("pass")
        admin.runs.preview(Preview(judge(), objects=({"text": "a"},)))

    def step(name):
        fields = form | {"name": "tried", "source": SOURCE, "step": name}
        return http.post("/datasets/1/evaluators/new", data=fields)

    item = f'{{evaluator: {{inlineCodeEvaluator: {{sourceCode: "{SOURCE}"}}}}, context: {{text: "a"}}}}'
    query = f"mutation {{ evaluatorPreviews(input: {{previews: [{item}]}}) {{ results {{ error }} }} }}"
    with providing() as provider:
        admin.judges.set_connection(Connection("mock", base_url=provider.url))
        with turns_taken(hold) as submit:
            eventually(lambda: len(provider.calls) == TURNS)
            sent = [submit(step, "try"), submit(http.post, "/graphql", json={"query": query})]
            assert step("look").status_code == 200
            assert not wait(sent, 4).done
    assert [each.result().status_code for each in sent] == [200, 200]
    assert sent[1].result().json()["data"]["evaluatorPreviews"]["results"] == [{"error": None}]
