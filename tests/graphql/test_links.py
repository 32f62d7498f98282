import json
import re

import pytest
from scoring import counts

from marksheet.model.evaluators import Judge, Message
from marksheet.model.links import InputMapping, LinkChange


@pytest.mark.parametrize("kind", ["Builtin", "Code", "Llm"])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_mapping_is_stored_with_both_keys_and_the_first_run_works(api, kind, mapped):
    dataset = api.dataset(rows=[{"output": "a", "actual": "a", "expected": "a"}])
    paths = {"actual" if kind == "Builtin" else "output": "$.expected"} if mapped else {}
    api.attach(kind, dataset, **({"inputMapping": {"pathMapping": paths}} if mapped else {}))
    with api.service._context.db.read() as tx:
        stored = tx.exec_driver_sql("SELECT input_mapping FROM dataset_evaluators").scalar_one()
    assert json.loads(stored) == {"literal_mapping": {}, "path_mapping": paths}
    if kind != "Llm":
        assert api.node(api.finish(api.start(dataset)), "summary { mean }") == {"summary": {"mean": 1}}


@pytest.mark.parametrize("kind", ["Builtin", "Code", "Llm"])
def test_the_output_config_description_and_user_are_stored(api, kind):
    key = api.server.key_for(f"author-{kind}", "member")
    link = api.attach(kind, api.dataset(), key=key, description="Mine", outputConfigs=api.labels("yes", "no"))
    assert api.node(link["id"], api.link_fields) == link
    assert (link["description"], link["user"]) == ("Mine", {"name": f"author-{kind}"})
    assert link["outputConfigs"] == [api.labels("yes", "no")[0]["categorical"]]


def test_a_link_that_is_made_again_has_another_project(api):
    dataset = api.dataset()
    api.detach(first := api.attach("Builtin", dataset))
    names = {link["project"]["name"] for link in (first, api.attach("Builtin", dataset))}
    assert len(names) == 2
    assert all(re.fullmatch("check-[0-9a-f]{24}", name) for name in names)


def test_left_out_keeps_a_value_and_null_returns_to_the_definitions(api):
    dataset = api.dataset()
    plain = api.attach("Builtin", dataset, "plain")
    mapping = {"literalMapping": {"expected": "a"}}
    link = api.attach("Builtin", dataset, description="Mine", outputConfigs=api.labels(), inputMapping=mapping)
    assert api.update("Builtin", link) | {"updatedAt": 0} == link | {"updatedAt": 0}
    reset = api.update("Builtin", link, name=None, description=None, outputConfigs=None, inputMapping=None)
    assert reset["name"] == "exact_match"
    assert (reset["description"], reset["inputMapping"]) == (plain["description"], plain["inputMapping"])
    assert reset["outputConfigs"][0]["values"] == plain["outputConfigs"][0]["values"]


def test_an_input_keeps_its_default_until_an_update_maps_it(api):
    link = api.attach("Code", api.dataset(), sourceCode="def evaluate(output='x', expected='y'): return 1")
    links, number = api.service.links, api.number(link["id"])
    links.update(number, LinkChange(mapping=InputMapping(defaulted=("output", "expected"))))
    api.update("Code", link, inputMapping={"literalMapping": {"output": "b"}})
    assert links.get(number).mapping == InputMapping({"output": "b"}, {}, ("expected",))
    assert api.node(link["id"], "inputMapping { defaulted }") == {"inputMapping": {"defaulted": ["expected"]}}
    api.update("Code", link, inputMapping=None)
    assert api.node(link["id"], "inputMapping { defaulted }") == {"inputMapping": {"defaulted": []}}
    assert links.get(number).mapping == InputMapping()


def test_only_new_source_or_a_new_prompt_makes_a_version(api):
    dataset = api.dataset()
    changes = {"Code": {"sourceCode": api.source + "#"}, "Llm": {"promptVersion": api.prompt("{{output}}?")}}
    for kind, other in changes.items():
        link = api.attach(kind, dataset, kind.lower())
        assert api.update(kind, link, **api.new(kind))["evaluator"]["versions"]["totalCount"] == 1
        assert api.update(kind, link, **other)["evaluator"]["versions"]["totalCount"] == 2


