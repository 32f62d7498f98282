"""Where real providers differ from the plain protocol. Each server here answers as its provider's documents say."""

import json
import re
from pathlib import Path

import pytest
from judges.provider import CALL_COST, PRICES, Refuses, Says, Sends, answered, in_turn, judge, texts, verdict
from scoring import column, finish, score

from marksheet.client.config import read_config
from marksheet.client.drafts import link_specs
from marksheet.client.expressions import parse_expression
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Connection
from marksheet.model.remedies import worded

PASS = '{"explanation": "Fine.", "label": "pass"}'
USAGE = {"prompt_tokens": 100, "completion_tokens": 20}
anthropic = pytest.mark.parametrize("protocol", ["anthropic"])


def chat(content=PASS, usage=USAGE, **more):
    return Sends({"choices": [{"message": {"content": content}, "finish_reason": "stop"}], "usage": usage, **more})


def error(status, message, **more):
    return Sends({"error": {"message": message, **more}}, status)


def gemini_quota(quota, delay):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    message = "You exceeded your current quota, please check your plan and billing details."
    inner = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Sends([{"error": inner}], 429)


@pytest.fixture
def listed(local, provider, protocol, monkeypatch):
    """A service whose connection `openai` or `anthropic`, with its listed prices, leads to the provider."""
    monkeypatch.setenv(f"{protocol.upper()}_BASE_URL", provider.url)
    monkeypatch.setenv(f"{protocol.upper()}_API_KEY", "not-a-real-key")
    return local


@anthropic
def test_the_manuals_anthropic_example_is_answered(listed, provider):
    manual = (Path(__file__).parents[2] / "docs" / "judges.md").read_text(encoding="utf-8")
    Path("judges.toml").write_text(re.search(r'title="judges.toml"\n(.*?)```', manual, re.DOTALL)[1])
    provider.script = in_turn(verdict("direct"))
    specs = link_specs(listed, read_config(Path("judges.toml")).drafts)
    _, results = score(listed, [{"question": "Why?", "response": "Because."}], *specs)
    assert column(results, "label") == ["direct"]
    assert provider.calls[0].headers["anthropic-version"] >= "2026-10-21"


@anthropic
def test_what_anthropic_refuses_is_refused_before_any_call(judged, provider):
    for name in ("temperature", "top_p", "top_k"):
        with pytest.raises(InvalidInput, match=f"refuses `{name}`. Leave it out"):
            score(judged, texts(1), judge(parameters={name: 1}))
    assert provider.calls == []


def test_a_prompt_that_ollama_cut_is_an_error_and_is_not_cached(judged, provider):
    def ollama(call):
        tokens = sum(len(message["content"].split()) for message in call.body["messages"])
        return chat(usage={"prompt_tokens": tokens if tokens < 4096 else 2050, "completion_tokens": 20})

    provider.script = ollama
    # Runs of one character take very few tokens, however long they are.
    bodies = ["word " * 4_100, "word " * 4_000, "word" + " " * 50_000 + "=" * 50_000]
    for cached in (0, 2):
        run, results = score(judged, [{"id": str(n), "text": text} for n, text in enumerate(bodies)], judge())
        cut, *whole = sorted(results, key=lambda result: result["id"])
        assert (cut["label"], column(whole, "label")) == (None, ["pass", "pass"])
        assert "only part of the prompt" in cut["error"]
        assert run.executions[0].usage.cached == cached


@pytest.mark.parametrize("left", [2050, 2051, 4095, 4096])
def test_ollamas_cut_of_numbers_just_past_its_context_is_noticed(judged, provider, left):
    def ollama(call):
        body = verdict("pass").body(False) | {"usage": {"prompt_tokens": left, "completion_tokens": 20}}
        return Sends(body | {"system_fingerprint": "fp_ollama"})

    provider.script = ollama
    # Qwen gives a token to each digit, so these are 4,200. The words are 2,000, and may be whole at such a count.
    rows = [{"id": "numbers", "text": "123456789 " * 420}, {"id": "words", "text": "it is a good one " * 400}]
    errors = {each["id"]: each["error"] for each in score(judged, rows, judge())[1]}
    assert "in a context of 4,096" in errors["numbers"]
    assert errors["words"] is None


@pytest.mark.parametrize("status", [400, 403])
def test_a_resume_goes_past_first_rows_that_are_refused(judged, provider, status):
    provider.script = lambda call: error(status, "No") if int(call.text.split()[1]) < 100 else verdict("pass")
    run, results = score(judged, texts(110), judge())
    assert (run.status, results, "a resume goes past them" in run.reason) == ("failed", [], True)
    run = judged.runs.resume(run.id)
    assert run.executions[0].usage.last_failure is None
    summary = finish(judged, run).executions[0].summary
    assert (summary.errors, summary.scored) == (100, 10)


