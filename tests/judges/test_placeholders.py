"""A prompt that would not show the judge a row's values is refused, however it arrives."""

import pytest
from judges.provider import in_turn, verdict
from scoring import publish, score

from marksheet.client.drafts import link_specs
from marksheet.client.expressions import parse_expression
from marksheet.evaluators.judge.template import format_of
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Judge, Message
from marksheet.model.links import InputMapping, LinkChange, LinkSpec
from marksheet.model.output_configs import Choice, OutputConfig
from marksheet.model.runs import Preview

ROWS = [{"question": "Why?", "response": "Because.", "model reply": "So.", "draft": "As.", "x": 1}]
LABELS = OutputConfig("categorical", values=(Choice("good", 1), Choice("bad", 0)))
REFUSED = [
    ("MUSTACHE", "{{question}} {response}", r"sent '\{response\}'.*Write \{\{response\}\}"),
    ("MUSTACHE", "{{question}} { draft }", "draft"),
    ("MUSTACHE", "{{question}} {Draft}", "Draft"),
    ("MUSTACHE", "{{question}} {drafts}", "drafts"),
    ("MUSTACHE", "{{question}} {draft.text}", "draft.text"),
    ("MUSTACHE", "{{question}} {model reply}", "model reply"),
    ("MUSTACHE", "{{question}} {{draft}", "draft"),
    ("MUSTACHE", "{{question}}\\n{draft}", "draft"),
    ("MUSTACHE", "{{#question}}{draft}{{/question}}", "draft"),
    ("MUSTACHE", "{{question}} ${draft}", "draft"),
    ("MUSTACHE", "{{question}} $draft", "draft"),
    ("MUSTACHE", "{{question}} {answer}", "answer"),
    ("F_STRING", "{question} {{draft}}", r"Write \{draft\}"),
    ("F_STRING", "{question} {draft!r}", r"Write \{draft\}"),
    ("F_STRING", "{question} {x:.2f}", r"Write \{x\}"),
    ("F_STRING", "{question} %(draft)s", "draft"),
    ("MUSTACHE", "Is it good?", "nothing of a row"),
    ("MUSTACHE", "Is it good? {{! response }}", "nothing of a row"),
    ("MUSTACHE", "{{#typo}}{{.}}{{/typo}}", "nothing of a row"),
    ("F_STRING", "Is it good?", "nothing of a row"),
    ("NONE", "{{response}}", "nothing of a row"),
]


def spec(style, text, name="judge", **mapping):
    return LinkSpec(name, Judge((Message("user", text),), "mock/m", style), InputMapping(**mapping), LABELS)


def test_every_use_of_such_a_prompt_is_refused_before_any_call(judged, provider):
    publish(judged, ROWS)
    link = judged.links.attach("data", spec("MUSTACHE", "{{response}}", "stored"))
    literal = spec("MUSTACHE", "{{response}}", literal_mapping={"response": "the same"})
    for bad, words in [*((spec(style, text), words) for style, text, words in REFUSED), (literal, "nothing of a row")]:
        for use, arguments in [
            (judged.links.attach, ("data", bad)),
            (judged.links.update, (link.id, LinkChange(definition=bad.definition, mapping=bad.mapping))),
            (judged.runs.preview, (Preview(bad, objects=ROWS),)),
            (judged.judges.render, (Preview(bad, dataset="data"),)),
            (score, (judged, None, bad)),
        ]:
            with pytest.raises(InvalidInput, match=words):
                use(*arguments)
    assert provider.calls == []


def test_a_stored_prompt_is_refused_once_its_placeholder_names_a_field(judged, provider):
    publish(judged, [{"question": "Why?"}])
    judged.links.attach("data", spec("MUSTACHE", "{{question}} {draft}"))
    with pytest.raises(InvalidInput, match="draft"):
        score(judged, ROWS)


def test_a_mapped_name_is_a_field_too(judged):
    expression = "judge model=mock/m labels=y,n prompt='{{question}} {said}' said=@draft"
    with pytest.raises(InvalidInput, match=r"Write \{\{said\}\}"):
        score(judged, ROWS, *link_specs(judged, [parse_expression(expression)]))


def test_braces_that_are_no_placeholder_are_sent_as_they_stand(judged, provider):
    provider.script = in_turn(verdict("good"))
    text = r' Reply {"response": 1} or {verdict}, with \boxed{answer}, \frac{1}{x}, $x$, {} and {good, bad}.'
    score(judged, ROWS, spec("MUSTACHE", "{{response}}" + text))
    assert provider.asked() == ["Because." + text]


def test_doubled_braces_around_json_do_not_make_a_prompt_mustache():
    texts = ["{a}", '{a} {{"b": 1}}', '{a} {{\n  "b": 1}}', "{a} {{'b': 1}}", "{{a}}", '{{"b": {{ a }}}}']
    assert [format_of(["Be fair.", text]) for text in texts] == ["F_STRING"] * 4 + ["MUSTACHE"] * 2
