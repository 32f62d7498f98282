import pytest
from support import cli, cli_json, read_jsonl

from marksheet.client import connect
from marksheet.model.evaluators import InputMapping, LinkChange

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
