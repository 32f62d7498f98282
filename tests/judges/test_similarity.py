"""`similarity`, and the requests for embeddings below it."""

import struct
from base64 import b64encode

import pytest
from judges.provider import Refuses, Sends, embedded
from scoring import builtin, column, finish, records, score, upload

from marksheet.llm import scheduler
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Connection, Spending
from marksheet.model.runs import RunRequest

SIMILARITY = builtin("similarity", literals={"model": "mock/e"})
VECTORS = {"east": [2, 0], "north": [0, 1], "west": [-5, 0], "slope": [3, 4], "nothing": [0, 0], "long": [1, 1, 1]}


def answers(count):
    return [{"id": f"{n:03}", "expected": "the reference", "actual": f"answer {n}"} for n in range(count)]


def in_order(results):
    return sorted(results, key=lambda result: result["id"])


def sent(provider):
    calls, provider.calls = provider.calls, []
    return sorted(text for call in calls for text in call.body["input"])


@pytest.mark.parametrize("packed", [False, True])
def test_the_score_is_the_cosine(judged, provider, packed):
    def vector(text):
        numbers = VECTORS[text]
        return b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode() if packed else numbers

    provider.script = lambda call: embedded(call, vector)
    cases = [
        ("east", "east", 1),
        ("east", "north", 0),
        ("east", "west", -1),
        ("east", "slope", 0.6),
        (["east", "north", ""], "slope", 0.8),
        ("east", "<think>west</think>east", 1),
        ("east", " ", 0),
        ("", "east", None),
        ("east", "nothing", None),
        ("east", "long", None),
    ]
    rows = [{"id": str(n), "expected": case[0], "actual": case[1]} for n, case in enumerate(cases)]
    results = in_order(score(judged, rows, SIMILARITY)[1])
    assert column(results, "score") == pytest.approx([case[2] for case in cases])
    assert "north" in results[4]["rationale"]
    assert column(results, "error")[:-1] == [None] * 9
    assert "different models" in results[-1]["error"]


def test_texts_share_requests_and_each_is_paid_for_once(judged, provider):
    provider.script = embedded
    request = RunRequest("data", upload(judged, answers(100)).id, (SIMILARITY,))
    (estimate,) = judged.judges.estimate(request)
    assert (estimate.calls, estimate.cached, estimate.output_tokens, provider.calls) == (2, 99, 0, [])
    run, first = score(judged, answers(100), SIMILARITY)
    usage, requests = run.executions[0].usage, len(provider.calls)
    assert sent(provider) == sorted(["the reference", *(f"answer {n}" for n in range(100))])
    assert usage.calls == requests < 10
    assert (usage.input_tokens, usage.output_tokens, usage.cost) == (202, 0, pytest.approx(0.0202))
    _, second = score(judged, answers(101), SIMILARITY)
    assert sent(provider) == ["answer 100"]
    assert column(in_order(second), "score")[:100] == column(in_order(first), "score")


@pytest.mark.parametrize("cap", [Spending(max_calls=1), Spending(max_cost=0.05)])
def test_a_cap_holds_and_what_was_paid_for_is_kept(judged, provider, cap):
    provider.script = embedded
    run, _ = score(judged, answers(300), SIMILARITY, spending=cap)
    usage, before = run.executions[0].usage, sent(provider)
    assert run.executions[0].status == "capped"
    assert 0 < usage.calls <= (cap.max_calls or 300)
    assert usage.cost <= (cap.max_cost or 1)
    _, results = score(judged, None, SIMILARITY)
    assert len(results) == 300
    assert len(before + sent(provider)) == 301


@pytest.mark.parametrize(
    "refusal", [Refuses(400, "Bad text"), Refuses(500, "input (902 tokens) is too large to process")], ids=str
)
def test_a_refused_text_fails_only_its_row(judged, provider, refusal):
    provider.script = lambda call: refusal if "answer 0" in call.body["input"] else embedded(call)
    results = in_order(score(judged, answers(30), SIMILARITY)[1])
    assert refusal.message in results[0]["error"]
    assert column(results[1:], "error") == [None] * 29


def test_a_request_that_keeps_failing_counts_once_against_the_provider(judged, provider, monkeypatch):
    monkeypatch.setattr(scheduler, "_FIRST_PAUSE", 0.001)
    provider.script = lambda call: Refuses(503, "Busy")
    run, results = score(judged, answers(30), SIMILARITY)
    assert "in a row" not in (run.executions[0].reason or "")
    assert ["Busy" in error for error in column(results, "error")] == [True] * 30


@pytest.mark.parametrize("refusal", [Refuses(401, "Wrong key"), Refuses(400, "No such model"), Refuses(501, "No")])
def test_wrong_settings_stop_the_step_and_blame_no_row(judged, provider, refusal):
    provider.script = lambda call: refusal
    run, results = score(judged, answers(5), SIMILARITY)
    assert (run.executions[0].status, results) == ("failed", [])
    assert refusal.message in run.executions[0].reason
    provider.script = embedded
    assert len(records(judged, finish(judged, judged.runs.resume(run.id)))) == 5


def test_a_reply_without_a_vector_for_each_text_is_not_used(judged, provider):
    one, other = {"index": 0, "embedding": [1]}, {"index": 1, "embedding": [None]}
    for data in ([one], [one, one], [one, other]):
        provider.script = lambda call, data=data: Sends({"data": data})
        assert "not a reply of its protocol" in score(judged, answers(1), SIMILARITY)[1][0]["error"]


def test_a_connection_without_embeddings_is_refused(local, provider):
    local.judges.set_connection(Connection("mock", "anthropic", provider.url))
    with pytest.raises(InvalidInput, match="has no embeddings"):
        score(local, answers(1), SIMILARITY)


def test_a_text_that_ollama_would_cut_is_an_error_for_its_row(judged, provider):
    def ollama(call):
        """As version 0.24 answers, with a context of five words. Only its own API reads `truncate`."""
        if call.path == "/v1/embeddings":
            return embedded(call, lambda text: VECTORS[text.split()[0]])
        assert call.path == "/api/embed"
        words = [text.split() for text in call.body["input"]]
        if call.body.get("truncate") is False and max(map(len, words)) > 5:
            return Sends({"error": "the input length exceeds the context length"}, 400)
        return Sends({"embeddings": [VECTORS[each[0]] for each in words], "prompt_eval_count": sum(map(len, words))})

    provider.script, provider.home = ollama, "Ollama is running"
    said = ["slope", "east and then a long way west", "north"]
    rows = [{"id": str(n), "expected": "east", "actual": text} for n, text in enumerate(said)]
    run, results = score(judged, rows, SIMILARITY)
    assert column(in_order(results), "score") == pytest.approx([0.6, None, 0])
    assert "exceeds the context length" in in_order(results)[1]["error"]
    assert run.executions[0].usage.input_tokens == 3
