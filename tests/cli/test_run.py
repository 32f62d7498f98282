import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import cli, cli_json, read_jsonl, write_jsonl

EXACT = "exact_match actual=@response expected=@reference"
COMMAND = [sys.executable, "-m", "marksheet"]

pytestmark = pytest.mark.usefixtures("answers")


def means(run):
    return {evaluator["name"]: evaluator["mean"] for evaluator in run["evaluators"]}


def test_a_run_is_reported_listed_shown_and_exported(url):
    run = cli_json("run", "answers.jsonl", "-e", EXACT, "--name", "v2", "--out", "out.jsonl", "--url", url)
    assert run.items() >= {"run": 1, "name": "v2", "status": "completed", "dataset": "answers", "rows": 4}.items()
    [evaluator] = run["evaluators"]
    assert evaluator.items() >= {"name": "exact_match", "scored": 4, "abstained": 0, "errors": 0, "mean": 0.5}.items()
    assert evaluator["ci"] == pytest.approx([0.15, 0.85], abs=0.001)
    records = read_jsonl("out.jsonl")
    assert list(records[0]) == ["id", "evaluator", "score", "label", "rationale", "error"]
    assert [(record["id"], record["score"]) for record in records] == [("a", 1), ("b", 0), ("c", 0), ("d", 1)]

    assert cli_json("show", "v2", env={"MARKSHEET_URL": url}) == cli_json("--url", url, "show", 1) == run
    cli("run", "answers", "--url", url)
    assert [listed["run"] for listed in cli_json("runs", "--url", url)] == [2, 1]
    cli("export", "v2", "out.csv", "--url", url)
    assert [row["label"] for row in csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())][:2] == [
        "true",
        "false",
    ]
    assert not Path(".marksheet").exists()


def test_only_changed_content_makes_a_new_version(answers):
    versions = [cli_json("run", "answers.jsonl", "-e", EXACT)["version"] for _ in range(2)]
    write_jsonl("answers.jsonl", answers[:2])
    assert [*versions, cli_json("run", "answers.jsonl")["version"]] == [1, 1, 2]


def test_split_and_rows_select():
    run = cli_json("run", "answers.jsonl", "-e", EXACT, "--split", "dev", "--rows", 1, "--out", "out.jsonl")
    assert run["rows"] == 1
    assert [record["id"] for record in read_jsonl("out.jsonl")] == ["c"]


def test_standard_input_is_scored():
    run = cli_json("run", "-", "-e", EXACT, stdin=Path("answers.jsonl").read_text())
    assert (run["dataset"], means(run)) == ("stdin", {"exact_match": 0.5})


def test_expressions_keep_backslashes_quotes_and_at_signs():
    Path("My Checks.py").write_text(
        "def evaluate(response: str): return True\ndef Short(text: str): return len(text) < 5\n"
    )
    expressions = {
        "exact_match": (f"{EXACT} case_sensitive=false", 0.75),
        "regex": (r"regex text=@$['response'] pattern=ORD-\d{5}", 0.25),
        "contains_2": ("contains text=@response words='see ord,paris'", 0.5),
        "contains": ("contains text=@response words=@@support name=contains", 0.25),
        "contains_3": ("""contains "text=@$[ 'response' ]" words=don't""", 0),
        "my_checks": ("'My Checks.py' timeout=30 memory=2000 scope=rows", 1),
        "short": ("'My Checks.py:Short' text=@$[ 'response' ]", 0.5),
    }
    run = cli_json("run", "answers.jsonl", *[word for text, _ in expressions.values() for word in ("-e", text)])
    assert means(run) == {name: mean for name, (_, mean) in expressions.items()}


def test_labels_take_the_place_of_a_built_ins_bounds():
    Path("all.toml").write_text("""
        [[evaluator]]
        use = "token_f1"
        labels = { none = 0, all = 1 }
        paths = { actual = "response", expected = "reference" }
    """)
    cli_json("run", "answers.jsonl", "-c", "all.toml")
    output = cli_json("evaluator", "show", "token_f1", "--dataset", "answers")["output"]
    assert (output["kind"], output["lower"], output["upper"]) == ("categorical", None, None)


