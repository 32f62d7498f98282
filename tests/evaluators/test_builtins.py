import json
import math
import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import read_jsonl, shared

from marksheet.datasets.rows import Rows
from marksheet.evaluators.builtin import find
from marksheet.evaluators.mapping import check_supplied, resolve, typed
from marksheet.model.errors import InvalidInput, RowError
from marksheet.model.links import InputMapping


def scores(name, objects, literals=None, paths=None):
    definition, rows, fields = find(name), Rows.of_objects(objects), list(objects[0])
    mapping = typed(InputMapping(literals or {}, paths or {}), definition.inputs, fields)
    check_supplied(mapping, definition.inputs, fields, [rows])
    columns, constants, errors = resolve(rows, mapping, definition.inputs, fields)
    if errors:
        raise RowError(errors[0])
    function = definition.bind(constants, list(columns))
    return list(map(function, *columns.values())) if columns else [function()]


def score(name, **inputs):
    return scores(name, [inputs])[0]


@pytest.mark.parametrize("literal", [(), ("words", "pattern", "expected"), None], ids=["fields", "mixed", "literals"])
def test_every_case_recorded_from_phoenix_agrees(literal):
    for case in read_jsonl(Path(__file__).with_name("builtin_cases.jsonl")):
        literals = {name: value for name, value in case["inputs"].items() if literal is None or name in literal}
        row = {"id": 1} | {name: value for name, value in case["inputs"].items() if name not in literals}
        try:
            [result] = scores(case["evaluator"], [row], literals)
            found = (float(result), json.dumps(result) if type(result) is bool else None, False)
        except (InvalidInput, RowError):
            found = (None, None, True)
        assert found == (case["score"], case["label"], case["error"]), case


def test_contains_takes_a_list_whose_items_may_have_commas():
    assert score("contains", text="I have 1 apple", words=["1,000"]) is False
    assert score("contains", text="Total: 1,000", words=["1,000", "TOTAL"], require_all=True) is True
    assert score("contains", text="anything", words=[""]) is False


def test_exact_match_ignores_case_only_when_asked():
    assert score("exact_match", expected="Paris", actual="paris") is False
    assert score("exact_match", expected="Paris", actual="paris", case_sensitive=False) is True


def test_a_bad_pattern_in_a_row_is_that_rows_error():
    assert score("regex", text="order 66", pattern=r"\d+") is True
    with pytest.raises(RowError, match="not a valid regular expression"):
        score("regex", text="x", pattern="(")


@given(st.text("abÉé🙂", max_size=90), st.text("abÉé🙂", max_size=90))
def test_levenshtein_distance_agrees_with_the_textbook_table(expected, actual):
    row = list(range(len(actual) + 1))
    for i, left in enumerate(expected, 1):
        above, row = row, [i]
        for j, right in enumerate(actual):
            row.append(min(above[j] + (left != right), above[j + 1] + 1, row[j] + 1))
    assert score("levenshtein_distance", expected=expected, actual=actual) == row[-1]


def test_json_distance_equates_1_with_1_point_0_and_refuses_nan():
    assert score("json_distance", expected={"a": [1, True]}, actual='{"a": [1.0, 1], "b": 0}') == 2
    assert score("json_distance", expected=[10**30], actual=f"[{10**30 + 1}]") == 1
    with pytest.raises(RowError, match="'actual' is not JSON"):
        score("json_distance", expected=1, actual="NaN")


@pytest.mark.parametrize(
    ("model", "correct"),
    [("6b_finetuning", 286), ("6b_verification", 515), ("175b_finetuning", 458), ("175b_verification", 742)],
)
def test_numeric_match_reproduces_the_gsm8k_flags(model, correct):
    rows = read_jsonl(shared("data/gsm8k/example_model_solutions.jsonl"))
    found = scores("numeric_match", rows, paths={"actual": f"{model}.solution", "expected": "ground_truth"})
    found = [result["score"] for result in found]
    assert sum(found) == correct
    assert found == [row[model]["is_correct"] for row in rows]


