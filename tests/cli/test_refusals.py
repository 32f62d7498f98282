from pathlib import Path

import pytest
from support import cli

from marksheet.client import connect

EXACT = "exact_match actual=@response expected=@reference"

pytestmark = pytest.mark.usefixtures("answers")


def refused(*arguments):
    done = cli(*arguments, status=2)
    assert done.stdout == "" and "Traceback" not in done.stderr
    with connect() as service:
        assert (service.datasets.list(), service.runs.list(), service.links.list(None)) == ([], [], [])
    return done.stderr


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "start with a built-in"),
        ("exact_mach", "exact_match"),
        ("exact_match actual=response expected=@reference", "@response"),
        ("exact_match actual=@respnse expected=@reference", "respnse"),
        ("exact_match actual=@$.a[ expected=@reference", "actual"),
        (f"{EXACT} caseSensitive=false", "case_sensitive"),
        (f"{EXACT} case_sensitive=perhaps", "perhaps"),
        (f"{EXACT} actual=@id", "given twice"),
        (f"{EXACT} timeout=5", "settings of a .py file"),
        ("contains text=@response words=thank you", "Quote a value"),
        ("contains text=@response words='thank you", "must close"),
        ("absent.py", "absent.py"),
        ("~absent.py", "~absent.py cannot be read"),
        ("absent.py timeout=\udce9", "not UTF-8"),
        ("absent.py timeout=soon", "timeout cannot be 'soon'"),
        ("absent.py scope=row", "Did you mean 'rows'?"),
    ],
)
def test_a_bad_expression_stores_nothing(expression, message):
    assert message in refused("run", "answers.jsonl", "-e", EXACT, "-e", expression)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[[evaluator]]\nuse = 'length'\npath = {}", "evaluator 1: unknown key 'path'. Did you mean 'paths'?"),
        ("[[evaluators]]\nuse = 'length'", "Did you mean 'evaluator'?"),
        ("[evaluator]\nuse = 'length'", "double brackets"),
        ("[[evaluator]]\nname = 'a'", "'use' is missing"),
        ("[[evaluator]]\nuse = 'length'\nlabels = ['a']\nmin = 0", "not both"),
        ("[[evaluator]]\nuse = length", "line 2"),
        ('[[evaluator]]\nuse = "a\\u0000.py"', "Remove the NUL"),
        pytest.param("a = " + "9" * 5000, "a number is too long", id="long"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_config_stores_nothing(config, message):
    Path("bad.toml").write_text(config)
    assert message in refused("run", "answers.jsonl", "-c", "bad.toml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "results.txt"], "results.txt"),
        (["--out", "answers.jsonl"], "the file being scored"),
        (["--id", "split"], "both have the id"),
        (["--split", "tset"], "tset"),
        (["--format", "jsnl"], "Did you mean 'jsonl'?"),
        (["--type", "id"], "FIELD=TYPE"),
        (["--type", "id=txt"], "text"),
        (["--rows", "0"], "--rows"),
        (["-c", "absent.toml"], "absent.toml"),
    ],
)
def test_a_bad_option_stores_nothing(options, message):
    assert message in refused("run", "answers.jsonl", "-e", EXACT, *options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "answers.jsonl"], "evaluator"),
        (["run", "absent.jsonl", "-e", EXACT], "neither a file nor a stored dataset"),
        (["dataset", "import", "absent.jsonl"], "No such file"),
        (["dataset", "show", "absent"], "absent"),
        (["show", "7"], "7"),
        (["evaluator", "show", "contain"], "Did you mean 'contains'?"),
    ],
)
def test_what_is_missing_is_named(arguments, message):
    assert message in refused(*arguments)


def test_a_bad_line_is_named_and_stores_nothing():
    Path("bad.jsonl").write_text(Path("answers.jsonl").read_text() + '{"id": \n')
    assert "bad.jsonl, line 5" in refused("run", "bad.jsonl", "-e", EXACT)
