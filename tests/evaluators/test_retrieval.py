"""Ranking measures, against trec_eval's published figures and ir-measures."""

import json
from collections import defaultdict

import ir_measures
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ir_measures import AP, RR, P, R, Success, nDCG
from support import cli_json, shared, write_jsonl

from marksheet.datasets.rows import Rows
from marksheet.evaluators.builtin import find
from marksheet.evaluators.builtin.scorer import BuiltinScorer
from marksheet.evaluators.mapping import check_supplied, resolve
from marksheet.model.errors import InvalidInput, RowError
from marksheet.model.links import InputMapping

MEASURES = {"precision": P, "recall": R, "ndcg": nDCG, "map": AP, "mrr": RR, "hit": Success}
DOCUMENTS = st.sampled_from("abcdefghijkl")


def score(retrieved, relevant, k=10):
    return find("retrieval").bind({"k": k}, ["retrieved", "relevant"])(retrieved, relevant)


def test_the_command_gives_the_figures_of_trec_eval():
    rows = defaultdict(lambda: {"retrieved": [], "relevant": {}, "graded": {}})
    results = [line.split() for line in shared("data/trec/results.test").read_text().splitlines()]
    for topic, _, document, *_ in sorted(results, key=lambda line: (float(line[4]), line[2]), reverse=True):
        rows[topic]["retrieved"].append(document)
    for field, name in (("relevant", "qrels.test"), ("graded", "qrels.rel_level")):
        for topic, _, document, grade in map(str.split, shared(f"data/trec/{name}").read_text().splitlines()):
            rows[topic][field][document] = int(grade)
    unanswerable = {"retrieved": ["a"], "relevant": [], "graded": {"a": 0}}
    links = ["name=ten", "name=hundred k=100", "name=g10 relevant=@graded", "name=g100 relevant=@graded k=100"]
    file = write_jsonl("trec.jsonl", [*rows.values(), unanswerable])
    run = cli_json("run", file, *(word for link in links for word in ("-e", f"retrieval {link}")))
    means = {each["name"]: round(each["mean"], 4) for each in run["evaluators"]}
    assert [means[f"ten.{key}"] for key in MEASURES] == [0.3, 0.0317, 0.3016, 0.0259, 0.3889, 0.6667]
    assert [means[f"hundred.{key}"] for key in MEASURES] == [0.2467, 0.498, 0.3916, 0.1622, 0.4064, 1]
    assert (means["g10.ndcg"], means["g100.ndcg"]) == (0.2656, 0.3577)
    assert {(each["scored"], each["abstained"]) for each in run["evaluators"]} == {(3, 1)}


@given(
    st.lists(DOCUMENTS, min_size=1, max_size=16),
    st.dictionaries(DOCUMENTS, st.integers(-1, 4)).filter(lambda grades: max(grades.values(), default=0) > 0),
    st.integers(1, 14),
)
def test_every_measure_agrees_with_ir_measures(retrieved, grades, k):
    run = {document: -float(retrieved.index(document)) for document in retrieved}
    theirs = ir_measures.calc_aggregate([each @ k for each in MEASURES.values()], {"q": grades}, {"q": run})
    ours = score(retrieved, grades, k)
    assert [ours[key] for key in MEASURES] == pytest.approx([theirs[each @ k] for each in MEASURES.values()])


@pytest.mark.parametrize("retrieved", [["3", "7"], [3, 7.0], "[3, 7]", [3, "3", 7]])
@pytest.mark.parametrize("relevant", [[7, 7], "7", 7, '["7"]', {"7": 1, "3": 0}, [{"id": 7, "grade": 2}]])
def test_ids_are_read_however_they_are_stored(retrieved, relevant):
    result = score(retrieved, relevant, 2)
    assert (result["recall"], result["precision"], result["mrr"]) == (1, 0.5, 0.5)


