"""A provider that does not answer is explained at once, and is not waited for without end."""

import pytest
from judges.provider import Refuses, in_turn, judge, texts, verdict
from scoring import column, finish, score, upload
from support import cli, eventually, write_jsonl

from marksheet.model.runs import Preview, RunRequest
from marksheet.stats.wording import usage_lines


def test_a_server_that_never_answers_stops_the_run_after_two_timeouts(judged, provider):
    provider.script = lambda call: provider.hang()
    run = judged.runs.start(RunRequest("data", upload(judged, texts(60)).id, (judge(timeout=1),)))

    def progress():
        return " ".join(usage_lines(judged.runs.get(run.id).executions[0].usage, running=True))

    eventually(lambda: "Waiting for 8 calls" in progress(), 20)
    eventually(lambda: "Last failure: The call passed its time limit of 1 s" in progress(), 20)
    run = finish(judged, run)
    [step] = run.executions
    assert (run.status, step.summary.done, "never answered" in run.reason) == ("failed", 0, True)
    # Eight are sent at first, and half as many after they time out. A third wave would make more.
    assert (step.usage.unanswered, step.usage.waiting) == (len(provider.calls), 0)
    assert len(provider.calls) <= 12
    provider.script = in_turn(verdict("pass"))
    assert finish(judged, judged.runs.resume(run.id)).executions[0].summary.scored == 60


def test_cached_verdicts_do_not_vouch_for_a_server(judged, provider):
    score(judged, texts(3), judge())
    provider.script = lambda call: provider.hang()
    run, results = score(judged, texts(5), judge(timeout=0.3))
    assert (run.status, column(results, "label"), "never answered" in run.reason) == ("failed", ["pass"] * 3, True)


def test_a_server_that_stops_answering_stops_the_run(judged, provider):
    provider.script = lambda call: verdict("pass") if int(call.text.split()[1]) < 4 else provider.hang()
    run, _ = score(judged, texts(200), judge(timeout=2))
    assert ("stopped answering" in run.reason, run.executions[0].summary.scored) == (True, 4)
    assert len(provider.calls) < 40


def test_the_command_tells_of_a_failure_while_it_retries(judged, provider):
    provider.script = in_turn(Refuses(503, "Warming up", {"Retry-After": "3"}), verdict("pass"))
    write_jsonl("rows.jsonl", texts(1))
    done = cli("run", "rows.jsonl", "--url", "local.db", "-e", "judge model=mock/m prompt={text} labels=pass:1,fail:0")
    assert "Last failure: The provider answered 503" in done.stderr
    assert "Warming up" not in done.stdout


@pytest.mark.parametrize("answer", [None, Refuses(429, "Slow down", {"Retry-After": "600"})])
def test_a_preview_gives_up_long_before_the_judges_timeout(judged, provider, monkeypatch, answer):
    monkeypatch.setattr("marksheet.model.limits.PREVIEW_SECONDS", 0.5)
    provider.script = lambda call: verdict("pass") if call.text == "row 0" else answer or provider.hang()
    first, second = judged.runs.preview(Preview(judge(), objects=tuple(texts(2))))
    assert (first.label, len(provider.calls)) == ("pass", 2)
    assert "no reply for 0.5 s" in second.error
    assert ("Slow down" if answer else "A run waits longer") in second.error
