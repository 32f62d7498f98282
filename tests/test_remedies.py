"""Each interface advises what its own user can do."""

import ast
import gc
import html
import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from scoring import builtin, publish, score
from servers import serving

import marksheet
from marksheet.cli.app import app
from marksheet.model import errors
from marksheet.model.evaluators import Code, Judge, Message
from marksheet.model.links import LinkSpec
from marksheet.model.remedies import START, remedy, worded
from marksheet.model.wordings import WORDINGS
from marksheet.service import Service

SOURCE = Path(marksheet.__file__).parent
FLAG = r"(?<![\w-])(--[a-z][a-z-]*|-e )"
BELOW = [
    path
    for path in sorted(SOURCE.rglob("*.py"))
    if path.relative_to(SOURCE).parts[0] not in ("cli", "sdk", "server", "pytest_plugin.py")
    and path.name != "wordings.py"
]
# The names of these columns read like a flag, and are the user's.
TWICE_NAMED = "--sheet,--sheet\na,b\n"


def commands(group=app):
    for command in group.commands.values():
        yield command
        yield from commands(command) if hasattr(command, "commands") else ()


@pytest.fixture(scope="module")
def nodes():
    """Gives the statements, constants, handlers and calls of some files, with their places. Each is parsed once."""
    parsed, kinds = {}, (ast.Expr, ast.Constant, ast.ExceptHandler, ast.Call)
    # The collector would look through the growing trees again and again.
    gc.disable()
    try:
        for path in SOURCE.rglob("*.py"):
            name, found = str(path.relative_to(SOURCE)), ast.walk(ast.parse(path.read_text()))
            parsed[path] = [(f"{name}:{node.lineno}", node) for node in found if isinstance(node, kinds)]
    finally:
        gc.enable()
    return lambda paths: [each for path in paths for each in parsed[path]]


def test_no_message_below_the_interfaces_names_a_flag_or_a_command(nodes):
    pattern = re.compile(rf"{FLAG}|marksheet ({'|'.join(app.commands)})\b")
    found = nodes(BELOW)
    docstrings = {node.value for _, node in found if isinstance(node, ast.Expr)}
    texts = [(place, node) for place, node in found if isinstance(node, ast.Constant) and node not in docstrings]
    assert [place for place, node in texts if isinstance(node.value, str) and pattern.search(node.value)] == []


def test_a_caught_error_is_passed_on_with_its_remedies(nodes):
    ours, waiting = set(), [errors.MarksheetError]
    while waiting:
        ours.add((kind := waiting.pop()).__name__)
        waiting += kind.__subclasses__()
    worded_early = []
    for place, handler in nodes(path for path in SOURCE.rglob("*.py") if path.parent.name != "sdk"):
        if isinstance(handler, ast.ExceptHandler) and handler.name:
            as_text = rf"\bstr\({handler.name}\)|\{{{handler.name}\}}"
            if ours & set(re.findall(r"\w+", ast.unparse(handler.type))) and re.search(as_text, ast.unparse(handler)):
                worded_early.append(place)
    assert worded_early == [], "Use error.message, or error.worded(INTERFACE)."


def test_every_remedy_that_is_used_has_a_wording(nodes):
    calls = [
        (place, node.args)
        for place, node in nodes(SOURCE.rglob("*.py"))
        if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")).endswith("remedy")
        if not ast.unparse(node.func).startswith("_") and isinstance(node.args[0], ast.Constant)
        if not any(isinstance(each, ast.Starred) for each in node.args)
    ]
    assert len(calls) > 40
    assert [place for place, (name, *values) in calls if (name.value, len(values)) not in WORDINGS] == []


def test_the_command_has_every_flag_advised_and_pages_and_graphql_are_advised_none():
    flags = {"-e "} | {flag for command in commands() for option in command.params for flag in option.opts}
    for name, count in WORDINGS:
        marked = remedy(name, *["x"] * count)
        assert set(re.findall(FLAG, worded(marked, "command"))) <= flags
        assert not re.search(FLAG, worded(marked, "page") + worded(marked, "graphql"))
        assert START not in worded(marked, "python")


def test_a_value_is_kept_whole_and_a_cut_remedy_is_left_out():
    odd = f"a b/{{0}}%41 {remedy('sheet')}"
    assert worded(remedy("pair_by", odd), "page") == f"{odd} in “Pair by”"
    assert worded(remedy("types", "unit price", "json"), "command") == "--type 'unit price'=json"
    assert worded(f"Give {remedy('pair_by', 'question')[:-4]}… [4 more]", "page") == "Give … [4 more]"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remedies")
    with serving(str(folder / "store.db"), folder) as server:
        yield server


