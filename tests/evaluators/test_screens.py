"""Runs whose references, patterns or labels would give a wrong number."""

import io

import pytest
from scoring import builtin, column, finish, records, score

from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.model.errors import InvalidInput
from marksheet.model.output_configs import Choice, OutputConfig
from marksheet.model.runs import RunRequest

SQUAD = [{"answers": {"answer_start": [3, 9], "text": ["Oslo", "Christiania"]}, "actual": "Oslo"}]
SPANS = [{"answers": [{"start": 3, "text": "Bergen"}, {"start": 9, "text": "Oslo"}], "actual": "Oslo"}]


@pytest.mark.parametrize(("rows", "path"), [(SQUAD, "answers.text"), (SPANS, "answers[*].text")])
def test_objects_against_plain_answers_are_refused_with_the_path_that_works(local, rows, path):
    for name in ("exact_match", "levenshtein_distance", "normalized_match", "token_f1", "includes", "bleu"):
        with pytest.raises(InvalidInput) as refusal:
            score(local, rows, builtin(name, expected="answers"))
        assert f"as in expected=@{path} " in str(refusal.value)
    assert column(score(local, rows, builtin("exact_match", expected=path))[1], "score") == [1]


def test_a_list_spelled_in_a_cell_is_refused_with_the_type_that_works(local):
    def run(cell, **types):
        data = io.BytesIO(f'gold,actual\n"{cell}",Oslo\n'.encode())
        upload = local.datasets.upload(data, ImportOptions(ReadOptions("rows.csv", types=types)))
        request = RunRequest("data", upload.id, [builtin("exact_match", expected="gold")])
        return column(records(local, finish(local, local.runs.start(request))), "score")

    for cell in ("['Bergen', 'Oslo']", '[""Bergen"", ""Oslo""]'):
        with pytest.raises(InvalidInput, match=r"types={'gold': 'json'}"):
            run(cell)
        assert run(cell, gold="json") == [1]
    with pytest.raises(InvalidInput, match="line 2"):
        run("['Bergen' 'Oslo']", gold="json")


def test_a_plain_answer_fails_where_others_have_the_references_shape(local):
    rows = [{"expected": {"a": 1}, "actual": actual} for actual in ("Sorry.", '{"a": 1}')] * 300
    rows.append({"expected": "[1, 2]", "actual": "3"})
    assert column(score(local, rows, builtin("exact_match"))[1], "score") == [0, 1] * 300 + [0]


@pytest.mark.parametrize("name", ["exact_match", "normalized_match"])
def test_a_late_reference_of_the_wrong_shape_is_that_rows_error(local, name):
    late = [{"text": "a"}, " ['a', 'c']", "{'text': array(['a'], dtype=object), 'start': array([3])}", []]
    rows = [{"gold": "a", "actual": "a"}] * 300 + [{"gold": gold, "actual": each} for gold in late for each in "ab"]
    results = score(local, rows, builtin(name, expected="gold"))[1]
    assert column(results, "score") == [1] * 300 + [None] * 8
    assert "expected=@gold.text" in results[300]["error"]


def test_a_stored_list_of_numbers_is_refused_against_plain_answers(local):
    rows = [{"expected": [1990, 1991], "actual": "1990"}]
    with pytest.raises(InvalidInput, match="alternatives as texts"):
        score(local, rows, builtin("exact_match"))
    rows = [{"expected": [1990, 1991], "actual": actual} for actual in ([1990, 1991], [1990], "None.")]
    assert column(score(local, rows, builtin("exact_match"))[1], "score") == [1, 0, 0]


def test_only_whole_texts_are_compared_with_objects(local):
    rows = [{"expected": {"a": "big city"}, "actual": actual} for actual in ("a city", '{"a": "big city"}')]
    assert column(score(local, rows, builtin("token_f1"))[1], "score") == [None, 1]


def test_contains_refuses_to_cut_references_at_their_commas(local):
    rows = [{"text": "Paris, France: 1", "reference": "Paris, Texas", "price": "1,250", "must_have": "paris, rome"}]
    for field in ("reference", "price"):
        with pytest.raises(InvalidInput, match=f"includes expected=@{field}"):
            score(local, rows, builtin("contains", words=field))
    assert column(score(local, rows, builtin("contains", words="must_have"))[1], "score") == [1]


def test_an_empty_pattern_is_an_error(local):
    rows = [{"text": "a", "pattern": ""}, {"text": "a", "pattern": "a"}]
    for use, name in (("regex", "pattern"), ("length", "extract")):
        with pytest.raises(InvalidInput, match="empty"):
            score(local, rows, builtin(use, literals={name: ""}))
    results = score(local, rows, builtin("regex"))[1]
    assert column(results, "score") == [None, 1] and "is empty" in results[0]["error"]


def test_fields_that_are_named_like_the_options_are_not_read_as_them(local):
    rows = [{"expected": "Oslo", "actual": "oslo", "extract": "Oslo is a city.", "rules": "Be brief."}]
    assert column(score(local, rows, builtin("normalized_match"))[1], "score") == [1]


@pytest.mark.parametrize("use", ["exact_match", "numeric_match"])
def test_labels_follow_their_scores(local, use):
    rows = [{"expected": "1", "actual": actual} for actual in "112"]
    output = OutputConfig("categorical", values=(Choice("wrong", 0), Choice("correct", 1), Choice("partly", 0.5)))
    results = score(local, rows, builtin(use, output=output))[1]
    assert [(each["label"], each["score"]) for each in results] == [("correct", 1), ("correct", 1), ("wrong", 0)]


def test_labels_whose_scores_do_not_tell_a_pass_are_refused(local):
    output = OutputConfig("categorical", values=(Choice("wrong"), Choice("correct")))
    with pytest.raises(InvalidInput, match="which is which"):
        score(local, [{"expected": "1", "actual": "1"}], builtin("exact_match", output=output))
