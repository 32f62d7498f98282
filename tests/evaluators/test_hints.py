"""The field that a refused mapping offers."""

import pytest

from marksheet.datasets.rows import Rows
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import check_supplied
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import InputMapping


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
