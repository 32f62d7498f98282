import pytest
from support import cli_json, write_jsonl

from marksheet.datasets.rows import Rows
from marksheet.evaluators.builtin import find
from marksheet.evaluators.builtin.scorer import BuiltinScorer
from marksheet.model.errors import InvalidInput
from marksheet.model.links import InputMapping


def score(expected, actual, **options):
    return find("json_fields").bind(options, ["expected", "actual"])(expected, actual)


def test_output_that_is_not_json_counts_against_every_series():
    wanted = {"score": 1, "to": {"city": "Oslo"}}
    outputs = ['{"score": 1.0, "to": {"city": "Oslo"}}', {"score": 1, "to": "Oslo"}, "Sorry!", None]
    rows = [{"expected": wanted, "actual": output} for output in outputs] + [{"expected": '{"all": 2}', "actual": "[]"}]
    run = cli_json("run", write_jsonl("rows.jsonl", rows), "-e", "json_fields name=j")
    assert {each["name"]: (each["mean"], each["scored"]) for each in run["evaluators"]} == {
        "j.all": (0.2, 5),
        "j.share": (pytest.approx(0.3), 5),
        "j.field.score": (0.5, 4),
        "j.field.to.city": (0.25, 4),
        "j.field.all": (0, 1),
    }


@pytest.mark.parametrize(
    ("expected", "actual", "options", "reason"),
    [
        ({"a": 1}, {"a": True}, {}, "a: expected 1, and found true."),
        ({"a": 1}, {"a": "1"}, {}, 'a: expected 1, and found "1".'),
        ({"a": None}, {}, {}, "a: expected null, and found nothing."),
        ({"a": [1, 2]}, {"a": [2, 1]}, {}, "a: expected [1, 2], and found [2, 1]."),
        ({"a.b": 1, "a": {"b": 2}}, {"a": {"b": 2}}, {}, '"a.b": expected 1, and found nothing.'),
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}}, {}, None),
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}}, {"allow_extra": False}, "a.c: not in the reference."),
        ({"a": 1}, '<think>{"a": 2}</think>{"a": 1}', {}, None),
        ({"a": 1}, '```json\n{"a": 1}\n```', {"allow_fence": True}, None),
        ({"a": 1}, '```json\n{"a": 1}\n```', {}, "The output is in a code fence, which only `allow_fence` accepts."),
        ({}, "3", {}, "The output is 3, not an object."),
    ],
)
def test_a_failure_says_why(expected, actual, options, reason):
    result = score(expected, actual, **options)
    assert (result["all"], result["rationale"]) == (reason is None, reason)


def test_a_reference_without_fields_abstains():
    assert score({}, {"a": 1}) == {"all": None, "rationale": "The reference has no fields."}


@pytest.mark.parametrize(
    ("expected", "remedy", "works"),
    [
        ([{"a": 1}], "expected=@expected[0]", InputMapping({}, {"expected": "expected[0]"})),
        ({f"k{n}": n for n in range(99)}, "by_field=false", InputMapping({"by_field": False}, {})),
    ],
)
def test_references_that_cannot_be_scored_are_refused_with_what_works(expected, remedy, works):
    row = {"expected": expected, "actual": "{}"}
    with pytest.raises(InvalidInput) as refusal:
        BuiltinScorer(find("json_fields"), InputMapping({}, {}), row).check([Rows.of_objects([row])])
    assert remedy in str(refusal.value)
    BuiltinScorer(find("json_fields"), works, row).check([Rows.of_objects([row])])