def test_a_config_finds_code_beside_it_and_sets_the_output():
    Path("evals").mkdir()
    Path("evals/checks.py").write_text(
        "def evaluate(response: str): return len(response)\n"
        "def grade(response: str): return 'good' if response.istitle() else 'bad'\n"
    )
    Path("evals/all.toml").write_text("""
        [[evaluator]]
        use = "checks.py"
        max = 10
        [[evaluator]]
        use = "checks.py:grade"
        labels = { good = 2, bad = 0 }
        [[evaluator]]
        name = "same"
        use = "exact_match"
        description = "Should differ."
        direction = "minimize"
        paths = { actual = "response", expected = "reference" }
        literals = { case_sensitive = false }
    """)
    run = cli_json("run", "answers.jsonl", "-c", "evals/all.toml")
    assert means(run) == pytest.approx({"checks": 13 / 3, "grade": 1, "same": 0.75})
    assert [evaluator["errors"] for evaluator in run["evaluators"]] == [1, 0, 0]
    link = cli_json("evaluator", "show", "same", "--dataset", "answers")
    assert link["description"] == "Should differ."
    assert (link["output"]["direction"], link["output"]["kind"]) == ("MINIMIZE", "categorical")


def test_the_report_shows_figures_and_errors_and_obeys_no_text():
    Path("checks.py").write_text(
        "def evaluate(response: str):\n"
        "    print('\\x1b]0;title\\x07seen')\n"
        "    if response == 'Bern':\n"
        "        raise ValueError('[/bold] \\x1b[2J :smile:')\n"
        "    return response == 'Paris'\n"
    )
    done = cli("run", "answers.jsonl", "-e", "checks.py")
    assert done.stderr == ""
    for expected in ("33.3%", "95% interval", "3 scored, 0 abstained, 1 error", "row d", r"[/bold] \x1b[2J :smile:"):
        assert expected in done.stdout
    with_logs = cli("show", 1, "--logs", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "seen" in with_logs and "###" in with_logs
    assert not re.search("[\x1b\x07]", done.stdout + with_logs)


def test_an_evaluator_that_scores_no_row_gives_status_3_and_the_others_are_kept():
    Path("broken.py").write_text("def evaluate(response: str): raise KeyError('gone')\n")
    done = cli("run", "answers.jsonl", "-e", "broken.py", "-e", EXACT, "--json", "--out", "out.jsonl", status=3)
    run = json.loads(done.stdout)
    assert (run["status"], means(run)) == ("failed", {"broken": None, "exact_match": 0.5})
    assert "gone" in done.stderr
    assert len(read_jsonl("out.jsonl")) == 8


def test_a_store_that_cannot_be_opened_gives_status_3():
    assert "Traceback" not in cli("runs", "--url", "answers.jsonl/store.db", status=3).stderr


@pytest.mark.usefixtures("cold")
def test_ctrl_c_gives_status_3_and_says_what_was_kept():
    started = Path("started").resolve()
    Path("slow.py").write_text(
        f"import time\ndef evaluate(response: str):\n    open({str(started)!r}, 'w')\n    time.sleep(50)\n"
    )
    command = [*COMMAND, "run", "answers.jsonl", "-e", EXACT, "-e", "slow.py", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate()
    assert process.returncode == 3
    assert "kept" in errors and "Traceback" not in errors
    assert json.loads(output)["status"] == cli_json("show", 1)["status"] != "completed"


@pytest.mark.usefixtures("cold")
def test_a_closed_pipe_is_quiet_and_the_work_is_finished():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "run", "answers.jsonl", "-e", EXACT, "--out", "out.jsonl"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr, len(read_jsonl("out.jsonl"))) == (0, b"", 4)


def test_a_json_run_of_builtins_avoids_the_slow_imports():
    cli("runs")
    errors = cli("run", "answers.jsonl", "-e", EXACT, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert not {"rich", "pandas", "alembic", "scipy"} & set(re.findall(r"\| +(\w+)$", errors, re.M))


@pytest.mark.usefixtures("cold")
def test_version():
    assert re.fullmatch(r"marksheet \d+\.\d+\S*\n", cli("--version").stdout)
