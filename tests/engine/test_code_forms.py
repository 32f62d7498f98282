from pathlib import Path

import pytest
from scoring import builtin, code, column, score

from marksheet.capture.files import from_file
from marksheet.model.errors import InvalidInput
from marksheet.model.links import LinkSpec
from marksheet.model.output_configs import Choice, OutputConfig

NUMBERS = [{"n": n} for n in range(6)]


def test_a_frame_has_every_field_the_mapped_inputs_and_the_id_index(local):
    spec = code(
        """
        def evaluate(df):
            text = [repr((df.index.names[0], key, row.to_dict())) for key, row in df.iterrows()]
            return pd.DataFrame({"score": np.float32(0.5), "rationale": text}, index=df.index)
        """,
        paths={"first": "o.m[0]"},
        literals={"k": 3},
    )
    _, results = score(local, [{"id": "a", "o": {"m": ["x"]}}], spec)
    row = {"id": "a", "o": {"m": ["x"]}, "first": "x", "k": 3}
    assert (results[0]["score"], results[0]["rationale"]) == (0.5, repr(("__DATAPOINT_UID", ("a",), row)))


def test_column_types_are_the_same_in_every_batch_and_integers_keep_their_digits(local, small_blocks):
    rows = [{"big": 2**60 + 1, "x": 1, "s": "a"}] * 100 + [{"x": 1.5, "b": True}] * 100
    source = """
        def evaluate(df):
            kinds = " ".join(map(str, df.dtypes))
            return pd.DataFrame({"score": 1, "label": kinds, "rationale": df["big"].astype("str")}, index=df.index)
    """
    _, results = score(local, rows, code(source, scope="rows"))
    assert set(column(results, "label")) == {"Int64 float64 str boolean"}
    assert column(results, "rationale") == [str(2**60 + 1)] * 100 + [None] * 100


def test_results_join_on_the_id_and_mismatches_are_those_rows_errors(local):
    source = """
        def evaluate(df):
            out = pd.DataFrame({"score": df["n"].to_numpy()}, index=df.index.get_level_values(0))[::-1]
            return pd.concat([out[out.score != 2], out[out.score == 4]])
    """
    _, results = score(local, NUMBERS, code(source, scope="rows"))
    assert column(results, "score") == [0, 1, None, 3, None, 5]
    assert "no row for this id" in results[2]["error"] and "2 rows for this id" in results[4]["error"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pd.DataFrame({'score': df.n.to_numpy()})", "unknown id 0"),
        ("df", "no column `score`"),
        ("list(df.n)", "returned a list"),
        ("df.nope", "AttributeError"),
    ],
)
def test_a_frame_function_that_scores_nothing_fails_the_run(local, body, message):
    source = f"def evaluate(df): return {body}"
    run, results = score(local, NUMBERS, code(source, "batches", scope="rows"), code(source, "whole", scope="whole"))
    assert run.status == "failed" and all(message in execution.reason for execution in run.executions)
    assert all(message in error for error in column(results, "error")) and len(results) == 6


def test_each_kind_of_return_value(service):
    source = """
        from decimal import Decimal
        def evaluate(n: int):
            return [
                True, np.int64(3), Decimal("0.5"), "good", None, float("nan"),
                {"score": np.bool_(False), "explanation": "a\\0b cut \\ud83d"}, {"label": "x", "rationale": 5},
                [1], {"score": [1]}, float("inf"), 10**400,
            ][n]
    """
    run, results = score(service, [{"n": n} for n in range(12)], code(source))
    assert column(results, "score") == [1, 3, 0.5, None, None, None, 0, None, None, None, None, None]
    assert (results[3]["label"], results[6]["rationale"], results[7]["rationale"]) == ("good", "a\0b cut \ufffd", "5")
    summary = run.executions[0].summary
    assert (summary.scored, summary.abstained, summary.errors, summary.mean) == (6, 2, 4, 4.5 / 4)


def test_results_are_held_to_the_labels_and_bounds(local):
    labels = OutputConfig("categorical", values=(Choice("bad", 0), Choice("good", 2)), abstain=-1)
    source = "def evaluate(n: int): return [0, 'good', -1, 1, 'fine', {'score': 0, 'label': 'good'}][n]"
    bounded = code("def evaluate(n: int): return n", "bounded", OutputConfig("continuous", lower=1, upper=4))
    _, results = score(local, NUMBERS, code(source, output=labels), bounded)
    assert [(r["score"], r["label"]) for r in results[:3]] == [(0, "bad"), (2, "good"), (None, None)]
    assert [bool(error) for error in column(results, "error")] == [0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1]
    assert results[3]["error"] == "The score 1 is not among the labels: bad (0), good (2)."