@pytest.mark.parametrize("remote", [False, True])
def test_a_refusal_from_a_child_process_reaches_the_command_and_python(server, remote, monkeypatch):
    Path("rows.csv").write_text(TWICE_NAMED)
    url = server.address if remote else server.url
    monkeypatch.setenv("MARKSHEET_API_KEY", server.key)
    with marksheet.connect(url), pytest.raises(ValueError, match="2 columns are named '--sheet'") as refused:
        marksheet.run("rows.csv", "exact_match")
    assert "give `header_row` if" in str(refused.value)
    done = subprocess.run(
        [sys.executable, "-m", "marksheet", "dataset", "import", "rows.csv", "--url", url],
        capture_output=True,
        text=True,
    )
    assert "named '--sheet'. Rename one, or give --header-row if" in done.stderr


def test_a_page_names_its_field_and_keeps_the_users_words(server):
    with server.http() as http:
        token = re.search(r'name="(csrf\w*)" value="([^"]+)"', http.get("/datasets/upload").text)
        page = http.post("/datasets/upload", data=dict([token.groups()]), files={"file": ("rows.csv", TWICE_NAMED)})
    assert "named '--sheet'. Rename one, or give “Header row” if" in html.unescape(page.text)


@pytest.mark.parametrize(
    ("definition", "form", "on_command", "on_page"),
    [
        (
            Judge((Message("user", "{{text}}"),), "openai/m"),
            {"use": "judge", "labels": "good = 1", "model": "openai/m", "message.user.0": "{{text}}"},
            "as in labels=good:1,bad:0",
            "as in good = 1 and bad = 0 on two lines of “Labels”.",
        ),
        (
            Code("def other(text: str): return 1"),
            {"use": "code", "source": "def other(text: str): return 1"},
            "another function as FILE:FUNCTION.",
            "another function in “Function” on the evaluator's page.",
        ),
    ],
)
def test_an_evaluators_form_is_not_advised_the_commands_syntax(server, definition, form, on_command, on_page):
    with server.connect() as service:
        publish(service, [{"text": "a"}])
        address = f"/datasets/{service.datasets.get('data').id}/evaluators/new?use={form['use']}"
        with pytest.raises(errors.InvalidInput) as refusal:
            service.links.attach("data", LinkSpec("tried", definition))
    assert on_command in refusal.value.worded("command")
    with server.http() as http:
        token = re.search(r'name="(csrf\w*)" value="([^"]+)"', http.get(address).text)
        page = http.post(address, data={token[1]: token[2], "name": "tried", "step": "save", **form})
    assert on_page in html.unescape(page.text)


def test_a_steps_reason_is_left_out_only_if_the_run_gives_the_same(local):
    run, _ = score(local, [{"text": "a"}], builtin("length"))
    reasons = {
        "a": "It was refused. Check it.",
        "b": "It was refused.",
        "c": "It was refused. Check it.",
    }
    steps = [replace(run.executions[0], name=name, status="failed", reason=why) for name, why in reasons.items()]
    run = replace(run, status="failed", reason="a: It was refused. Check it.", executions=steps)
    assert list(map(run.own_reason, steps)) == [None, "It was refused.", None]


def test_a_stored_error_is_worded_for_each_reader_and_data_is_not(server, tmp_path):
    lookalike = remedy("header_row")
    rows = [{"gold": "a", "actual": "a", "note": lookalike}] * 300 + [{"gold": "['a', 'c']", "actual": "a"}]
    with Service.open(server.url) as service:
        run, results = score(service, rows, builtin("exact_match", expected="gold"))
    assert "--type gold=json" in results[-1]["error"]
    for url, key in ((server.url, None), (server.address, server.key)):
        with marksheet.connect(url, key):
            found = marksheet.Run.get(run.id)
            found.export(out := tmp_path / f"{bool(key)}.jsonl")
            for text in (found.to_pandas()["error"].iloc[-1], found.errors()["message"][0], out.read_text()):
                assert "`types={'gold': 'json'}`" in text
    with server.http() as http:
        assert "gold=json in “Column types”" in http.get(f"/runs/{run.id}/rows/300").text
        assert lookalike in http.get(f"/runs/{run.id}/rows/0").text
        query = "{ runs { edges { node { executions { summary { commonErrors { message } } } } } } }"
        assert "the column gold the type json" in http.post("/graphql", json={"query": query}).text