def test_a_prompt_is_stored_as_a_judge(api):
    link = api.attach("Llm", api.dataset())
    (version,) = api.service.evaluators.versions(api.number(link["evaluator"]["id"]))
    parameters = {"temperature": 0, "max_tokens": 9}
    assert version.definition == Judge(
        (Message("user", "Is {{output}} right?"),), "openai/org/small", "MUSTACHE", parameters
    )


def test_a_refusal_has_a_code_says_why_and_stores_nothing(api):
    dataset = api.dataset()
    link = api.attach("Code", dataset, "taken")
    disguised = api.id("BuiltInEvaluator", api.number(link["evaluator"]["id"]))
    before = counts(api.service)
    for kind, given, expected in [
        ("Builtin", {"name": "taken"}, "CONFLICT: .*already has"),
        ("Builtin", {"name": "Bad Name"}, "BAD_REQUEST: .*bad_name"),
        ("Builtin", {"name": 5}, "BAD_REQUEST: .*is a string"),
        ("Builtin", {"evaluatorId": link["evaluator"]["id"]}, "BAD_REQUEST: .*id of a CodeEvaluator"),
        ("Builtin", {"evaluatorId": disguised}, "NOT_FOUND: There is no BuiltInEvaluator"),
        ("Builtin", {"evaluatorId": "é"}, "BAD_REQUEST: .*not an id"),
        ("Builtin", {"inputMapping": {"pathMapping": {"actual": 1}}}, "BAD_REQUEST: .*object of strings"),
        ("Builtin", {"outputConfigs": api.labels() * 2}, "BAD_REQUEST: A link has one output config"),
        ("Builtin", {"outputConfigs": [{}]}, "BAD_REQUEST: Give exactly one of categorical"),
        ("Code", {"sourceCode": "def evaluate(:"}, "BAD_REQUEST: .*line 1"),
        ("Code", {"sourceCode": None}, "BAD_REQUEST: Give exactly one of evaluatorId, sourceCode"),
        ("Llm", {"outputConfigs": None}, "BAD_REQUEST: A judge needs two labels"),
        ("Llm", {"promptVersion": api.prompt() | {"invocationParameters": {"a": 1}}}, "BAD_REQUEST: invocationP"),
    ]:
        with pytest.raises(api.Refused, match=expected):
            api.attach(kind, dataset, **given)
    with pytest.raises(api.Refused, match="Use updateDatasetCodeEvaluator"):
        api.update("Builtin", link)
    assert counts(api.service) == before


def test_a_later_mutation_of_one_request_sees_the_earlier_one(api):
    step = """{0}: createDatasetBuiltinEvaluator(input: {{datasetId: $d, evaluatorId: $e, name: "{0}"}})
        {{ evaluator {{ dataset {{ evaluatorCount }} }} query {{ datasets {{ totalCount }} }} }}"""
    query = f"mutation($d: ID!, $e: ID!) {{ {step.format('a')} {step.format('b')} }}"
    answer = api(query, {"d": api.dataset(), "e": api.builtin()})
    assert [each["evaluator"]["dataset"]["evaluatorCount"] for each in answer.values()] == [1, 2]


def test_a_preview_stores_nothing_and_its_failure_is_data(api):
    link = api.attach("Code", api.dataset())
    before = counts(api.service)
    evaluators = [
        {"datasetEvaluatorId": link["id"]},
        {"codeEvaluatorId": link["evaluator"]["id"]},
        {"inlineCodeEvaluator": {"sourceCode": "def evaluate(output):\n    return 1 / 0"}},
        {"datasetEvaluatorId": api.id("DatasetEvaluator", 10**9)},
        {},
    ]
    previews = [{"evaluator": each, "context": {"output": "a"}} for each in evaluators]
    results = api.mutate("evaluatorPreviews", "results { error annotation { score } }", previews=previews)["results"]
    assert results[:2] == [{"error": None, "annotation": {"score": 1}}] * 2
    for result, expected in zip(results[2:], ["ZeroDivisionError", "There is no", "exactly one"], strict=True):
        assert expected in result["error"]
    assert counts(api.service) == before