@pytest.mark.parametrize(
    ("expected", "actual", "tolerance", "passes"),
    [
        (1234.5, "First 7, then $1,234.50.", 0, True),
        (3, "1,2,3", 0, False),
        (-5, "it is -$5", 0, True),
        (5, "it is −5", 0, False),
        (5, "pages 3-5", 0, False),
        (0.5, "about .5", 0, True),
        (5, "wait...5", 0, True),
        (1e-7, "0.0000001", 0, True),
        (10**30, str(10**30 + 1), 0, False),
        (1, "1.1", 0.1, True),
        (1, "1.11", 0.1, False),
        (1, "no idea", 0, False),
    ],
)
def test_numeric_match(expected, actual, tolerance, passes):
    assert score("numeric_match", expected=expected, actual=actual, tolerance=tolerance)["score"] == passes


def test_a_reference_without_a_number_is_an_error():
    with pytest.raises(RowError, match="'expected' has no number"):
        score("numeric_match", expected="none", actual="1")


def test_normalized_match():
    assert score("normalized_match", expected=["Lyon", "Eiffel Tower"], actual=" The  eiffel tower!") is True
    assert score("normalized_match", expected="theatre", actual="atre") is False


def test_token_f1():
    # Precision 2/4 and recall 2/3 against the second reference.
    assert score("token_f1", expected=["dog", "the black cat sat"], actual="A cat cat sat down.") == pytest.approx(
        4 / 7
    )
    assert scores("token_f1", [{"expected": "the", "actual": ""}], {"rules": "squad"}) == [1]
    assert score("token_f1", expected="cat", actual="") == 0


@pytest.mark.parametrize(("measure", "count"), [("characters", 9), ("words", 3), ("lines", 2)])
def test_length(measure, count):
    assert score("length", text="a  bc\n🙂é\n", measure=measure) == count


def test_json_valid():
    schema = {"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    assert score("json_valid", text='{"n": 1}', schema=schema) is True
    assert score("json_valid", text='{"n": "1"}', schema=json.dumps(schema))["rationale"].startswith("$['n']: ")
    assert score("json_valid", text="1", schema=False)["label"] == "false"
    assert score("json_valid", text="```json\n[1]\n```\n", allow_fence=True, schema=None) is True
    for text in ("```json\n[1]\n```", "NaN", "", "[1,]", "[" * 100_000):
        assert score("json_valid", text=text)["score"] == 0


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_json_valid_fetches_nothing(tmp_path, keyword):
    (tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for uri in (f"http://127.0.0.1:{server.getsockname()[1]}/schema.json", (tmp_path / "schema.json").as_uri()):
            with pytest.raises(InvalidInput, match="not a valid JSON Schema"):
                scores("json_valid", [{"text": "1"}], {"schema": {keyword: uri}})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_rouge():
    texts = {"expected": ["no", "police killed the gunman"], "actual": "the gunman police killed"}
    # All 4 words, 2 of 3 pairs, and a common subsequence of 2 words in 4.
    found = [score("rouge", **texts, rouge_type=type_) for type_ in ("rouge1", "rouge2", "rougeL", "rougeLsum")]
    assert found == pytest.approx([1, 2 / 3, 0.5, 0.5])
    assert score("rouge", expected="killing", actual="killed", use_stemmer=True) == 1


@pytest.mark.parametrize(
    ("expected", "actual", "shared"),
    [
        ("Заказ уже в пути", "заказ ещё в пути", 3 / 4),
        ("Да, 1", "Нет, 1", 1 / 2),
        ("订单已发货", "订单未发货。", 4 / 5),
        ("किताब अच्छी", "किताब बुरी", 1 / 2),
        ("it's a café", "It\u2019s a cafe\u0301", 1),
    ],
)
def test_rouge_counts_words_of_any_script(expected, actual, shared):
    assert score("rouge", expected=expected, actual=actual, rouge_type="rouge1") == pytest.approx(shared)


def test_bleu():
    # The n-gram precisions are 4/5, 3/4, 2/3 and 1/2, and the text has 5 words to the reference's 6.
    expected = math.exp(1 - 6 / 5) * (1 / 5) ** 0.25
    assert score("bleu", expected="a b c d e f", actual="a b c d x") == pytest.approx(expected)
    assert score("bleu", expected=["no", "A b"], actual="a b", case_sensitive=False) == 1


@pytest.mark.parametrize("edits", [31, 32, 33, 200])
def test_levenshtein_distance_is_exact_past_the_near_match_shortcut(edits):
    assert score("levenshtein_distance", expected="ab" * edits, actual="ac" * edits) == edits
