"""A model proposes kinds of failure, and an ordinary judge sorts the failures into them."""

import json

import pytest
from judges.provider import CALL_COST, Refuses, Says, verdict
from msgspec import structs
from scoring import builtin, finish, records, score
from support import cli, cli_json, write_jsonl

from marksheet.model.analysis import Matching
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.evaluators import Message
from marksheet.model.judges import Spending
from marksheet.model.kinds import KindsRequest
from marksheet.model.links import LinkChange
from marksheet.model.output_configs import Choice
from marksheet.model.runs import RunRequest

SAID = ["yes", "perhaps", "yes", "no", "perhaps not", "yes", "perhaps so"]
ROWS = [{"id": f"r{n}", "said": said, "wanted": "yes"} | ({"note": 0} if n % 2 else {}) for n, said in enumerate(SAID)]
CORRECT = builtin("exact_match", "correct", actual="said", expected="wanted")
KINDS = {
    "Hedges": "Says {{said}} or {said}\nor $said.",
    "HEDGES!": "Again.",
    "denies": "Says no.",
    "Other": "The rest.",
}


def is_proposal(call):
    return "<failure_1>" in call.text


def sorter(kinds=KINDS):
    def script(call):
        if is_proposal(call):
            return Says(json.dumps({"kinds": [{"name": name, "description": text} for name, text in kinds.items()]}))
        return verdict("hedges" if "perhaps" in call.text else "denies")

    return script


@pytest.fixture
def run(judged, provider):
    provider.script = sorter()
    return score(judged, ROWS, CORRECT)[0]


def sort(service, run, **asked):
    request = KindsRequest(run.id, "correct", **({"model": "mock/m"} | asked))
    return service.kinds.get(finish(service, service.kinds.start(request)).id)


def counted(found):
    return [(kind.name, kind.rows) for kind in found.kinds]


def test_only_the_failures_are_sorted_and_nothing_is_paid_for_twice(judged, provider, run):
    assert judged.kinds.latest(run.id, "correct") is None
    found = sort(judged, run)
    assert (found.judge, counted(found)) == ("correct_kinds", [("hedges", 3), ("denies", 1), ("other", 0)])
    assert [each.id for each in found.kinds[0].examples] == ["r1", "r4", "r6"]
    assert found.kinds[1].description == "Says no."
    assert "said: perhaps not" in provider.calls[0].text
    assert "said: yes" not in provider.calls[0].text
    usage = found.run.executions[0].usage
    assert (usage.calls, usage.cost) == (5, pytest.approx(5 * CALL_COST))
    again = sort(judged, run)
    assert (again.judge, again.run.executions[0].usage.cached, len(provider.calls)) == ("correct_kinds", 5, 5)
    assert judged.kinds.latest(run.id, "correct").run.id == again.run.id
    later = finish(judged, judged.runs.start(RunRequest("data")))
    assert [each.name for each in later.executions] == ["correct"]


def test_an_edited_judge_runs_again_and_is_not_replaced(judged, provider, run):
    sort(judged, run)
    link = judged.links.list("data")[-1]
    prompt = judged.evaluators.versions(link.evaluator.id)[-1].definition
    edited = structs.replace(prompt, messages=(Message("user", "{{check}} {{row}}\n- rude: Says no flatly."),))
    output = structs.replace(link.output, values=(Choice("hedges"), Choice("rude")))
    judged.links.update(link.id, LinkChange(name="why", definition=edited, output=output))
    assert sort(judged, run).judge == "correct_kinds"
    provider.script = lambda call: verdict("hedges" if "perhaps" in call.text else "rude")
    found = sort(judged, run, model=None, judge="why")
    assert (counted(found), found.kinds[1].description) == ([("hedges", 3), ("rude", 1)], "Says no flatly.")
    provider.script = sorter()
    assert sort(judged, run, fields=("said",)).judge == "correct_kinds_2"
    assert not any('"wanted"' in call.text or "wanted: " in call.text for call in provider.calls[-5:])
    assert [each.on_request for each in judged.links.list("data")] == [False, True, True, True]


def test_the_proposal_counts_against_the_cap(judged, provider, run):
    with pytest.raises(InvalidInput, match="does not fit under the cap"):
        sort(judged, run, spending=Spending(max_calls=0))
    found = sort(judged, run, spending=Spending(max_calls=3))
    assert (found.run.status, found.unsorted, len(provider.calls)) == ("capped", 2, 3)
    done = finish(judged, judged.runs.resume(found.run.id, max_calls=5))
    assert (done.status, len(records(judged, done)), len(provider.calls)) == ("completed", 4, 5)


def test_what_cannot_work_is_refused_before_a_call_and_a_bad_proposal_is_not_kept(judged, provider, run):
    for asked, message in [
        ({"model": "m"}, "connection/model"),
        ({"model": None}, "either a model"),
        ({"fields": ("sad",)}, "no row has"),
        ({"model": None, "judge": "nobody"}, "no evaluator 'nobody'"),
        ({"against": score(judged, ROWS, CORRECT)[0].id}, "nothing to sort"),
    ]:
        with pytest.raises((InvalidInput, NotFound), match=message):
            sort(judged, run, **asked)
    assert provider.calls == []
    for script, message in [(sorter({"other": ""}), "names no kind"), (lambda call: Refuses(401), "401")]:
        provider.script = script
        with pytest.raises(InvalidInput, match=f"mock/m proposed no kinds.*{message}"):
            sort(judged, run)
    assert [link.name for link in judged.links.list("data")] == ["correct"]
    provider.script = sorter()
    assert sort(judged, run).unsorted == 0


def test_against_a_run_only_the_regressions_are_sorted(judged, run):
    changed = [row | {"said": "no"} if row["id"] == "r2" else row for row in ROWS]
    found = sort(judged, score(judged, changed, CORRECT)[0], against=run.id, matching=Matching(output_fields=("said",)))
    assert [each.id for kind in found.kinds for each in kind.examples] == ["r2"]


def test_the_command_gives_kinds_beside_groups_and_is_incomplete_at_its_cap(provider):
    provider.script = sorter()
    write_jsonl("rows.jsonl", ROWS)
    cli("connection", "set", "mock", "--base-url", provider.url)
    cli("run", "rows.jsonl", "-e", "exact_match actual=@said expected=@wanted name=correct")
    found = cli_json("explain", "1", "correct", "--model", "mock/m", "--max-calls", "2", status=3)
    assert (found["groups"], found["failed"], found["unsorted"], found["judge"]) == ([], 4, 3, "correct_kinds")
    capped = cli("explain", "1", "--kinds", "correct_kinds", "--max-calls", "1", "--no-cache", status=3).stdout
    assert "1 of 4 failures by kind" in capped and "1 row, 100.0% of those sorted" in capped
    assert "hedges: 3 rows, 75.0%" in cli("explain", "1", "--kinds", "correct_kinds").stdout
