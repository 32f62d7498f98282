"""What a provider's refusal is taken to mean."""

import json
import time
from email.utils import formatdate

import pytest

from marksheet.llm.completions import Request
from marksheet.llm.failures import classify
from marksheet.llm.protocols.reading import read
from marksheet.model.judges import Connection

REQUEST = Request("mock/m", (), {})


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (402, "billing_error", "fatal"),
        (400, "You have reached your specified API usage limits.", "fatal"),
        (404, "no such model", "fatal"),
        (429, "Too many tokens, please wait.", "throttled"),
        (429, "Request too large for gpt-5 on tokens per min", "row"),
        (400, "input length and `max_tokens` exceed context limit", "row"),
        (400, '{"message": "Invalid text", "param": "messages[1].content"}', "doubtful"),
        (400, '[{"error": {"code": 400, "details": [{"reason": "API_KEY_INVALID"}]}}]', "fatal"),
        (400, '{"error": {"message": "Your credit balance is too low."}}', "fatal"),
        (403, '{"error": {"message": "This region is not served."}}', "doubtful"),
        (429, '{"error": {"message": "Rate limit reached on requests per day (RPD)."}}', "fatal"),
        (500, '{"error": {"message": [], "details": 3, "metadata": "x", "code": {"a": 1}}}', "passing"),
        (502, "<html>Bad gateway</html>", "passing"),
    ],
)
def test_refusals_are_told_apart(status, body, kind):
    assert classify(status, {}, body, REQUEST, None).kind == kind


def test_the_forms_of_retry_after():
    def wait(headers):
        return classify(429, headers, "", REQUEST, None).wait

    assert wait({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 3000 < wait({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert [wait({"retry-after": text}) for text in ("soon", "nan", "-1")] == [None, None, 0]


def test_absurd_numbers_from_a_provider_raise_nothing():
    assert classify(429, {"retry-after": f"Wed, 21 Oct 2015 07:{'9' * 30} +0100"}, "", REQUEST, None).wait is None
    body = json.dumps({"usage": {"input_tokens": 1.0, "cache_read_input_tokens": 10**400}})
    assert "not a reply" in read(Connection("mock", "anthropic"), REQUEST, body).problem
