"""`cache = true`: code is not called again, unless something that decides its result has changed."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from scoring import code, column, counts, finish, score, stored_rows

from marksheet.capture import surroundings
from marksheet.engine.processes.watching import stamp
from marksheet.engine.steps.read_files import ReadFiles
from marksheet.model.evaluators import Code, Grants
from marksheet.model.judges import Spending
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Application

ROWS = [{"n": 1}, {"n": 2}, {"n": 2}, {"n": 3}]
TASK = """
import os, uuid
from pathlib import Path
PROMPT = Path("prompts") / "plain.txt"
def evaluate(n):
    with open("calls.log", "a") as log:
        log.write("x")
    assert n != 3 or Path("mended").exists()
    return [PROMPT.read_text(), os.environ.get("APP_MODEL"), uuid.uuid4().hex]
"""
USES_BOT = "import shop_bot, uuid\ndef evaluate(n: int): return {'score': 1, 'rationale': uuid.uuid4().hex}"


def calls():
    """Since it was last asked."""
    count = len(Path("calls.log").read_text()) if Path("calls.log").exists() else 0
    Path("calls.log").write_text("")
    return count


def test_a_task_is_called_only_for_what_changed(service, monkeypatch):
    Path("prompts").mkdir()
    Path("prompts/plain.txt").write_text("Be brief.")

    def run(rows=ROWS, source=TASK, **options):
        task = Application(Code(source, cache=True), concurrency=1)
        found, _ = score(service, rows, code("def evaluate(n: int): return 1"), task=task, **options)
        return found, stored_rows(service).objects()

    _, first = run()
    # Equal rows are trials, each with an answer of its own.
    assert calls() == 4 and first[1]["output"] != first[2]["output"]
    again, second = run()
    assert (calls(), again.task.summary.cached, again.task.summary.errors, second) == (1, 3, 1, first)
    Path("mended").touch()
    retried = finish(service, service.runs.resume(again.id, retry_errors=True))
    assert (calls(), retried.task.summary.cached, retried.task.summary.errors) == (1, 3, 0)
    _, moved = run([{"n": 4}, {"n": 3}, {"n": 1, "note": "unread"}])
    assert calls() == 1 and moved[2]["output"] == first[0]["output"]

    one = ROWS[:1]
    _, fresh = run(one, spending=Spending(cache=False))
    assert (run(one)[1], calls()) == (fresh, 1) and fresh[0]["output"] != first[0]["output"]
    Path("prompts/plain.txt").write_text("Be long.")
    assert run(one)[1][0]["output"][0] == "Be long."
    monkeypatch.setenv("APP_MODEL", "large")
    assert run(one)[1][0]["output"][1] == "large"
    assert run(one, TASK.replace("[PROMPT", "[0, PROMPT"))[1][0]["output"][0] == 0

    # An entry stays for as long as the last run that used it.
    run(one)
    service.upkeep.prune(None, 1)
    assert counts(service)["cached_results"] == 1
    assert service.judges.clear_cache() == 1


def test_an_evaluator_gives_back_every_part_of_its_results(local):
    source = """
        import uuid
        def evaluate(n: int, factor=5):
            return {"size": n * (factor or 0), "odd": n % 2 == 1, "rationale": uuid.uuid4().hex}
    """
    run, first = score(local, ROWS, code(source, cache=True))
    again, second = score(local, ROWS, code(source, cache=True, timeout=9))
    assert (run.executions[0].summary.cached, again.executions[0].summary.cached, second) == (0, 4, first)
    assert [each.name for each in again.series] == ["check.size", "check.odd"]

    def sizes(rows, **settings):
        _, results = score(local, rows, code(source, cache=True, **settings))
        return [each["error"] or each["score"] for each in results if each["evaluator"] == "check.size"]

    assert sizes([{"n": 1, "factor": None}, {"n": 1}]) == [0, 5]
    assert sizes(ROWS[:1], literals={"factor": 7}) == [7]
    bounded, _ = score(local, ROWS, code(source, cache=True, output=OutputConfig("continuous", lower=0, upper=9)))
    assert bounded.executions[0].summary.errors == 3


@pytest.mark.parametrize(
    "source",
    [
        "def evaluate(df):\n    return df['n'].cumsum()",
        "seen = []\ndef evaluate(n: int):\n    seen.append(n)\n    return sum(seen)",
    ],
    ids=["frame", "stateful"],
)
def test_scores_that_depend_on_other_rows_are_reused_only_with_the_same_rows(local, source):
    for rows, sums, cached in [(ROWS, [1, 3, 5, 8], 0), (ROWS, [1, 3, 5, 8], 4), ([{"n": 3}, {"n": 2}], [3, 5], 0)]:
        run, results = score(local, rows, code(source, cache=True))
        assert (column(results, "score"), run.executions[0].summary.cached) == (sums, cached)


def test_an_editable_install_is_part_of_the_code(local, tmp_path, monkeypatch):
    (package := tmp_path / "elsewhere" / "shop_bot").mkdir(parents=True)
    monkeypatch.syspath_prepend(package.parent)
    (package / "__init__.py").write_text("from . import replies")
    (package / "prompt.txt").write_text("Be brief.")
    reads = "from pathlib import Path\ndef text(name): return (Path(__file__).parent / name).read_text()\n"
    (package / "replies.py").write_text(reads + "PROMPT = text('prompt.txt')")

    def seen():
        _, results = score(local, ROWS[:1], code(USES_BOT, cache=True))
        return surroundings.with_installed(Code("import shop_bot, json"))[1], column(results, "rationale")

    before = seen()
    assert before == seen() and list(before[0]) == ["shop_bot"]
    (package / "prompt.txt").write_text("Be long.")
    assert (changed := seen())[1] != before[1]
    (package / "replies.py").write_text(reads)
    assert seen()[0] != changed[0]


@pytest.mark.parametrize(
    "reads",
    [
        "open(f'prompts/{style}.txt')",
        "open('prompts/' + style + '.txt')",
        "open(f'{Path(__file__).parent}/prompts/{style}.txt')",
        "[(Path('prompts') / f'{name}.txt').read_text() for name in ('long', 'plain')]",
        "[each.read_text() for each in Path('prompts').glob('*.txt')]",
        "[each.read_text() for each in (Path(__file__).parent / 'prompts').iterdir()]",
        "[each.read_text() for each in Path('prompts').rglob('*')]",
        "[open(each) for each in glob.glob('prompts/*.txt')]",
        "open('prompts/plain.txt'), Path(row).rglob('*'), os.listdir(row)",
        "open('prompts/{}.txt'.format(style))",
        "open('prompts/%s.txt' % style)",
        "[open(f'{top}/{name}') for top, _, names in os.walk('prompts') for name in names]",
        "open(row + '/plain.txt')",
        "linecache.getline('prompts/plain.txt', 1)",
    ],
)
def test_a_file_counts_if_its_name_is_put_together_or_listed(reads, local, tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/long.txt").touch()

    def seen(prompt, other):
        (tmp_path / "prompts/plain.txt").write_text(prompt)
        (tmp_path / "results.txt").write_text(other)
        source = f"""
            import glob, linecache, os, uuid
            from pathlib import Path
            __file__ = {str(tmp_path / "check.py")!r}
            def evaluate(row, style="plain"):
                {reads}
                return {{"score": 1, "rationale": uuid.uuid4().hex}}
        """
        return column(score(local, [{"row": "prompts"}], code(source, cache=True))[1], "rationale")

    assert seen("Be brief.", "1") == seen("Be brief.", "2") != seen("Be long.", "2")


@pytest.mark.parametrize("form", ["def", "async def"])
def test_a_file_that_was_missing_counts(local, form):
    source = f"import os\n{form} evaluate(n): return open('extra').read() if os.path.exists('extra') else ''"

    def run():
        found, _ = score(
            local, ROWS[:1], code("def evaluate(n: int): return 1"), task=Application(Code(source, cache=True))
        )
        return found.task.summary.cached, stored_rows(local).objects()[0]["output"]

    assert [run(), run()] == [(0, ""), (1, "")]
    Path("extra").write_text("more")
    assert run() == (0, "more")


def test_only_granted_paths_are_read_for_a_confined_child(tmp_path):
    (granted := tmp_path / "granted").mkdir()
    (tmp_path / "secret").touch()
    (granted / "link").symlink_to(tmp_path / "secret")
    files = ReadFiles(None, Grants(read=(str(granted),)))
    files.add((bytes(path), stamp(bytes(path))) for path in (tmp_path / "secret", granted / "link", granted))
    assert [bytes.fromhex(path) for path, _ in files.latest["files"]] == [bytes(granted)]


def test_each_row_may_name_a_file_of_its_own(local):
    def run():
        source = "def evaluate(n: int): return int(open(f'{n}.txt').read())"
        found, results = score(local, [{"n": n} for n in range(20)], code(source, cache=True))
        return found.executions[0].summary.cached, column(results, "score")

    for n in range(20):
        Path(f"{n}.txt").write_text("1")
    assert [run(), run()] == [(0, [1] * 20), (20, [1] * 20)]
    Path("5.txt").write_text("2")
    assert run()[1] == [1] * 5 + [2] + [1] * 14


def replayed(service, expressions):
    """The score of each expression as an evaluator, and whether it came from the cache."""
    start = """
        import asyncio, marksheet, multiprocessing, os, platform, sqlite3, subprocess, tempfile
        import numpy as np, pyarrow as pa, pyarrow.csv
        from pathlib import Path
        async def shell(line):
            [started] = await asyncio.gather(asyncio.create_subprocess_shell(line))
            return await started.wait()
        def evaluate(path: str):
            return """
    specs = [code(start + each, f"e{n}", cache=True) for n, each in enumerate(expressions)]
    run, results = score(service, [{"path": "data/limit"}], *specs)
    assert column(results, "error") == [None] * len(specs)
    scores = {each["evaluator"]: each["score"] for each in results}
    return [(scores[f"e{n}"], bool(each.summary.cached)) for n, each in enumerate(run.executions)]


def set_limit(limit):
    Path("data").mkdir(exist_ok=True)
    Path("data/limit").write_text(str(limit))
    Path("data/limit.csv").write_text(f"n\n{limit}\n")
    os.utime("data/limit", (limit, limit))


def test_a_file_counts_if_python_does_not_open_it(local):
    expressions = [
        "os.stat(path).st_mtime",
        "os.path.getmtime(path)",
        "Path(path).stat().st_mtime",
        "1 if os.path.exists(path + '.old') else 2",
        "1 if os.access(path + '.old', os.R_OK) else 2",
        "sqlite3.connect(path + '.db').execute('select n from limits').fetchone()[0]",
        "sqlite3.connect(f'file:{path}.db?mode=ro', uri=True).execute('select n from limits').fetchone()[0]",
        "pa.csv.read_csv(path + '.csv')['n'][0].as_py()",
        "float(np.loadtxt(path))",
        "int(pa.OSFile('data/limit').read())",
        "marksheet.depends_on(path) or int(pa.OSFile(path).read())",
        "marksheet.depends_on('data') or int(subprocess.check_output(['cat', path]))",
    ]
    set_limit(1)
    Path("data/limit.old").touch()
    with closing(sqlite3.connect("data/limit.db")) as db:
        db.executescript("pragma journal_mode = wal; create table limits as select 1 as n")
        assert replayed(local, expressions) == [(1, False)] * len(expressions)
        assert replayed(local, expressions) == [(1, True)] * len(expressions)
        set_limit(2)
        Path("data/limit.old").unlink()
        db.executescript("update limits set n = 2")
        assert replayed(local, expressions) == [(2, False)] * len(expressions)


def test_code_that_starts_a_program_is_not_cached_unless_it_declares_its_files(local):
    expressions = [
        "int(subprocess.check_output(['cat', path]))",
        "os.system(f'exit $(cat {path})') >> 8",
        "asyncio.run(shell(f'exit $(cat {path})'))",
        "int(multiprocessing.get_context('fork').Pool(1).apply(Path(path).read_text))",
    ]
    for limit in (1, 2):
        set_limit(limit)
        assert replayed(local, expressions) == [(limit, False)] * len(expressions)
    assert "marksheet.depends_on" in local.runs.logs(local.runs.list()[0].executions[0].id)


def test_what_decides_no_result_leaves_the_cache_in_use(local):
    expressions = [
        "bool(platform.platform()) + sqlite3.connect(':memory:').total_changes",
        "os.path.isdir((folder := tempfile.TemporaryDirectory()).name) + 0",
        "os.path.exists(path) and len(open('data/limit').read())",
    ]
    for cached in (False, True):
        set_limit(1)
        assert replayed(local, expressions) == [(1, cached)] * len(expressions)
