import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from scoring import builtin, code, column, score
from support import eventually, write_jsonl

from marksheet.evaluators.kinds.base import InChildren

ROWS = [{"n": n} for n in range(200)]
FAULTS = {
    "raise ValueError('bad row')": "ValueError: bad row",
    "sys.exit(4)": "SystemExit: 4",
    "os._exit(7)": "exit status 7",
    "os.kill(os.getpid(), 11)": "signal 11",
    "time.sleep(600)": "time limit of 1.5 s",
    "kept = [b'x' * 10**7 for _ in range(60)]; time.sleep(9)": "memory limit of 400 MB",
}
FORMS = {
    "row": "def evaluate(n: int):\n    if n == 120: fault()\n    return n",
    "async": "async def evaluate(n: int):\n    if n == 120: fault()\n    return n",
    "frame": "def evaluate(df):\n    if 120 in df.n.values: fault()\n    return pd.DataFrame({'score': df.n})",
}


@pytest.mark.parametrize(("form", "scope"), [*((form, "auto") for form in FORMS), ("frame", "rows")])
@pytest.mark.parametrize("fault", FAULTS, ids=list(FAULTS.values()))
def test_one_bad_row_costs_one_row(local, form, scope, fault):
    source = f"import os, sys, time\ndef fault():\n    {fault}\n{FORMS[form]}"
    run, results = score(local, ROWS, code(source, timeout=1.5 if "600" in fault else 60, memory_mb=400, scope=scope))
    assert run.status == "completed"
    assert column(results, "score") == [None if n == 120 else n for n in range(200)]
    assert FAULTS[fault] in results[120]["error"]


def test_five_endless_loops_are_ended_and_the_sixth_evaluator_runs(local):
    endless = "import os\ndef evaluate(n: int):\n    open(f'pid-{os.getpid()}', 'w')\n    while True: pass"
    specs = [code(endless, f"loop{n}", timeout=0.3) for n in range(5)]
    run, _ = score(local, ROWS[:1], *specs, code("def evaluate(n: int): return 1", "sound"))
    assert [execution.status for execution in run.executions] == ["failed"] * 5 + ["completed"]
    pids = [int(file.name[4:]) for file in Path().glob("pid-*")]
    assert len(pids) == 5 and not any(map(psutil.pid_exists, pids))


def test_a_pattern_that_backtracks_without_end_is_that_rows_error(local, monkeypatch):
    monkeypatch.setattr(InChildren.__new__, "__defaults__", tuple(InChildren(seconds=0.5)))
    rows = [{"text": "aa"}, {"text": "a" * 60 + "b"}, {"text": "b"}]
    _, results = score(local, rows, builtin("regex", literals={"pattern": "^(a+)+$"}))
    assert column(results, "score") == [1, None, 0] and "time limit" in results[1]["error"]


def test_printing_is_clipped_and_cannot_spoil_results(service):
    source = "import os\ndef evaluate(n: int):\n    print('a\\0b')\n    os.write(1, b'x' * 20_000_000)\n    return n"
    run, results = score(service, ROWS[:2], code(source))
    log = service.runs.logs(run.executions[0].id)
    assert column(results, "score") == [0, 1]
    assert log.startswith("a\0b\n") and "[clipped" in log and len(log) < 200_000


def test_a_function_that_fails_everywhere_is_stopped_early(local):
    run, results = score(
        local, [{"n": n} for n in range(100_000)], code("def evaluate(df): return df['typo']", scope="rows")
    )
    assert run.status == "failed" and "KeyError: 'typo'" in run.reason
    assert 0 < len(results) < 5000


def test_bad_rows_that_come_first_do_not_stop_the_rest(local):
    rows = [{"n": n} for n in range(5000)]
    run, _ = score(local, rows, code("def evaluate(n: int): return 1 / (n >= 3000)"))
    summary = run.executions[0].summary
    assert (run.status, summary.errors, summary.scored) == ("completed", 3000, 2000)


def test_a_module_that_cannot_load_fails_its_execution_with_the_reason(local):
    run, results = score(local, ROWS, code("import no_such_library\ndef evaluate(n: int): return 1"))
    assert (run.status, results) == ("failed", [])
    assert "No module named 'no_such_library'" in run.reason


def test_code_has_its_users_environment_and_folder(local, monkeypatch):
    monkeypatch.setenv("WEIGHT", "3")
    Path("base.txt").write_text("4")
    source = "import os\ndef evaluate(n: int): return int(os.environ['WEIGHT']) * int(open('base.txt').read())"
    assert score(local, ROWS[:1], code(source))[1][0]["score"] == 12


def test_a_slow_function_on_few_rows_uses_every_process(local, monkeypatch):
    monkeypatch.setenv("MARKSHEET_PROCESSES", "3")
    source = "import os, time\ndef evaluate(n: int): time.sleep(0.1); return os.getpid()"
    assert len(set(column(score(local, ROWS[:20], code(source))[1], "score"))) == 3


def test_children_end_when_their_command_is_killed():
    write_jsonl("rows.jsonl", ROWS[:1])
    Path("spin.py").write_text(
        "import os\ndef evaluate(n: int):\n    open(f'pid-{os.getpid()}', 'w')\n    while 1: pass"
    )
    with subprocess.Popen([sys.executable, "-m", "marksheet", "run", "rows.jsonl", "-e", "spin.py"]) as command:
        pid = int(eventually(lambda: next(Path().glob("pid-*"), None)).name[4:])
        os.kill(command.pid, signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
