"""The field that a refused mapping offers."""

import pytest

from marksheet.datasets.rows import Rows
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import check_supplied
from marksheet.model.errors import InvalidInput
from marksheet.model.links import InputMapping


@pytest.mark.parametrize(
    ("name", "path", "offer"),
    [
        ("expected", "golds", "expected=@gold."),
        ("expected", "model reply2", 'expected=@"model reply".'),
        ("expected", "zzz", "expected=@FIELD."),
        ("expected", None, "expected=@FIELD."),
        ("text", None, "text=@response."),
    ],
)
def test_the_field_offered_is_the_nearest_and_never_an_output_for_a_reference(name, path, offer):
    mapping = InputMapping({}, {name: path} if path else {})
    with pytest.raises(InvalidInput) as refusal:
        check_supplied(mapping, [Input(name)], ["id", "actual", "response", "gold", "model reply"], [])
    assert offer in str(refusal.value) and str(refusal.value).count("=@") == 1


def test_a_mistyped_nested_field_is_offered_its_neighbour():
    rows = Rows.of_objects([{"meta": {"gold": 1, "topic": "a"}}])
    with pytest.raises(InvalidInput, match=r"expected=@meta\.gold\."):
        check_supplied(InputMapping({}, {"expected": "meta.golds"}), [Input("expected")], ["meta"], [rows])


@pytest.mark.parametrize(
    ("row", "path", "offer"),
    [
        (
            {"attributes": {"output.value": 1, "output": {"values": 2}}},
            "attributes.output.value",
            'attributes["output.value"]',
        ),
        ({"attributes": '{"a.0.b": "{\\"c\\": [1]}"}'}, "attributes.a.0.b.c[0]", 'attributes["a.0.b"].c[0]'),
        ({"output.value": '{"city": 1}'}, "output.value.city", '$["output.value"].city'),
    ],
)
def test_a_key_with_dots_is_offered_in_a_form_that_works(row, path, offer):
    batches = [Rows.of_objects([dict.fromkeys(row)]), Rows.of_objects([row])]
    with pytest.raises(InvalidInput) as refusal:
        check_supplied(InputMapping({}, {"x": path}), [Input("x")], row, batches)
    assert str(refusal.value).endswith(f"x=@{offer}.")
    check_supplied(InputMapping({}, {"x": offer}), [Input("x")], row, batches)
