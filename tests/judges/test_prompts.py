"""Templates, ready-made judges and the pairwise judge."""

import json

import pytest
from judges.provider import Says, in_turn, verdict
from scoring import score
from support import shared

from marksheet.client.drafts import link_specs
from marksheet.client.expressions import parse_expression
from marksheet.evaluators.judge import template
from marksheet.evaluators.judge.ready import READY
from marksheet.model.errors import InvalidInput, RowError

ROW = {"a": "<&>{{b}}{b}", "b": 0, "o": {"k": ["x", "y"]}, "docs": [{"t": "p"}, {"t": "q"}], "none": None, "no": []}


def specs(service, *expressions):
    return link_specs(service, list(map(parse_expression, expressions)))


@pytest.mark.parametrize(
    ("style", "text", "expected"),
    [
        ("MUSTACHE", "{{a}} {{{a}}} {{ b }}", "<&>{{b}}{b} <&>{{b}}{b} 0"),
        ("MUSTACHE", "{{o.k.0}}{{o.k[-1]}}{{! aside }}", "xy"),
        ("MUSTACHE", "{{#docs}}{{t}}{{b}};{{/docs}}{{#o.k}}{{.}}{{/o.k}}", "p0;q0;xy"),
        ("MUSTACHE", "{{#none}}x{{/none}}{{^no}}nothing{{/no}}", "nothing"),
        ("F_STRING", "{a} {o.k[1]}", "<&>{{b}}{b} y"),
        ("F_STRING", '{{"n": {b}}}', '{"n": 0}'),
        ("F_STRING", '{b} as {"x": {"y": 1}}', '0 as {"x": {"y": 1}}'),
        ("NONE", "{{a}} {b}", "{{a}} {b}"),
    ],
)
def test_templates_render(style, text, expected):
    assert template.render(template.parse(text, style), [ROW]) == expected


@pytest.mark.parametrize("text", ["{{nope}}", "{{none}}", "{{o.nope}}", "{{o.k.2}}", "{{#docs}}{{u}}{{/docs}}"])
def test_a_variable_that_does_not_resolve_is_an_error(text):
    with pytest.raises(RowError, match="missing or null"):
        template.render(template.parse(text, "MUSTACHE"), [ROW])


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("judge model=mock/m labels=y,n prompt={{#text}}", "never closed"),
        ("judge model=mock/m labels=y,n prompt={{/text}}", "not open"),
        ("judge model=mock/m labels=y,n prompt={{>text}}", "not supported"),
        ("judge model=mock/m labels=y,n prompt={{txet}}", "txet"),
        ("judge model=mock/m labels=y,n prompt=$text", "nothing of a row"),
        ("judge model=mock/m labels=y:1,n prompt={text}", "only some labels"),
        ("judge model=mock/m prompt={text}", "two labels"),
        ("judge model=mock/m labels=y,n", "needs a prompt"),
        ("safety response=@text", "needs a model"),
        ("safety response=@text model=m", "connection/model"),
        ("safety response=@text model=mokc/m", "does not exist"),
        ("safety response=@text model=mock/m repeats=0", "repeats"),
        ("pairwise model=mock/m prompt={text}", "pairwise prompt"),
    ],
)
def test_a_judge_that_cannot_work_is_refused_before_any_call(judged, provider, expression, words):
    with pytest.raises(InvalidInput, match=words):
        score(judged, [{"text": "x"}], *specs(judged, expression))
    assert provider.calls == []


def test_every_ready_made_judge_runs_and_no_text_is_cut_short(judged, provider):
    def first_label(call):
        label = call.body["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"][0]
        # The mock's fixed count of tokens would say that these long prompts were cut.
        return Says(verdict(label).text, counted=False)

    provider.script = first_label
    row = dict.fromkeys(["question", "reference", "context", "response", "a", "b"], "word " * 50_000)
    _, results = score(judged, [row], *specs(judged, *(f"{name} model=mock/m" for name in READY)))
    assert [each["label"] for each in results] == ["correct", "faithful", "relevant", "safe", "refused", "inconsistent"]
    assert all(row["a"] in text for text in provider.asked())


@pytest.mark.parametrize(
    ("answers", "label", "share"),
    [
        (("first", "second"), "a", 1),
        (("second", "first"), "b", 0),
        (("tie", "tie"), "tie", 0.5),
        (("first", "first"), "inconsistent", 0.5),
        (("first", "tie"), "inconsistent", 0.75),
    ],
)
def test_the_two_orders_are_reconciled(judged, provider, answers, label, share):
    provider.script = lambda call: verdict(answers[call.text == "BA"])
    _, [result] = score(judged, [{"a": "A", "b": "B"}], *specs(judged, "pairwise model=mock/m prompt={a}{b}"))
    assert (result["label"], result["score"]) == (label, share)


def test_a_pair_with_one_unreadable_order_is_an_error(judged, provider):
    provider.script = in_turn(verdict("first"), verdict("neither"))
    _, [result] = score(judged, [{"a": "A", "b": "B"}], *specs(judged, "pairwise model=mock/m prompt={a}{b}"))
    assert (result["score"], "not offered" in result["error"]) == (None, True)


@pytest.mark.parametrize(("model", "agreed", "first"), [("GPT-4/Vanilla", 95, 101), ("Falcon/CoT", 14, 186)])
def test_replaying_llmbar_gives_its_agreement_between_orders(judged, provider, model, agreed, first):
    stored = json.loads(shared(f"data/llmbar/evaluators/{model}/result.json").read_text(encoding="utf-8"))
    answers = {}
    for row in stored:
        for swapped, (shown, other) in ((False, "12"), (True, "21")):
            winner = row["results"][-1][f"swap = {swapped}"]["winner"]
            prompt = "|".join([row["input"], row[f"output_{shown}"], row[f"output_{other}"]])
            answers[prompt] = verdict("first" if winner == shown else "second")
    provider.script = lambda call: answers[call.text]
    expression = "pairwise model=mock/m prompt={{input}}|{{a}}|{{b}} a=@output_1 b=@output_2"
    usage = score(judged, stored, *specs(judged, expression))[0].executions[0].usage
    assert (usage.calls, usage.compared, usage.agreed, usage.first) == (200, 100, agreed, first)
