import copy
import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marksheet.datasets import arrays, blocks
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.evaluators.builtin import find
from marksheet.evaluators.inputs import Input, schema_of
from marksheet.evaluators.mapping import check_supplied, needed_fields, resolve, typed
from marksheet.model.datasets import DatasourceFacts
from marksheet.model.errors import InvalidInput
from marksheet.model.links import InputMapping

TEXT = [Input("text", "text")]
EXACT = find("exact_match").inputs


def resolved(objects, inputs=TEXT, literals=None, **paths):
    fields = dict.fromkeys(name for row in objects for name in row)
    return resolve(Rows.of_objects(objects), InputMapping(literals or {}, paths), inputs, fields)


def test_a_literal_wins_then_a_path_then_a_field_of_the_same_name():
    rows = [{"text": "field", "other": "path"}]
    assert resolved(rows, literals={"text": 5}, text="other") == ({}, {"text": "5"}, {})
    assert resolved(rows, text="other") == ({"text": ["path"]}, {}, {})
    assert resolved(rows) == ({"text": ["field"]}, {}, {})


def test_a_singular_path_gives_only_its_value_or_an_error():
    assert resolved([{"m": ["x", "y"]}], text="$.m[-1]").columns == {"text": ["y"]}
    assert resolved([{"o": {"s": "A", "label": "B"}}], text="$.o.s").columns == {"text": ["A"]}
    assert resolved([{"m": []}], text="$.nope").errors == {0: "Input 'text' (path '$.nope') is missing from this row."}


def test_rows_that_lack_the_field_are_errors_and_the_rest_are_not():
    result = resolved([{"text": "a"}, *[{"other": 1}] * 5, {"text": "b"}])
    assert list(result.errors) == [1, 2, 3, 4, 5]
    assert result.columns["text"][::6] == ["a", "b"]


def test_values_become_json_text_but_null_is_an_error():
    result = resolved([{"text": value} for value in ["", 1, 1.0, True, {"b": 1, "a": ["é"]}, None]])
    assert result.columns["text"][:5] == ["", "1", "1.0", "true", '{"a": ["é"], "b": 1}']
    assert result.errors == {5: "Input 'text' (path 'text') must be text, but is null."}


def test_csv_cells_stay_as_typed_only_for_text():
    block = blocks.from_columns({"n": blocks.Column(arrays.texts(["1.50"]), "cells", frozenset({"float"}))}, 1)
    rows = Rows.of([StoredBlock(block.narrow, block.wide, DatasourceFacts(typed_cells=("n",)), 0)])
    inputs = [Input("text", "text"), Input("value", "any")]
    result = resolve(rows, InputMapping({}, {"text": "n", "value": "n"}), inputs, ["n"])
    assert result.columns == {"text": ["1.50"], "value": [1.5]}


def test_an_absent_optional_input_takes_its_default_but_null_is_not_absent():
    inputs = [Input("a", "any", "default"), Input("b", "bool", False), Input("c", "text", None)]
    result = resolved([{"a": None, "c": None}, {"c": "x"}], inputs)
    assert result == ({"a": [None, "default"], "c": [None, "x"]}, {"b": False}, {})


def test_a_text_field_is_passed_on_without_a_copy():
    rows = Rows.of_objects([{"text": "a"}, {"text": "b"}])
    assert resolve(rows, InputMapping(), TEXT, ["text"]).columns["text"] is rows.values("text", as_typed=True)


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(max_size=3), st.lists, max_leaves=3)


@given(
    st.lists(st.fixed_dictionaries({"id": st.just(1)}, optional={"x": VALUES}), min_size=1, max_size=5),
    st.sampled_from(["text", "texts", "any", "bool", "number"]),
)
def test_a_row_resolves_the_same_alone_as_in_a_batch_and_the_rows_are_untouched(objects, type_):
    inputs, rows = [Input("x", type_)], Rows.of_objects(objects)
    before = copy.deepcopy([rows.values("x"), rows.values("x", as_typed=True)])
    together = resolve(rows, InputMapping(), inputs, ["id", "x"])
    assert [rows.values("x"), rows.values("x", as_typed=True)] == before
    for index, row in enumerate(objects):
        alone = resolved([row], inputs)
        assert alone.errors.get(0) == together.errors.get(index)
        assert alone.errors or repr(alone.columns["x"][0]) == repr(together.columns["x"][index])


