"""Several prompts and models: how they are written, and what their runs share."""

import json
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from judges.provider import CALL_COST, PRICES, Says, judge, texts
from scoring import builtin, publish
from support import cli, cli_json, read_jsonl, write_jsonl

import marksheet
from marksheet.client import scoring
from marksheet.client.config import read_config
from marksheet.client.tasks import applications, parse_task
from marksheet.engine.runs.worker import RUNS_AT_ONCE
from marksheet.model.errors import Conflict, InvalidInput
from marksheet.model.evaluators import Message
from marksheet.model.judges import Connection, Spending
from marksheet.model.runs import RunRequest
from marksheet.store import leases

LENGTH = builtin("length", text="output")
CONFIG = """
[task]
use = "generate"
models = ["openai/big", "openai/small"]
prompts = { echo = "{text}", loud = { system = "Shout.", prompt = "{text}" } }

[[evaluator]]
name = "same"
use = "exact_match"
paths = { actual = "output", expected = "text" }

[[gate]]
evaluator = "same"
min = 0.9
"""
NAMES = ["echo@openai/big", "echo@openai/small", "loud@openai/big", "loud@openai/small"]


def obey(call):
    return Says(call.text.upper() if len(call.body["messages"]) > 1 else call.text)


def tasks(words):
    return applications(parse_task(f"generate {words}"), None, None)


def by_model(count):
    return tasks("prompt={text} models=" + ",".join(f"mock/m{n}" for n in range(count)))


def finished(service, runs):
    return scoring.follow(service, runs, scoring.Progress())


def test_prompts_come_from_tables_and_files_and_the_nearest_setting_wins():
    Path("evals/prompts").mkdir(parents=True)
    Path("evals/prompts/short.md").write_text("Briefly: {q}\n")
    Path("evals/prompts/shots.json").write_text('[{"role": "user", "content": "1+1"}]')
    Path("evals/prompts/full.toml").write_text('system = "Own."\nprompt = "{q}"\nschema = "s.json"\nmax_tokens = 7')
    Path("evals/prompts/s.json").write_text('{"type": "object"}')
    Path("evals/c.toml").write_text("""
        [task]
        use = "generate"
        system = "Shared."
        temperature = 0
        max_tokens = 5
        timeout = 9
        models = ["a/b", { model = "a/b", name = "hot", temperature = 1 }]
        prompts = [{ file = "prompts/short.md" }, { file = "prompts/shots.json", prompt = "{q}" }]
    """)
    with pytest.raises(InvalidInput, match="prompt 'shots': prompt and file are both given"):
        read_config(config := Path("evals/c.toml"))
    config.write_text(config.read_text().replace(', prompt = "{q}" }', ' }, { file = "prompts/full.toml" }, "{q}?"'))
    found = read_config(config).task.generations
    assert list(found) == [f"{p}@{m}" for p in ("short", "shots", "full", "prompt4") for m in ("a/b", "hot")]
    assert found["short@hot"].messages == (Message("system", "Shared."), Message("user", "Briefly: {q}"))
    assert found["shots@hot"].messages[1:] == (Message("user", "1+1"),)
    assert (found["short@a/b"].parameters, found["short@a/b"].timeout) == ({"temperature": 0, "max_tokens": 5}, 9)
    full = found["full@hot"]
    assert (full.messages[0].content, full.schema) == ("Own.", {"type": "object"})
    assert full.parameters == {"temperature": 1, "max_tokens": 7}


def test_the_short_form_repeats_models_and_prompts_and_takes_a_rows_own():
    assert list(tasks('model=a/b model=a/c prompt="x {q}" prompt={q}'))[1:3] == ["prompt1@a/c", "prompt2@a/b"]
    [own] = tasks("model=a/b system=@rules prompt=@asked.text max_tokens=5 tone=@@dry").values()
    assert own.code.messages == (Message("system", "{system}"), Message("user", "{prompt}"))
    assert own.mapping.path_mapping == {"system": "rules", "prompt": "asked.text"}
    assert (own.words, own.code.parameters) == ({"tone": "@dry"}, {"max_tokens": 5})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("prompt={q}", "name a model"),
        ("model=a/b", "nothing to ask"),
        ("model=a/b model=a/b prompt={q}", "two variants are named 'a/b'"),
        ("model=a/b prompt=p.txt", "is a file's name"),
        ("model=a/b file=gone.txt", "gone.txt: No such file"),
        ("model=a/b prompt={q} schema=p.txt", "must be a .json file"),
        ("model=a/b prompt={q} max_tokens=many", "max_tokens cannot be 'many'"),
    ],
)
def test_a_task_that_is_badly_written_is_refused(words, message):
    Path("p.txt").write_text("{q}")
    with pytest.raises(InvalidInput, match=message):
        tasks(words)


