import os
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from scaling.fleet import LOOPBACK, Cluster, Fleet
from scoring import builtin, code, column, finish, records, score, upload
from support import cli, cli_json, eventually, missing, write_jsonl

from marksheet.engine.sandbox import confinement
from marksheet.model.runs import RunRequest

ROWS = [{"n": n, "text": "word " * (n % 7)} for n in range(60)]
FAULTY = """
import os, time
def evaluate({argument}):
    numbers = {numbers}
    if 11 in numbers:
        raise ValueError("eleven")
    if 32 in numbers:
        time.sleep(600)
    if 53 in numbers:
        os._exit(9)
    return {result}
"""
WHERE = "import os\ndef evaluate(n: int): return {'score': n, 'label': os.environ.get('PLACE', 'here')}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Fleet(tmp_path_factory.mktemp("cluster"))) as fleet:
        cluster = Cluster(fleet, env={"PLACE": "there"})
        for _ in range(2):
            cluster.add_worker(threads=1)
        yield cluster.ready()


def test_results_equal_local_results_with_rows_that_raise_hang_and_crash(local, cluster, monkeypatch, small_blocks):
    frame = FAULTY.format(argument="df", numbers="set(df['n'])", result="df[['n']].rename(columns={'n': 'score'})")
    specs = [
        builtin("length", text="text"),
        builtin("contains", literals={"words": "word"}, text="text"),
        code(FAULTY.format(argument="n: int", numbers="[n]", result="n or None"), "row", timeout=1),
        code(frame, "frame", timeout=1, scope="rows"),
        code("def evaluate(df): return (df[['n']] - df['n'].mean()).rename(columns={'n': 'score'})", "whole"),
        code("def evaluate(n: int): return {'n': n, 'odd': n % 2, 'note': str(n)}", "several"),
    ]
    _, here = score(local, ROWS, *specs)
    monkeypatch.setenv("MARKSHEET_CLUSTER", cluster.address)
    run, there = score(local, ROWS, *specs)
    assert run.status == "completed" and there == here
    assert [each.summary.mean for each in run.series[-2:]] == [29.5, 0.5]
    errors = [(result["evaluator"], result["id"]) for result in there if result["error"]]
    assert errors == [(name, row) for name in ("row", "frame") for row in ("11", "32", "53")]


def test_the_option_sends_a_command_to_the_workers(cluster):
    Path("where.py").write_text(WHERE)
    done = cli("run", write_jsonl("rows.jsonl", ROWS), "-e", "where.py", "--cluster", cluster.address, "--out", "r.csv")
    assert Path("r.csv").read_text().count("there") == len(ROWS) and "distributed" not in done.stderr


def test_the_option_is_refused_with_a_server():
    with socket.create_server((LOOPBACK, 0)) as own:
        port = own.getsockname()[1]
        options = ["--cluster", f"tcp://{LOOPBACK}:{port}", "--url", f"http://{LOOPBACK}:{port}"]
        assert "--cluster has no effect" in cli("resume", "1", *options, status=2).stderr


def test_a_users_code_is_confined_on_a_worker(local, cluster, monkeypatch):
    if lack := confinement._lack():
        missing(f"code cannot be confined: {lack}")
    monkeypatch.setenv("MARKSHEET_CLUSTER", cluster.address)
    local.accounts.add_user("ada", "member")
    served = local.acting_for(local.accounts.create_key("ada").secret, "api")
    (notes := cluster.fleet.folder / "notes").write_text("private")
    source = f"""
        import os
        def evaluate(n: int):
            return len(open({str(notes)!r}).read() if n == 1 else os.environ["PLACE"] if n == 2 else "")
    """
    assert column(score(local, ROWS[:3], code(source))[1], "score") == [0, 7, 5]
    free, file, variable = score(served, ROWS[:3], code(source, "served"))[1]
    assert free["score"] == 0 and f"--read {notes}" in file["error"] and "--variable PLACE" in variable["error"]


def test_cancel_ends_the_processes_and_queued_tasks_start_no_more(local, cluster, monkeypatch):
    monkeypatch.setenv("MARKSHEET_CLUSTER", cluster.address)
    calls = Path("calls").absolute()
    calls.mkdir()
    source = f"import time\ndef evaluate(n: int):\n    open(f'{calls}/{{n}}', 'w').close()\n    time.sleep(600)"
    run = local.runs.start(RunRequest("data", upload(local, ROWS).id, (code(source, timeout=600),)))
    eventually(lambda: len(os.listdir(calls)) == 2)
    assert cluster.evaluators() and local.runs.cancel(run.id).status == "cancelled"
    # This run gets its turn only after the cancelled one's tasks.
    assert score(local, ROWS, code(WHERE, "next"))[0].status == "completed"
    eventually(lambda: not cluster.evaluators())
    assert len(os.listdir(calls)) == 2


def test_a_run_whose_cluster_is_unreachable_can_be_resumed(local, cluster, monkeypatch):
    with socket.socket() as deaf, monkeypatch.context() as patch:
        deaf.bind((LOOPBACK, 0))
        patch.setattr("marksheet.engine.executors.cluster._CONNECT_SECONDS", 0.2)
        patch.setenv("MARKSHEET_CLUSTER", address := f"tcp://{LOOPBACK}:{deaf.getsockname()[1]}")
        run, _ = score(local, ROWS, code(WHERE))
    assert run.status == "unknown" and f"{address} cannot be reached" in run.reason and "resume 1" in run.reason
    monkeypatch.setenv("MARKSHEET_CLUSTER", cluster.address)
    assert column(records(local, finish(local, local.runs.resume(run.id))), "label") == ["there"] * len(ROWS)


def test_a_worker_with_another_marksheet_or_none_is_a_clear_error(local, fleet, monkeypatch):
    absent, other = fleet.folder / "absent", fleet.folder / "other" / "marksheet-0.0.1.dist-info"
    absent.mkdir()
    (absent / "sitecustomize.py").write_text("import sys\nsys.modules['marksheet'] = None")
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Name: marksheet\nVersion: 0.0.1\n")
    # The scheduler has none either, and needs none.
    cluster = Cluster(fleet, env={"PYTHONPATH": str(absent)})
    monkeypatch.setenv("MARKSHEET_CLUSTER", cluster.address)
    for path, complaint in ((absent, "cannot load Marksheet"), (other.parent, "worker has Marksheet 0.0.1 on Python")):
        worker = cluster.add_worker(env={"PYTHONPATH": str(path)})
        cluster.ready()
        run, _ = score(local, ROWS, code(WHERE))
        assert run.status == "failed" and complaint in run.reason and "Install the same" in run.reason
        cluster.remove_workers(worker)


def test_a_cluster_behind_tls_takes_the_settings_of_dask(fleet):
    pem = str(fleet.folder / "cluster.pem")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=cluster -keyout - -out -"
    Path(pem).write_bytes(subprocess.run(["openssl", *request.split()], check=True, capture_output=True).stdout)
    names = ["CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT"]
    settings = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": pem for name in names}
    cluster = Cluster(fleet, "tls", env=settings)
    cluster.add_worker()
    Path("where.py").write_text(WHERE)
    options = ["--cluster", cluster.ready().address]
    refused = cli("run", write_jsonl("rows.jsonl", ROWS), "-e", "where.py", *options, status=3)
    assert "TLS" in refused.stdout + refused.stderr and "Traceback" not in refused.stderr
    assert cli_json("resume", "1", *options, env=settings)["evaluators"][0]["scored"] == len(ROWS)
