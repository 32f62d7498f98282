"""Series and metadata in GraphQL."""

import pytest
from scoring import builtin, code, score
from series import NOTED, ROWS, SOURCE

RESULTS = "edges { node { key score metadata } }"


def test_each_series_has_a_summary_and_results(api):
    run, _ = score(api.service, ROWS, code(SOURCE, "quality"), code(NOTED, "noted"))
    fields = f"series {{ name execution {{ name }} summary {{ scored errors }} results(first: 1) {{ {RESULTS} }} }}"
    _, length, noted = api.node(api.id("Run", run.id), fields)["series"]
    assert length == {
        "name": "quality.length",
        "execution": {"name": "quality"},
        "summary": {"scored": 3, "errors": 1},
        "results": {"edges": [{"node": {"key": "length", "score": 5, "metadata": None}}]},
    }
    assert noted["results"]["edges"][0]["node"]["metadata"] == {"words": ["Paris"], "note": "=Paris"}
    execution = api.id("Execution", run.executions[0].id)
    found = api.node(execution, f'series {{ key }} results(key: "length") {{ {RESULTS} }}')
    assert found["series"] == [{"key": "exact"}, {"key": "length"}]
    assert [edge["node"]["score"] for edge in found["results"]["edges"]] == [5, 4, 9, None]
    with pytest.raises(api.Refused, match="quality has no score 'size'"):
        api.node(execution, f'results(key: "size") {{ {RESULTS} }}')


def test_a_preview_has_an_annotation_for_each_series_or_one_error(api):
    evaluator = {"inlineCodeEvaluator": {"name": "quality", "sourceCode": SOURCE}}
    previews = [{"evaluator": evaluator, "context": row} for row in (ROWS[0], ROWS[3])]
    found = api.mutate("evaluatorPreviews", "results { annotation { name score } error }", previews=previews)["results"]
    assert [each["annotation"] for each in found] == [
        {"name": "quality.exact", "score": 1},
        {"name": "quality.length", "score": 5},
        None,
    ]
    assert "no answer" in found[2]["error"]


def test_a_report_has_the_figures_of_a_classification(api):
    rows = [{"expected": expected, "actual": actual} for expected, actual in ("aa", "ab", "bb")]
    run, _ = score(api.service, rows, builtin("classification"))
    fields = "report { classes { macroF1 classes { name recall } confusion { labels counts } } }"
    (found,) = api.node(api.id("Run", run.id), fields)["report"]["classes"]
    assert found == {
        "macroF1": pytest.approx(2 / 3),
        "classes": [{"name": "a", "recall": 0.5}, {"name": "b", "recall": 1}],
        "confusion": {"labels": ["a", "b"], "counts": [[1, 1], [0, 1]]},
    }
