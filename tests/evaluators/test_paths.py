import json
import re

import jsonpath_rfc9535
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared

from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping
from marksheet.evaluators.inputs import Input
from marksheet.model.errors import InvalidInput
from marksheet.model.links import InputMapping

INPUTS = [Input("x")]
NO_MATCH = object()
ROW = {
    "input": {"user-id": 7, "chat-log": [{"said-by": "ann", "n": 1.5}, {"said-by": "bo", "n": 2}]},
    "Final answer": {"text": "yes"},
    "a.b": "dotted",
    "a": {"b": "nested"},
    "6b_model": {"solution": "42"},
    "score [0-1]": 0.5,
    "$price": 3,
    "limit": 2,
}


def look_up(path, row):
    saved = mapping.typed(InputMapping(path_mapping={"x": path}), INPUTS, row)
    resolved = mapping.resolve(Rows.of_objects([row]), saved, INPUTS, row)
    return NO_MATCH if resolved.errors else resolved.columns["x"][0]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("input.user-id", 7),
        ("$.input.user-id", 7),
        ("['input'][\"user-id\"]", 7),
        ("Final answer.text", "yes"),
        ("a.b", "dotted"),
        ("$.a.b", "nested"),
        ("6b_model.solution", "42"),
        ("score [0-1]", 0.5),
        ("$price", 3),
        ("$", ROW),
        ("input.chat-log[-2].said-by", "ann"),
        ("input.chat-log[*].said-by", ["ann", "bo"]),
        ("..said-by", ["ann", "bo"]),
        ("input.chat-log[?@.n == 1.5].said-by", ["ann"]),
        ("input.chat-log[?@.n == $.limit].said-by", ["bo"]),
        ("input.chat-log[5:]", []),
        ("input.chat-log[2]", NO_MATCH),
        ("input.chat-log[-3]", NO_MATCH),
        ("a.b[0]", NO_MATCH),
        ("$[0]", NO_MATCH),
    ],
)
def test_paths_and_shorthands(path, value):
    assert look_up(path, ROW) == value


@pytest.mark.parametrize("path", ["", "$.a[", "a.", "a..", "a[01]", "@a", "a[?@.b ==]", "a[" + "9" * 5000 + "]"])
def test_a_malformed_path_is_refused_by_name(path):
    with pytest.raises(InvalidInput, match=r"Input 'x': .* is not a valid path"):
        look_up(path, ROW)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("input.user-id", {"input"}),
        ("input.chat-log[?@.n == '$'].n", {"input"}),
        ("['a','limit']", {"a", "limit"}),
        ("input.chat-log[?@.n == $.limit]", None),
        ("..n", None),
        ("$", None),
    ],
)
def test_only_the_fields_on_a_path_are_needed(path, fields):
    assert mapping.needed_fields(InputMapping(path_mapping={"x": path}), INPUTS, ROW) == fields


def test_descent_reaches_as_deep_as_a_datapoint_may_nest():
    value = {"leaf": 1}
    for _ in range(190):
        value = {"a": value}
    assert look_up("..leaf", value) == [1]


def test_the_compliance_suite_passes_through_the_mapping():
    from jsonpath_rfc9535 import compile

    cases = json.loads(shared("data/jsonpath-cts/cts.json").read_bytes())["tests"]
    assert len(cases) == 703
    accepted = []
    for case in cases:
        selector = case["selector"]
        if case.get("invalid_selector"):
            try:
                look_up(selector, {"field": 1})
                accepted.append(selector)
            except InvalidInput:
                pass
            continue
        document = case["document"]
        # A datapoint is an object, so any document is also tried one level down.
        nested = re.sub(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|\$""", lambda m: m[1] or "$['doc']", selector)
        tries = [(nested, {"doc": document})] + [(selector, document)] * isinstance(document, dict)
        for path, row in tries:
            found = look_up(path, row)
            if compile(selector).singular_query():
                found = [] if found is NO_MATCH else [found]
            allowed = case.get("results") or [case["result"]]
            assert json.dumps(found) in map(json.dumps, allowed), case["name"]
    assert accepted == ["$.1"]


def test_a_filter_takes_the_value_and_count_of_a_scalar():
    row = {"a": [1, "two", [3]]}
    assert look_up("a[?value(@) == 'two']", row) == ["two"]
    assert look_up("a[?count(@) == 1]", row) == row["a"]


@pytest.mark.parametrize("path", ["a[*]" + ".a" * 2000, "a[?match(@, '\ud800')]"], ids=["long", "surrogate"])
def test_a_path_that_cannot_be_followed_is_refused(path):
    with pytest.raises(InvalidInput, match="not a valid path"):
        look_up(path, {"a": ["x"]})


KEYS = st.sampled_from("ab")
TREES = st.recursive(
    st.sampled_from(["x", "1", 1, True, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)
FAN_OUT = st.sampled_from(["[*]", "[?@.a == 'x']", "[?@['b'] == '1']", "[?@.a != 'x']", "[?@.a.b == 'x']"])


@given(st.dictionaries(KEYS, TREES), FAN_OUT, st.lists(FAN_OUT | st.sampled_from([".a", ".b", "[0]"]), max_size=2))
def test_paths_that_are_followed_by_column_give_what_the_library_gives(row, first, rest):
    path = f"$.a{first}{''.join(rest)}"
    assert repr(look_up(path, row)) == repr(jsonpath_rfc9535.find(path, row).values())


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("out.city", "Oslo"),
        ("out.calls[0].arguments.n", 1),
        ("out.calls[*].arguments.n", [1, 2]),
        ("out.calls[1:].arguments.n", [2]),
        ("out.calls[?@.arguments.n > 1].name", ["b"]),
        ("out.calls[?@.name == 'a'].arguments", ['{"n": 1}']),
        ("out..name", ["a", "b"]),
        ("ids[*]", [3, 4]),
        ("ids", " [3, 4]"),
        ("cut.a", NO_MATCH),
        ("out.city[0]", NO_MATCH),
    ],
)
def test_a_path_goes_into_json_text(path, value):
    calls = [{"name": "a", "arguments": '{"n": 1}'}, {"name": "b", "arguments": '{"n": 2}'}]
    assert (
        look_up(path, {"out": json.dumps({"city": "Oslo", "calls": calls}), "ids": " [3, 4]", "cut": '{"a": 1'})
        == value
    )