@pytest.mark.parametrize(
    ("name", "literals", "message"),
    [
        ("exact_match", {"caseSensitive": True}, "no input 'caseSensitive'. Did you mean 'case_sensitive'"),
        ("exact_match", {"case_sensitive": "true"}, "'case_sensitive' must be true or false, but is 'true'"),
        ("exact_match", {"expected": None}, "'expected' must be text, but is null"),
        ("exact_match", {"expected": datetime.date(2020, 1, 1)}, "must be a JSON value"),
        ("exact_match", {"expected": "\ud800"}, "must be a JSON value"),
        ("json_distance", {"expected": [float("nan")]}, "must be a JSON value"),
        ("regex", {"pattern": "("}, "'pattern' is '\\(', which is not a valid regular expression"),
        ("length", {"measure": "tokens"}, "must be one of characters, words, lines"),
        ("numeric_match", {"tolerance": -1}, "must be 0 or more"),
        ("numeric_match", {"tolerance": True}, "must be a number"),
        ("token_f1", {"expected": []}, "at least one reference"),
        ("json_valid", {"schema": {"type": "thing"}}, "not a valid JSON Schema"),
    ],
)
def test_a_bad_literal_is_refused_on_save(name, literals, message):
    with pytest.raises(InvalidInput, match=message):
        typed(InputMapping(literals), find(name).inputs, [])


@pytest.mark.parametrize(
    ("type_", "word", "value"),
    [
        ("text", "42", "42"),
        ("bool", "False", False),
        ("number", "3", 3),
        ("number", ".5", 0.5),
        ("any", '{"a": 1}', {"a": 1}),
        ("any", "hello", "hello"),
        ("texts", "1.50", "1.50"),
        ("texts", '["1,000", "b"]', ["1,000", "b"]),
    ],
)
def test_words_are_typed_by_their_input(type_, word, value):
    saved = typed(InputMapping(), [Input("x", type_)], [], {"x": word})
    assert repr(saved.literal_mapping) == repr({"x": value})


def test_a_word_that_names_a_field_is_taken_for_a_forgotten_at_sign():
    with pytest.raises(InvalidInput, match=r"actual=@response.*`literals`"):
        typed(InputMapping(), EXACT, ["response"], {"actual": "response"})
    assert typed(InputMapping({"actual": "response"}), EXACT, ["response"]).literal_mapping == {"actual": "response"}


def test_an_open_ended_evaluator_takes_any_input():
    saved = typed(InputMapping({}, {"answer": "o.s"}), [], ["o"], {"k": "2"}, open_ended=True)
    assert needed_fields(saved, [], ["o", "p"]) == {"o"}
    assert resolve(Rows.of_objects([{"o": {"s": 1}}]), saved, [], ["o"]) == ({"answer": [1]}, {"k": 2}, {})


def batches(*objects):
    yield from (Rows.of_objects([row]) for row in objects)
    pytest.fail("a batch was read needlessly")


def test_an_input_that_no_row_can_supply_is_refused_with_the_remedy():
    with pytest.raises(InvalidInput, match=r"actual=@response.*id, expected, response"):
        check_supplied(InputMapping(), EXACT, ["id", "expected", "response"], batches())
    with pytest.raises(InvalidInput, match="'case_sensitive' is mapped to 'strict', which no row has"):
        check_supplied(InputMapping({}, {"case_sensitive": "strict"}), EXACT, ["expected", "actual"], batches())
    with pytest.raises(InvalidInput, match=r"mapped to 'o\.t', which no row has"):
        check_supplied(InputMapping({}, {"text": "o.t"}), TEXT, ["o"], [Rows.of_objects([{"o": {"s": 1}}])])


def test_rows_are_read_only_until_one_supplies_a_nested_path():
    check_supplied(InputMapping(), TEXT, ["text"], batches())
    check_supplied(InputMapping({}, {"text": "o[*]"}), TEXT, ["o"], batches())
    check_supplied(InputMapping({}, {"text": "o.s"}), TEXT, ["o"], batches({"o": {}}, {"o": {"s": 1}}))


def test_inputs_have_a_json_schema():
    inputs = [Input("a", "text", description="A."), Input("b"), Input("c", "number", None)]
    assert schema_of(inputs) == {
        "type": "object",
        "properties": {
            "a": {"type": "string", "description": "A."},
            "b": {},
            "c": {"type": ["number", "null"], "default": None},
        },
        "required": ["a", "b"],
    }
