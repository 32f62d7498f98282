"""Slips of a new user that would otherwise give a wrong result, or no way forward."""

import json
from pathlib import Path

import pytest
from support import cli

EXACT = "exact_match actual=@response expected=@reference"

pytestmark = pytest.mark.usefixtures("answers")


def test_a_forgotten_at_is_refused_for_the_field_that_a_task_will_make():
    Path("app.py").write_text("def answer(reference: str):\n    return reference\n")
    check = "exact_match actual=output expected=@reference"
    assert "actual=@output" in cli("run", "answers.jsonl", "--task", "app.py:answer", "-e", check, status=2).stderr


def test_a_percentage_where_a_gate_takes_a_share_does_not_pass():
    for name in ("main", "new"):
        cli("run", "answers.jsonl", "-e", EXACT, "--name", name)
    done = cli("gate", "new", "--max", 80, "--baseline", "main", "--tolerance", 5, status=1)
    assert "For 80%, write 0.8." in done.stdout and "For 5%, write 0.05." in done.stdout
    assert "PASS" not in done.stdout


def test_a_gate_says_how_many_rows_abstained():
    Path("same.py").write_text("def evaluate(response, reference):\n    return response == reference or None\n")
    cli("run", "answers.jsonl", "-e", "same.py")
    assert "It leaves out 2 that abstained." in cli("gate", 1, "--min", 0.9).stdout
    assert "2 of 4 rows abstained" in cli("gate", 1, "--max-abstained", 1, status=1).stdout


def test_an_address_without_a_scheme_does_not_become_a_file():
    assert "http://127.0.0.1:8640" in cli("runs", "--url", "127.0.0.1:8640", status=2).stderr
    assert not Path("127.0.0.1:8640").exists()


def test_a_mistyped_file_gets_the_nearest_name():
    assert "Did you mean 'answers.jsonl'?" in cli("run", "answers.json", "-e", EXACT, status=2).stderr


def test_a_lone_parameter_that_is_no_field_is_explained():
    Path("short.py").write_text("def evaluate(answer):\n    return len(answer) < 3\n")
    assert "name it after a field" in cli("run", "answers.jsonl", "-e", "short.py", status=3).stderr


@pytest.mark.parametrize("scale", ["min = 0", "labels = { none = 0, one = 1, many = 5 }"])
def test_limits_above_one_hold_for_a_wider_scale_whose_scores_are_low(scale):
    Path("slips.py").write_text("def evaluate(response, reference):\n    return int(response != reference)\n")
    Path("slips.toml").write_text(f'[[evaluator]]\nuse = "slips.py"\ndirection = "minimize"\n{scale}\n')
    for name in ("main", "new"):
        cli("run", "answers.jsonl", "-c", "slips.toml", "--name", name)
    cli("gate", "new", "--max", 3, "--baseline", "main", "--tolerance", 2)


def test_an_unquoted_evaluator_is_told_to_use_quotes():
    assert "Put quotes around" in cli("run", "answers.jsonl", "-e", *EXACT.split(), status=2).stderr


def test_an_evaluator_that_abstains_on_every_row_is_not_a_success():
    Path("silent.py").write_text("def evaluate(reference: str):\n    pass\n")
    assert "silent scored no row" in cli("run", "answers.jsonl", "-e", "silent.py", status=3).stderr


def test_prices_in_a_csv_are_compared_as_numbers():
    Path("cost.csv").write_text("id,cost,budget,zip\na,10.50,9.00,007\nb,2.50,10.00,008\nc,100.00,20.00,009\n")
    Path("within.py").write_text(
        "def evaluate(cost: float, budget: float, strict: bool = True):\n    return cost <= budget and not strict\n"
    )
    done = cli("run", "cost.csv", "-e", "within.py strict=False")
    assert "33.3%" in done.stdout
    assert "--type cost=number" in " ".join(done.stderr.split()) and "zip" not in done.stderr
    assert "must be true or false" in cli("run", "cost", "-e", "within.py strict=maybe", status=2).stderr
    for name, rule in (("dear", "cost > 9"), ("exact", "cost == 10.50")):
        cli("slice", "create", "cost", name, "--where", rule)
    groups = json.loads(cli("report", 1, "--json").stdout)["groups"]
    assert [group["rows"] for group in groups if group["name"] in ("dear", "exact")] == [2, 1]


def test_a_percentage_does_not_pass_as_the_bound_of_a_functions_pass_rate():
    Path("same.py").write_text("def evaluate(response, reference):\n    return response == reference\n")
    cli("run", "answers.jsonl", "-e", "same.py")
    assert "For 20%, write 0.2. If the scores are counts" in " ".join(
        cli("gate", 1, "--max", 20, status=1).stdout.split()
    )


def test_results_are_not_mixed_into_the_report():
    assert "marksheet export RUN -" in cli("run", "answers.jsonl", "-e", EXACT, "-o", "-", status=2).stderr


def test_an_id_column_in_capitals_gives_the_ids():
    Path("a.csv").write_text("ID,text\nx,a\ny,b\n")
    cli("run", "a.csv", "-e", "length text=@ID", "--out", "r.csv")
    ids = [line.split(",")[0].strip('"') for line in Path("r.csv").read_text().splitlines()[1:]]
    assert ids == ["x", "y"]
