"""`claims`: one call lists a response's claims, and a second checks them."""

import json
import re

from judges.provider import Says
from scoring import builtin, column, score, upload

from marksheet.model.runs import RunRequest

CLAIMS = builtin("claims", literals={"model": "mock/m"})


def by_the_letter(call):
    """A claim is a sentence with "is", and is supported if the context has it word for word."""
    shown = dict(re.findall(r"<(\w+)>\n(.*?)\n</\1>", call.text, re.S))
    if "response" in shown:
        return Says(json.dumps({"claims": [each for each in shown["response"].split(". ") if " is " in each]}))
    claims = [line.split(". ", 1) for line in shown["claims"].splitlines() if "skipped" not in line]
    verdicts = {n: "supported" if claim in shown["context"] else "unsupported" for n, claim in claims}
    return Says(json.dumps({n: {"reason": "I looked.", "verdict": verdicts[n]} for n in reversed(verdicts)}))


def test_the_score_is_the_supported_share(judged, provider):
    provider.script = by_the_letter
    cases = [
        ("A is 1. B is 2. C is 3. D is 4", ["A is 1", "C is 3. D is 4"], 0.75),
        ("A is 1. A is 1. B is 2", [{"id": "x", "content": "B is 2", "score": 0.3}], 0.5),
        ("<think>B is 2</think>A is 1", "A is 1", 1),
        ("A is 1", [], 0),
        ("Hello", ["A is 1"], None),
        ("", ["A is 1"], None),
        ("A is skipped. B is 2", ["B is 2"], None),
        (". ".join(f"A is {n}" for n in range(101)), ["A is 1"], None),
    ]
    rows = [{"id": str(n), "input": "Why?", "output": case[0], "contexts": case[1]} for n, case in enumerate(cases)]
    results = sorted(score(judged, rows, CLAIMS)[1], key=lambda result: result["id"])
    assert column(results, "score") == [case[2] for case in cases]
    assert results[0]["rationale"] == "Supported claims: 3 of 4.\nUnsupported: B is 2"
    assert column(results[:6], "error") == [None] * 6
    assert "unreadable" in results[6]["error"]
    assert "101 claims" in results[7]["error"]


def test_another_context_pays_only_for_the_check(judged, provider):
    provider.script = by_the_letter
    for context, calls, share in (("A is 1", 2, 1), ("A is 2", 1, 0), ("A is 1", 0, 1)):
        rows = [{"output": "A is 1", "contexts": [context]}]
        (estimate,) = judged.judges.estimate(RunRequest("data", upload(judged, rows).id, (CLAIMS,)))
        run, (result,) = score(judged, rows, CLAIMS)
        assert (estimate.calls, run.executions[0].usage.calls, result["score"]) == (calls, calls, share)