@pytest.mark.parametrize(
    ("labels", "expected"),
    [({"false": 5, "true": 7}, [(7, "true"), (5, "false")]), ({"no": 0, "yes": 1}, [(1, "yes"), (0, "no")])],
)
def test_an_override_of_a_true_false_builtin_matches_by_label_or_else_by_score(local, labels, expected):
    output = OutputConfig("categorical", values=tuple(Choice(*pair) for pair in labels.items()))
    rows = [{"actual": "a", "expected": "a"}, {"actual": "b", "expected": "a"}]
    _, results = score(local, rows, builtin("exact_match", output=output))
    assert [(r["score"], r["label"]) for r in results] == expected


def test_the_row_form_gets_mapped_inputs_and_its_own_defaults(local):
    source = """
        import asyncio
        async def evaluate(output, weights=(2, 3), *, reference: str = "none"):
            await asyncio.sleep(0)
            return {"score": weights[1] * output["n"], "rationale": reference}
    """
    rows = [{"o": {"n": 1}, "reference": 4}, {"o": {"n": 2}}, {"o": {}}, {"reference": "r"}]
    _, results = score(local, rows, code(source, paths={"output": "o"}))
    assert [(r["score"], r["rationale"]) for r in results[:2]] == [(3, "4"), (6, "none")]
    assert "KeyError: 'n'" in results[2]["error"] and "missing from this row" in results[3]["error"]


def test_rows_that_lack_a_mapped_field_are_errors_and_the_rest_are_scored(local):
    rows = [{"x": 1}] * 5 + [{"text": "a"}] * 5
    _, results = score(local, rows, builtin("contains", literals={"words": "a"}))
    assert column(results, "score") == [None] * 5 + [1] * 5


def test_a_version_outlives_its_files(service):
    Path("lib/deep").mkdir(parents=True)
    Path("lib/deep/sizes.py").write_text("from .base import BASE\nSIZE = BASE + 1\n")
    Path("lib/deep/base.py").write_text("BASE = 6\n")
    Path("check.py").write_text("from lib.deep import sizes\ndef evaluate(n: int):\n    return sizes.SIZE / n\n")
    spec = LinkSpec("check", from_file(Path("check.py")))
    for file in Path().rglob("*.py"):
        file.unlink()
    _, results = score(service, NUMBERS[:2], spec)
    assert results[1]["score"] == 7
    assert "line 3, in evaluate\n    return sizes.SIZE / n" in results[0]["error"]
    assert "marksheet/evaluators" not in results[0]["error"]


def test_changed_source_is_a_new_version_and_old_runs_keep_theirs(service):
    sources = ["def evaluate(n: int): return 1"] * 2 + ["def evaluate(n: int): return 2"]
    runs = [score(service, NUMBERS, code(source))[0] for source in sources]
    assert [service.runs.get(run.id).executions[0].version_name for run in runs] == ["v1", "v1", "v2"]
    (link,) = service.links.list("data")
    assert [version.definition.source for version in service.evaluators.versions(link.evaluator.id)] == sources[1:]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def evaluate(df:\n", "line 1"),
        ("def check(df): pass", "no top-level `def evaluate`"),
        ("def evaluate(): 1", "takes nothing"),
    ],
)
def test_source_that_cannot_work_is_refused(local, source, message):
    with pytest.raises(InvalidInput, match=message):
        score(local, NUMBERS, code(source))


def test_annotated_parameters_get_their_type_or_the_row_is_an_error(local):
    source = """
        from typing import Optional
        def evaluate(cost: float, budget: int | None, note: Optional[str], late: bool = False):
            return {"score": cost <= (budget or 0), "rationale": repr([cost, budget, note, late])}
    """
    rows = [
        {"cost": "10.50", "budget": "09", "note": 7, "late": "FALSE"},
        {"cost": 0, "budget": "", "note": None},
        {"cost": "1,5", "budget": 1, "note": ""},
        {"cost": None, "budget": 1, "note": ""},
        {"cost": 1, "budget": 1, "note": "", "late": 1},
    ]
    _, results = score(local, rows, code(source))
    assert column(results, "score") == [0, 1, None, None, None]
    assert column(results, "rationale")[:2] == ["[10.5, 9, '7', False]", "[0, None, None, False]"]
    assert [error.partition(") ")[2] for error in column(results, "error")[2:]] == [
        "must be a number, but is '1,5'.",
        "must be a number, but is null.",
        "must be true or false, but is 1.",
    ]