def test_the_command_caps_resumes_gates_and_exports_a_group(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.script = obey
    write_jsonl("rows.jsonl", texts(5))
    Path("c.toml").write_text(CONFIG)
    capped = cli_json("run", "rows.jsonl", "-c", "c.toml", "--max-calls", 7, status=3)
    assert ([run["name"] for run in capped], len(provider.asked())) == (NAMES, 7)
    table = cli("resume", NAMES[2], "--max-calls", 20).stdout
    assert len(provider.asked()) == 13
    marks = {name: next(line for line in table.splitlines() if name in line) for name in NAMES}
    assert "100" in marks[NAMES[0]] and "best" in marks[NAMES[0]] and "best" not in marks[NAMES[3]]

    write_jsonl("rows.jsonl", [*texts(4), {"id": "4", "text": "changed"}])
    runs = cli_json("run", "rows.jsonl", "-c", "c.toml", "--out", "all.jsonl", "--junit", "gates.xml", status=1)
    assert provider.asked() == ["changed"] * 4
    assert [run["gates"][0]["passed"] for run in runs] == [True, True, False, False]
    assert [suite.get("failures") for suite in ElementTree.parse("gates.xml").getroot()] == ["0", "0", "1", "1"]
    exported = [(record["run"], record["score"]) for record in read_jsonl("all.jsonl")]
    assert exported == [(name, name.startswith("echo")) for name in NAMES for _ in range(5)]


def test_more_variants_than_a_worker_has_places_call_at_once(judged, provider):
    together = threading.Barrier(count := RUNS_AT_ONCE + 1, timeout=30)
    provider.script = lambda call: Says(str(together.wait()))
    publish(judged, texts(1))
    # One connection begins with fewer calls at once than that.
    judged.judges.set_connection(Connection("other", "openai", provider.url))
    variants = by_model(count - 1) | tasks("model=other/m prompt={text}")
    runs = finished(judged, judged.variants.start(RunRequest("data", evaluators=(LENGTH,)), variants))
    assert [run.executions[0].summary.scored for run in runs] == [1] * count
    assert len(provider.calls) == count


def test_one_cap_on_cost_covers_all_variants_their_judges_and_a_lone_resume(judged, provider):
    provider.script = lambda call: Says(json.dumps({"explanation": call.body["model"] + call.text, "label": "pass"}))
    publish(judged, texts(3))
    request = RunRequest("data", evaluators=(judge("{{output}}"),), spending=Spending(max_cost=4.5 * CALL_COST))
    runs = finished(judged, judged.variants.start(request, by_model(2)))
    assert ({run.status for run in runs}, len(provider.calls)) == ({"capped"}, 4)
    finished(judged, [judged.runs.resume(runs[1].id, max_cost=5.5 * CALL_COST)])
    assert len(provider.calls) == 5
    runs = finished(judged, judged.variants.resume(runs[0].id, drop_caps=True))
    assert ({run.status for run in runs}, len(provider.calls)) == ({"completed"}, 12)


def test_a_refused_variant_is_named_and_nothing_is_stored(judged):
    publish(judged, texts(1))
    request = RunRequest("data", evaluators=(LENGTH,))
    with pytest.raises(InvalidInput, match=r"^prompt2@mock/m: .*'txet'"):
        judged.variants.start(request, tasks("model=mock/m prompt={text} prompt={txet}"))
    with pytest.raises(InvalidInput, match=r"^The .* no input 'tone'"):
        judged.variants.start(request, tasks("model=mock/m model=mock/n prompt={text} tone=dry"))
    with pytest.raises(InvalidInput, match="1 to 64 variants, not 65"):
        judged.variants.start(request, by_model(65))
    assert (judged.runs.list(), judged.links.list("data")) == ([], [])
    # A variable may belong to only one of the prompts.
    found = judged.variants.estimate(request, tasks("model=mock/m prompt={text} prompt={tone}{text} tone=dry"))
    assert [own[0].example.messages[0].content for own in found.values()] == ["row 0", "dryrow 0"]


def test_a_capped_group_stays_with_one_worker(service, monkeypatch):
    service.judges.set_connection(Connection("mock", "openai", "http://127.0.0.1:1/v1"))
    publish(service, texts(1))
    service.accounts.add_user("ada", "member")
    service.leave_work_to_others()
    served, db = service.acting_for(service.accounts.create_key("ada").secret, "api"), service._context.db
    request = RunRequest("data", evaluators=(LENGTH,), spending=Spending(max_calls=0))
    ids = [run.id for run in served.variants.start(request, by_model(3))]
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(leases, "_machine", lambda: "another")
        assert [lease.run_id for lease in leases.claim(db, True)] == ids
    service.runs.cancel(ids[1])
    with pytest.raises(Conflict, match=f"Another process is working on run {ids[0]}"):
        service.runs.resume(ids[1])
    served.runs.resume(ids[1])
    assert leases.claim(db, True) == []
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(leases, "_machine", lambda: "another")
        assert [lease.run_id for lease in leases.claim(db, True)] == [ids[1]]
    assert {run.status for run in service.variants.cancel(ids[2])} == {"cancelled"}


def test_the_sdk_gives_a_run_for_one_variant_and_a_group_for_several(provider):
    provider.script = obey
    marksheet.set_connection("mock", base_url=provider.url, **PRICES)
    Path("loud.toml").write_text('system = "Shout."\nprompt = "{text}"')
    check = "exact_match actual=@output expected=@text"
    task = marksheet.generate("mock/m", {"echo": "{text}", "loud": Path("loud.toml")})
    with pytest.raises(marksheet.JobFailedException, match="stopped at its cap"):
        marksheet.run(texts(3), check, task=task, name="v2", max_calls=1)
    runs = marksheet.Variants.get("v2:loud@mock/m").resume(max_calls=6)
    assert runs.summary()["mean"].tolist() == [1, 0]
    assert runs.compare().best() == runs["v2:echo@mock/m"] == runs[0]
    assert runs.to_pandas().groupby("run").score.sum().to_dict() == {"v2:echo@mock/m": 3, "v2:loud@mock/m": 0}
    alone = marksheet.run(texts(3), check, task=marksheet.generate("mock/m", "{text}"))
    assert (type(alone), alone.name, len(provider.calls)) == (marksheet.Run, "mock/m", 6)