@pytest.mark.parametrize("nothing", [[], None, ""])
def test_retrieving_nothing_fails_and_names_what_was_missed(nothing):
    result = score(nothing, ["a", "b"])
    assert [result[key] for key in MEASURES] == [0] * 6
    assert result["rationale"] == "Found 0 of 2 in the first 10. Missed 'a', 'b'."


@pytest.mark.parametrize(
    "relevant",
    [{"id": 7}, "a, b", "['a']", [None], {"a": "2"}, [["a"]], [{"id": "a", "grade": 1}, {"id": "a", "grade": 2}]],
)
def test_a_reference_that_could_be_misread_is_an_error(relevant):
    with pytest.raises(RowError, match="Input 'relevant'"):
        score(["a"], relevant)


@pytest.mark.parametrize(
    ("name", "value", "path", "works"),
    [
        ("retrieved", [{"id": "a", "score": 0.5}], "x", "x[*].id"),
        ("retrieved", [{"id": "a"}], "x[*]", "x[*].id"),
        ("relevant", json.dumps([{"doc id": "a"}]), "x", 'x[*]["doc id"]'),
        ("relevant", {"ids": ["a"]}, "x", "x.ids"),
    ],
)
def test_a_wrong_shape_is_refused_with_the_path_that_works(name, value, path, works):
    rows = [{"retrieved": ["a"], "relevant": ["a"], "x": each} for each in ([], value)]

    def check(path):
        BuiltinScorer(find("retrieval"), InputMapping({}, {name: path}), rows[0]).check([Rows.of_objects(rows)])

    with pytest.raises(InvalidInput) as refusal:
        check(path)
    assert f"{name}=@{works}." in str(refusal.value)
    check(works)


@pytest.mark.parametrize(("evaluator", "name"), [("retrieval", "retrieved"), ("claims", "contexts")])
def test_a_mistyped_key_is_refused_and_an_empty_search_is_not(evaluator, name):
    inputs = [each for each in find(evaluator).inputs if each.name == name]

    def check(path, *cells):
        check_supplied(InputMapping({}, {name: path}), inputs, ["x"], (Rows.of_objects([{"x": c}]) for c in cells))

    empty, full = {"docs": []}, json.dumps({"docs": [{"id": "a"}]})
    for path, meant in (("x.docs[*].idd", "id"), ("x.docs[:3].idd", "id"), ("x.doc[*].id", "docs")):
        with pytest.raises(InvalidInput, match=f"There is no key .*{meant}"):
            check(path, empty, full, empty)
    check("x.docs[*].id", {"error": 1}, empty)
    check("x.docs[*].id", {"docs": [{"text": "b"}]}, full)
    check("x.docs[?@.id == 'b'].id", full)


def test_passages_are_not_compared_with_ids():
    def check(retrieved, relevant):
        row = {"retrieved": retrieved, "relevant": relevant}
        BuiltinScorer(find("retrieval"), InputMapping(), row).check([Rows.of_objects([row])])

    passage = "Books are lent for three weeks."
    for retrieved, relevant in (([passage], ["loans"]), (["loans"], {passage: 2})):
        with pytest.raises(InvalidInput, match="never equal"):
            check(retrieved, relevant)
    check([passage], [passage])
    check(["New York"], ["Paris"])


def test_a_document_without_the_key_does_not_move_the_others_up():
    rows = Rows.of_objects([{"x": [{"text": "b"}, {"id": "a"}]}, {"x": [{"id": "a"}]}, {"x": []}])
    mapping = InputMapping({"relevant": ["a"]}, {"retrieved": "x[*].id"})
    errors = resolve(rows, mapping, find("retrieval").inputs, ["x"]).errors
    assert errors == {0: "Input 'retrieved': 1 of the 2 at 'x[*]' have no 'id'."}


@pytest.mark.parametrize("k", [0, 2.5])
def test_k_is_a_whole_number(k):
    with pytest.raises(RowError, match="whole number"):
        score(["a"], ["a"], k)
