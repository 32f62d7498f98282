"""Tasks, comparisons, gates, slices and labels, through the command."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import cli, cli_json, read_jsonl, write_jsonl

import marksheet

CONFIG = '[[evaluator]]\nname = "correct"\nuse = "exact_match"\n\n[[gate]]\nevaluator = "correct"\n'
APP = """
async def answer(word, suffix=""):
    if word == "boom":
        raise RuntimeError("the model is down")
    return word.upper() + suffix
"""


def quiz(right, ids=None):
    """quiz.jsonl, of which the first `right` rows match."""
    rows = [
        {"id": id_, "n": n, "topic": "ab"[n % 2], "actual": "yes" if n < right else "no", "expected": "yes"}
        for n, id_ in enumerate(ids or [f"r{n}" for n in range(40)])
    ]
    return write_jsonl("quiz.jsonl", rows)


def scored(right, name, ids=None):
    cli("run", quiz(right, ids), "-e", "exact_match name=correct", "--name", name)


def gated(conditions):
    Path("gates.toml").write_text(CONFIG + conditions)
    return "-c", "gates.toml"


def suite():
    return ElementTree.parse("gates.xml").find("testsuite")


@pytest.fixture
def words():
    Path("app.py").write_text(APP)
    return write_jsonl("words.jsonl", [{"id": word, "word": word, "want": word.upper()} for word in ("a", "b", "boom")])


def test_a_task_is_called_stored_and_scored(words):
    run = cli_json("run", words, "--task", "app.py:answer", "-e", "exact_match actual=@output expected=@want")
    assert (run["task"]["outputs"], run["task"]["errors"]) == (2, 1)
    latency = run["task"]["latency"]
    assert 0 <= latency["median"] <= latency["p95"] and latency["mean"] >= 0
    assert [(one["scored"], one["errors"], one["mean"]) for one in run["evaluators"]] == [(2, 1, 1)]
    shown = cli("show", 1).stdout
    assert all(part in shown for part in ("latency: median", "p95", "2 outputs, 1 error", "the model is down"))


def test_a_configs_task_is_relative_to_it_and_yields_to_flags(words):
    Path("ci").mkdir()
    Path("ci/m.toml").write_text('[task]\nuse = "../app.py:answer"\nliterals = {suffix = "!"}\noutput_field = "x"\n')
    cli("run", words, "-c", "ci/m.toml", "--output-field", "reply", "-e", "length text=@reply")
    cli("dataset", "export", "words", "out.jsonl")
    assert [row.get("reply") for row in read_jsonl("out.jsonl")] == ["A!", "B!", None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--task", "exact_match"], "is no function"),
        (["--concurrency", "2"], "no task is named"),
        (["--junit", "gates.xml"], "[[gate]]"),
    ],
)
def test_options_that_make_no_sense_are_refused(words, arguments, message):
    assert message in cli("run", words, "-e", "length text=@word", *arguments, status=2).stderr


def test_gates_set_the_exit_status_and_write_junit():
    run = cli_json("run", quiz(30), *gated("min = 0.8\nmax_errors = 0"), "--junit", "gates.xml", status=1)
    assert sorted(check["passed"] for check in run["gates"]) == [False, True]
    assert (suite().get("tests"), suite().get("failures")) == ("2", "1")
    assert "75.0%" in suite().find("testcase/failure").get("message")
    assert "1 of 2 checks failed" in cli("gate", 1, "-c", "gates.toml", status=1).stdout
    assert cli_json("gate", 1, "--min", 0.75, "--junit", "gates.xml")["passed"]
    assert (suite().get("tests"), suite().get("failures")) == ("1", "0")
    assert "Give a condition" in cli("gate", 1, status=2).stderr


def test_a_run_that_takes_its_baselines_name_is_held_to_the_earlier_one():
    scored(38, "main")
    cli("run", quiz(15), *gated('baseline = "main"\ntolerance = 0.2'), "--name", "main", status=1)


def test_the_user_chooses_what_inconclusive_does():
    scored(30, "main")
    scored(29, "new")
    gate = ("gate", "new", "--baseline", "main", "--tolerance", 0.02)
    assert "INCONCLUSIVE" in cli(*gate, status=1).stdout
    cli(*gate, "--inconclusive", "pass", "--junit", "gates.xml")
    assert suite().get("skipped") == "1"


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ("minn = 1", "Did you mean 'min'"),
        ('baseline = "absent"\ntolerance = 0.1', "absent"),
        ('min = 1\n[[gate]]\nevaluator = "x"\nmin = 1', "'x'"),
    ],
)
def test_a_bad_gate_is_refused_before_any_work(conditions, message):
    assert message in cli("run", quiz(30), *gated(conditions), status=2).stderr
    assert cli_json("dataset", "list") == []


def test_a_run_that_did_not_complete_is_an_error_in_junit():
    write_jsonl("nulls.jsonl", [{"actual": None, "expected": "a"}])
    cli("run", "nulls.jsonl", *gated("min = 0"), "--junit", "gates.xml", status=3)
    assert suite().get("errors") == "1"
    assert not cli_json("gate", 1, "--min", 0, status=3)["passed"]


def test_regressions_come_worst_first():
    for lengths in ((5, 5, 5, 5), (4, 1, 9, 3)):
        write_jsonl("texts.jsonl", [{"id": id_, "text": "x" * n} for id_, n in zip("abcd", lengths)])
        Path("size.py").write_text("def evaluate(text: str):\n    return len(text)\n")
        cli("run", "texts.jsonl", "-e", "size.py")
    [found] = cli_json("compare", 1, 2)["evaluators"]
    assert [row["id"] for row in found["regressions"]] == ["b", "d", "a"]
    assert "and 2 more" in cli("compare", 1, 2, "--regressions", 1).stdout


def test_users_text_is_inert_in_markdown():
    from markdown_it import MarkdownIt

    ids = ["<img src=x>", "a|b", "a\\|[b](c)", "`**b**`", "@team\n# title", "![](x)"]
    scored(6, "**main**", ids)
    scored(0, "<b>new</b>", ids)
    tokens = MarkdownIt().enable("table").parse(cli("compare", 1, 2, "--markdown", "--by", "id").stdout)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    prose = "".join(child.content for child in inline if child.type == "text")
    assert not set(prose) & set("<@[`|#")
    assert "a|b" in [child.content for child in inline]


def test_slices_by_rule_and_by_ids_reach_the_report():
    scored(30, "main")
    cli("slice", "create", "quiz", "late", "--where", "n >= 20")
    cli("slice", "create", "quiz", "picked", "r0", "r39")
    cli("slice", "create", "quiz", "typo", "r0", "nope", status=2)
    assert "PATH OPERATOR VALUE" in cli("slice", "create", "quiz", "x", "--where", "topic = a", status=2).stderr
    assert "not UTF-8" in cli("slice", "create", "quiz", "x", "--where", "topic == \udce9", status=2).stderr
    assert [one["name"] for one in cli_json("slice", "list", "quiz")] == ["late", "picked"]
    assert "n >= 20" in cli("slice", "list", "quiz").stdout
    groups = cli_json("report", "main", "--by", "topic")["groups"]
    found = [(one["rows"], one["evaluators"][0]["mean"]) for one in groups if one["kind"] != "split"]
    assert found == [(40, 0.75), (20, 0.5), (2, 0.5), (20, 0.75), (20, 0.75)]
    cli("slice", "delete", "quiz", "late")
    assert "slice late" not in cli("report", "main").stdout


def test_a_sample_is_filled_in_imported_and_corrects_the_rate():
    scored(30, "main", [f"-r{n}" for n in range(40)])
    cli("label", "sample", "main", "correct", "--size", 20, "sheet.csv")
    assert "is empty" in cli("label", "import", "main", "correct", "sheet.csv", status=2).stderr
    with open("sheet.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["id", "label", "n", "topic", "actual", "expected", "drawn_from", "marksheet_escaped"]
    with open("sheet.csv", "w", newline="") as file:
        labels = [(row["id"], "TRUE" if int(row["n"]) < 25 else "FALSE") for row in rows[:15]]
        csv.writer(file).writerows([("id", "label"), *labels, (rows[15]["id"], " ")])
    assert "exists" in cli("label", "sample", "main", "correct", "sheet.csv", status=2).stderr
    scored(0, "later", [f"-r{n}" for n in range(40)])
    assert cli_json("label", "import", "main", "correct", "sheet.csv")["labels"] == 15
    [found] = cli_json("agreement", "main")["evaluators"]
    assert (found["n"], found["corrected"]["drawn"], found["corrected"]["labelled"]) == (15, 20, 15)
    assert "Corrected pass rate" in cli("agreement", "main").stdout
    assert cli_json("label", "sample", "main", "correct", "--size", 30, "more.jsonl")["unlabelled"] == 15


def test_a_sheet_from_one_nightly_run_is_refused_by_the_next():
    ids = [f"r{n}" for n in range(40)]
    scored(30, "nightly", ids)
    cli("label", "sample", "nightly", "correct", "--size", 40, "sheet.csv")
    with open("sheet.csv", newline="") as file:
        header, *rows = csv.reader(file)
    with open("sheet.csv", "w", newline="") as file:
        csv.writer(file).writerows([["ID", "Label", *header[2:]], *([row[0], "true", *row[2:]] for row in rows)])
    scored(4, "nightly", ids)
    assert "drawn from run 1" in cli("label", "import", "nightly", "correct", "sheet.csv", status=2).stderr
    assert cli_json("label", "import", 1, "correct", "sheet.csv")["labels"] == 40
    assert [cli_json("agreement", run)["evaluators"][0]["n"] for run in (1, 2)] == [40, 14]
    assert cli_json("label", "adopt", 2, "correct")["labels"] == 0


def test_a_benchmarks_config_runs_in_another_store():
    cli("dataset", "import", quiz(30), "--url", "first.db")
    with marksheet.connect("first.db"):
        benchmark = marksheet.Benchmark.create("Quality", marksheet.Dataset.get("quiz").uid)
        marksheet.Criteria.create(benchmark.uid, "Correct", {"no": 0, "yes": 1}).attach("exact_match")
    cli("benchmark", "export", "Quality", "quality.json", "--url", "first.db")
    cli("dataset", "import", quiz(20))
    cli("benchmark", "import", "quality.json", "--dataset", "quiz")
    cli("benchmark", "run", "Quality")
    cli("dataset", "import", quiz(36))
    cli("benchmark", "run", "Quality")
    assert [run["evaluators"][0]["mean"] for run in cli_json("benchmark", "show", "Quality")["runs"]] == [0.5, 0.9]
    assert "90.0%" in cli("benchmark", "show", 1).stdout
    assert "Correct" in cli("benchmark", "list").stdout
    assert "Did you mean 'Quality'" in cli("benchmark", "show", "Qualty", status=2).stderr