@pytest.mark.parametrize(("seconds", "allowance", "stops"), [(86400, "", True), (1, "1000", True), (1, "9000", False)])
def test_azures_429_for_a_cap_that_can_never_fit_is_not_waited_out(judged, provider, seconds, allowance, stops):
    message = f"Requests have exceeded token rate limit of your current tier. Please retry after {seconds} seconds."
    headers = {"retry-after-ms": "1", "x-ratelimit-limit-tokens": allowance}
    provider.script = in_turn(Refuses(429, message, headers), verdict("pass"))
    run, _ = score(judged, texts(1), judge(parameters={"max_tokens": 8000}))
    assert ("Set a lower `max_tokens`" in (run.reason or ""), len(provider.calls)) == (stops, 1 if stops else 2)


def test_thinking_that_only_the_total_counts_is_paid_for(judged, provider):
    usage = {"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109}
    execution, _ = answered(judged, provider, chat(usage=usage))
    assert execution.usage.output_tokens == 74
    assert execution.usage.cost == pytest.approx(35 * 100 / 1e6 + 74 * 1000 / 1e6)


@anthropic
def test_anthropics_cache_writes_cost_more(listed, provider):
    # Claude Haiku 4.5, for a million tokens: $1 in, $0.10 read, $1.25 written, $2 written for an hour, $5 out.
    usage = {"input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": 2000}
    usage |= {"cache_creation_input_tokens": 7000, "cache_creation": {"ephemeral_1h_input_tokens": 3000}}
    reply = Sends(verdict("pass").body(True) | {"usage": usage})
    execution, _ = answered(listed, provider, reply, model="anthropic/claude-haiku-4-5")
    assert execution.usage.input_tokens == 10_000
    assert execution.usage.cost == pytest.approx((1000 + 2000 * 0.1 + 4000 * 1.25 + 3000 * 2 + 100 * 5) / 1e6)


def test_openais_cache_writes_and_tiers_change_the_price(listed, provider):
    plain = {"prompt_tokens": 10_000, "completion_tokens": 0}
    written = plain | {"prompt_tokens_details": {"cache_write_tokens": 10_000}}
    replies = [chat(usage=plain, service_tier=tier) for tier in ("default", "flex", "priority")] + [chat(usage=written)]
    execution, _ = answered(listed, provider, *replies, model="openai/gpt-5.6-sol")
    costs = [listed.judges.traces(execution.id, datapoint_id=str(n))[0].cost for n in range(4)]
    assert [cost / costs[0] for cost in costs] == pytest.approx([1, 0.5, 2, 1.25])


def test_an_input_that_openrouter_flags_is_that_rows_error(judged, provider):
    metadata = {"reasons": ["violence"], "flagged_input": "my credit balance", "provider_name": "OpenAI"}
    flagged = error(403, "Your input was flagged", code=403, metadata=metadata)
    execution, results = answered(judged, provider, flagged, verdict("pass"))
    assert (execution.status, column(results, "label")) == ("completed", [None, "pass"])
    assert "flagged" in results[0]["error"]


def test_an_error_in_the_body_of_a_200_is_retried_by_its_code(judged, provider):
    broken = {"message": {"content": PASS}, "finish_reason": "error"}
    failures = [
        error(200, "Rate limit exceeded", code=429),
        error(200, "Provider returned error", code=502),
        Sends({"choices": [broken | {"error": {"code": 502, "message": "Provider disconnected"}}]}),
        Sends({"choices": [broken]}),
    ]
    scripts = {f"row {n}": in_turn(failure, verdict("fail")) for n, failure in enumerate(failures)}
    provider.script = lambda call: scripts[call.text](call)
    run, results = score(judged, texts(4), judge())
    assert column(results, "label") == ["fail"] * 4
    assert run.executions[0].usage.cost == pytest.approx(4 * CALL_COST)


def test_a_400_that_quotes_the_model_or_names_a_setting_is_its_rows_error(judged, provider):
    quoted = "The temperature is fine, but your credit balance and usage limit are not."
    refusals = [
        error(400, "Failed to generate JSON.", code="json_validate_failed", failed_generation=quoted),
        error(400, f'Could not parse the output: "{quoted}"'),
        error(400, "Could not finish the message because max_tokens or model output limit was reached."),
    ]
    # The second time, the only success is in the cache.
    for _ in range(2):
        execution, results = answered(judged, provider, *refusals, verdict("pass"))
        assert (execution.status, column(results, "label")) == ("completed", [None, None, None, "pass"])


CAP_COUNTS = {
    "vllm": error(
        400,
        "'max_tokens' or 'max_completion_tokens' is too large: 8000. This model's maximum context length is 4096 "
        "tokens and your request has 52 input tokens (8000 > 4096 - 52).",
        code=400,
    ),
    "openai": error(
        400,
        "This model's maximum context length is 4096 tokens. However, you requested 8052 tokens (52 in the messages, "
        "8000 in the completion).",
        code="context_length_exceeded",
        param="messages",
    ),
    "groq": error(
        413,
        "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 8052.",
        code="rate_limit_exceeded",
    ),
}


@pytest.mark.parametrize("refusal", CAP_COUNTS.values(), ids=CAP_COUNTS)
def test_a_cap_that_counts_against_a_limit_is_not_sent_unasked_and_stops_early(judged, provider, refusal):
    provider.script = lambda call: refusal if call.body.get("max_tokens", 0) > 4000 else verdict("pass")

    def run(setting, rows):
        expression = f"judge model=mock/m labels=pass:1,fail:0 prompt={{text}} {setting}"
        return score(judged, texts(rows), *link_specs(judged, [parse_expression(expression)]))[0].executions[0]

    assert "Set a lower `max_tokens`" in run("max_tokens=8000", 200).reason
    assert len(provider.asked()) < 40
    assert [run(setting, 1).summary.scored for setting in ("", "max_tokens=500")] == [1, 1]
    assert [[value for key, value in call.body.items() if "tokens" in key] for call in provider.calls] == [[], [500]]


def test_a_long_row_beside_a_small_cap_is_its_own_error(judged, provider):
    provider.script = in_turn(CAP_COUNTS["groq"])
    _, [result] = score(judged, [{"text": "word " * 9_000}], judge(parameters={"max_tokens": 500}))
    assert "Request too large" in result["error"]


@pytest.mark.parametrize(("reply_format", "sent"), [("json", {"type": "json_object"}), ("text", None)])
def test_a_refused_schema_names_the_option_that_lets_the_run_resume(judged, provider, reply_format, sent):
    refusal = error(400, "This response_format type is unavailable now", type="invalid_request_error")
    provider.script = lambda call: verdict("pass") if call.body.get("response_format") == sent else refusal
    run, _ = score(judged, texts(30), judge())
    assert "--reply-format to json" in worded(run.executions[0].reason, "command")
    judged.judges.set_connection(Connection("mock", base_url=provider.url, reply_format=reply_format, **PRICES))
    assert finish(judged, judged.runs.resume(run.id)).executions[0].summary.scored == 30
    # JSON mode demands the word in the prompt.
    assert "JSON" in provider.calls[-1].body["messages"][0]["content"]


def test_a_verdict_is_read_from_what_surrounds_it_but_two_are_an_error(judged, provider):
    fail = json.dumps({"label": "fail"})
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": fail}]}
    one = [
        Says(f"<reasoning>Perhaps {fail}</reasoning>{PASS}"),
        Says(f"<thinking>a</thinking>\n<thinking>b</thinking>\n{PASS}"),
        Says(f"Perhaps {fail}\n</think>\n\n{PASS}"),
        Says(f"```JSON\n{PASS}\n```"),
        chat([thinking, {"type": "text", "text": PASS[:9]}, {"type": "text", "text": PASS[9:]}]),
    ]
    two = [
        Says(f"</think>{PASS}\n{fail}"),
        Says(f"```json\n{PASS}\n```\n```json\n{fail}\n```"),
        chat([{"type": "text", "text": PASS}, {"type": "text", "text": fail}]),
    ]
    _, results = answered(judged, provider, *one, *two)
    assert column(results, "label") == ["pass"] * len(one) + [None] * len(two)


def test_geminis_filter_is_reported_as_one(judged, provider):
    choice = {"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}
    usage = {"prompt_tokens": 100, "completion_tokens": 0, "total_tokens": 100}
    execution, [result] = answered(judged, provider, Sends({"choices": [choice], "usage": usage}))
    assert result["error"] == "The provider's content filter withheld the reply. Its reason was 'PROHIBITED_CONTENT'."
    assert execution.usage.cost == pytest.approx(0.01)


SPENT = {
    "budget_exceeded": error(429, "Current cost: 10.2, Max: 10", type="budget_exceeded", code="429"),
    "quota for the day": gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "1s"),
    "credit_balance_exhausted": error(429, "No.", code="credit_balance_exhausted"),
    "organization_usage_limit_exceeded": error(429, "No.", code="organization_usage_limit_exceeded"),
    "Insufficient credits": error(200, "Insufficient credits", code=402),
}


@pytest.mark.parametrize("reason", SPENT)
def test_an_allowance_that_is_spent_stops_the_run_with_no_retry(judged, provider, reason):
    provider.script = in_turn(SPENT[reason])
    run, results = score(judged, texts(1), judge())
    assert (results, len(provider.calls)) == ([], 1)
    assert reason in run.executions[0].reason


def test_geminis_quota_for_a_minute_is_waited_out(judged, provider):
    provider.script = in_turn(gemini_quota("GenerateRequestsPerMinutePerProjectPerModel", "1s"), verdict("pass"))
    _, results = score(judged, texts(1), judge())
    assert column(results, "label") == ["pass"]
    assert provider.calls[1].at - provider.calls[0].at >= 1


def test_azures_older_address_is_refused_with_the_newer_one(local):
    older = "https://acme.openai.azure.com/openai/deployments/gpt"
    for url in (older, f"{older}/chat/completions?api-version=2024-10-21", "https://acme.azure.com?api-version=1"):
        with pytest.raises(InvalidInput, match=r"https://NAME\.openai\.azure\.com/openai/v1"):
            local.judges.set_connection(Connection("azure", base_url=url))
    local.judges.set_connection(Connection("azure", base_url="https://acme.openai.azure.com/openai/v1"))
