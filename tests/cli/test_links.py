from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support import cli, cli_json, read_jsonl
from traffic_rows import CHECK, begin, hour_of, put

from marksheet.client import connect
from marksheet.model.links import InputMapping, LinkChange

EXACT = "exact_match actual=@response expected=@reference"

pytestmark = pytest.mark.usefixtures("answers")


def test_two_links_of_one_builtin_give_separate_scores():
    paris, bern = (f"contains text=@response words={town}" for town in ("paris", "bern"))
    cli("run", "answers.jsonl", "-e", paris, "-e", bern, "--out", "out.jsonl")
    passed = {(record["evaluator"], record["id"]) for record in read_jsonl("out.jsonl") if record["score"]}
    assert passed == {("contains", "a"), ("contains_2", "d")}


def test_detaching_from_one_dataset_leaves_the_other_and_past_runs():
    for dataset in ("one", "two"):
        cli("run", "answers.jsonl", "--dataset", dataset, "-e", EXACT)
    cli("evaluator", "detach", "one", "exact_match")
    assert cli_json("evaluator", "list", "--dataset", "one") == []
    assert cli_json("run", "two")["evaluators"][0]["mean"] == cli_json("show", 1)["evaluators"][0]["mean"] == 0.5


def test_an_input_that_keeps_its_default_is_listed():
    cli("run", "answers.jsonl", "-e", EXACT)
    with connect() as service:
        [link] = service.links.list("answers")
        mapping = InputMapping({}, link.mapping.path_mapping, ("case_sensitive",))
        service.links.update(link.id, LinkChange(mapping=mapping))
    assert cli_json("evaluator", "list", "--dataset", "answers")[0]["defaulted"] == ["case_sensitive"]
    assert "case_sensitive=(default)" in cli("evaluator", "list", "--dataset", "answers").stdout


def test_attach_stores_all_or_nothing():
    cli("dataset", "import", "answers.jsonl")
    cli("evaluator", "attach", "answers", "-e", EXACT, "-e", "regex pattern=(", status=2)
    assert cli_json("evaluator", "list", "--dataset", "answers") == []
    [link] = cli_json("evaluator", "attach", "answers", "-e", f"{EXACT} case_sensitive=false name=same")
    assert (link["name"], link["evaluator"], link["literals"]) == ("same", "exact_match", {"case_sensitive": False})
    assert cli_json("run", "answers")["evaluators"][0]["mean"] == 0.75


def test_a_watched_evaluator_takes_a_new_version_and_is_detached_only_by_force():
    with connect() as service:
        begin(service)
        put(service, hour_of(datetime.now(UTC) - timedelta(minutes=1), 4, 2))
    Path("check.py").write_text(CHECK.replace("Sorry", "No"))
    cli("evaluator", "attach", "shop", "-e", "check.py", "-e", "regex text=@output pattern=(", status=2)
    assert len(cli_json("evaluator", "show", "check", "--dataset", "shop")["versions"]) == 1
    assert "Updated check on shop" in cli("evaluator", "attach", "shop", "-e", "check.py").stderr
    assert len(cli_json("evaluator", "show", "check", "--dataset", "shop")["versions"]) == 2

    refusal = cli("evaluator", "detach", "shop", "check", status=2).stderr
    assert all(words in refusal for words in ("4 results from a watch", "marksheet evaluator attach", "--force"))
    assert "4 results from a watch" in cli("dataset", "delete", "shop", status=2).stderr
    assert cli_json("failures", "shop", "check")["total"] == 2
    cli("evaluator", "detach", "shop", "check", "--force")
    assert cli_json("evaluator", "list", "--dataset", "shop") == []
