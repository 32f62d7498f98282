import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from scoring import code, column, finish, publish, records, score, upload
from support import cli, cli_json, eventually, write_jsonl

from marksheet.model.runs import RunRequest
from marksheet.service import Service
from marksheet.store import leases

ROWS = [{"n": n} for n in range(400)]
SLOW = """
import os, time
def evaluate(n: int):
    with open("calls", "a") as calls:
        print(n, os.getpid(), file=calls)
    time.sleep(float(os.environ.get("PAUSE", 0.02)))
    assert n % 50 != 7
    return None if n % 10 == 0 else n % 3
"""
EXPECTED = [None if n % 50 == 7 or n % 10 == 0 else n % 3 for n in range(400)]


def calls():
    return [tuple(map(int, line.split())) for line in Path("calls").read_text().splitlines()]


@contextmanager
def command(url, *arguments, **options):
    line = [sys.executable, "-m", "marksheet", "--url", url, *arguments]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def done(service, run=1):
    return service.runs.get(run).executions[0].summary.done if service.runs.list() else 0


def attach(service):
    publish(service, ROWS)
    return service.links.attach("data", code(SLOW))


def assert_whole(service, run):
    results, summary = records(service, run), service.runs.get(run.id).executions[0].summary
    assert column(results, "id") == [str(n) for n in range(400)]
    assert column(results, "score") == EXPECTED
    scores = [value for value in EXPECTED if value is not None]
    assert (summary.scored, summary.abstained, summary.errors) == (len(scores), 40, 8)
    assert summary.mean == sum(scores) / len(scores)


def test_workers_killed_at_random_moments_leave_no_row_missing_or_doubled(service, url):
    attach(service)
    chance, kills = random.Random(5), 0
    while not service.runs.list() or service.runs.get(1).status != "completed":
        before = done(service)
        with command(url, *(["worker"] if kills % 2 else ["resume", "1"] if kills else ["run", "data"])):
            eventually(lambda: done(service) > before)  # noqa: B023
            time.sleep(chance.uniform(0, 0.4))
        kills += 1
        assert service.runs.get(1).status in ("unknown", "completed")
    assert kills >= 3
    assert_whole(service, service.runs.get(1))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_resume_scores_only_what_is_missing(service, url, stop):
    attach(service)
    with command(url, "run", "data") as process:
        eventually(lambda: done(service) > 20)
        process.send_signal(stop)
        process.wait()
    lost = service.runs.get(1)
    assert (lost.status, lost.executions[0].status) == ("unknown", "unknown") and "marksheet resume 1" in lost.reason
    assert lost.executions[0].reason == "No worker is running it. Finish it with `marksheet resume 1`."
    kept = set(map(int, column(records(service, lost), "id")))
    eventually(
        lambda: not any(psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie" for _, pid in calls())
    )
    Path("calls").unlink()
    assert cli_json("resume", "1", "--url", url, env={"PAUSE": "0"})["status"] == "completed"
    assert sorted(n for n, _ in calls()) == sorted(set(range(400)) - kept)
    assert_whole(service, lost)


def test_a_full_disk_loses_nothing_that_was_committed():
    write_jsonl("rows.jsonl", ROWS)
    Path("wordy.py").write_text(
        "import os, time\ndef evaluate(n: int):\n    time.sleep(0.01)\n"
        "    return {'score': n, 'rationale': os.urandom(20_000).hex()}"
    )

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))

    line = [sys.executable, "-m", "marksheet", "run", "rows.jsonl", "-e", "wordy.py"]
    full = subprocess.run(line, preexec_fn=little_room, capture_output=True, text=True)
    assert full.returncode == 3 and "marksheet resume 1" in full.stderr and "Traceback" not in full.stderr
    assert 0 < cli_json("show", "1")["evaluators"][0]["scored"] < 400
    cli("resume", "1")
    with Service.open() as service:
        assert column(records(service, service.runs.get(1)), "score") == list(range(400))


def test_cancel_ends_the_processes_and_keeps_the_partial_results(service, url):
    source = SLOW.replace("    assert", "    time.sleep(600 * (n > 300 and os.path.exists('stuck')))\n    assert")
    Path("stuck").touch()
    run = service.runs.start(RunRequest("data", upload(service, ROWS).id, (code(source),)))
    eventually(lambda: done(service) > 20 and calls()[-1][0] > 300)
    assert cli_json("cancel", "1", "--url", url)["status"] == "cancelled"
    eventually(lambda: not any(psutil.pid_exists(pid) for _, pid in calls()))
    assert 20 < len(records(service, run)) == done(service) < 400
    Path("stuck").unlink()
    assert_whole(service, finish(service, service.runs.resume(1)))


def test_errored_rows_are_retried_alone(service):
    source = SLOW.replace("assert n % 50 != 7", "assert n % 50 != 7 and (n % 9 or os.path.exists('mended'))")
    run, results = score(service, ROWS, code(source.replace("0.02", "0")))
    errored = [int(result["id"]) for result in results if result["error"]]
    assert len(errored) > 40 and service.runs.resume(run.id) == run
    Path("calls").unlink()
    Path("mended").touch()
    assert_whole(service, finish(service, service.runs.resume(run.id, retry_errors=True)))
    assert sorted(n for n, _ in calls()) == errored


def test_a_worker_that_wakes_after_losing_its_lease_writes_nothing(service, url):
    attach(service)
    with command(url, "run", "data") as sleeper:
        eventually(lambda: done(service) > 20)
        # Holding the lock shows that the worker is paused outside a transaction.
        with service._context.db.write() as tx:
            sleeper.send_signal(signal.SIGSTOP)
            lease = leases.grant(tx, 1)
        service._context.dispatcher.worker.take([lease])
        sleeper.send_signal(signal.SIGCONT)
        assert sleeper.wait() == 0
    assert_whole(service, finish(service, service.runs.get(1)))


def test_detaching_a_link_cancels_its_running_execution(service):
    link = attach(service)
    service.links.attach("data", code("def evaluate(n: int): return 1", "other"))
    run = service.runs.start(RunRequest("data"))
    service.links.detach([link.id])
    assert [each.status for each in finish(service, run).executions] == ["cancelled", "completed"]


def test_a_background_worker_outlives_its_program_and_then_leaves(url):
    with Service.open(url) as service:
        attach(service)
        service.runs.start(RunRequest("data", background=True))
        worker = psutil.Process(service._context.dispatcher._background.pid)
    with Service.open(url) as service:
        assert_whole(service, finish(service, service.runs.get(1)))
    eventually(lambda: not worker.is_running())


def test_eight_processes_share_one_store(url):
    Path("check.py").write_text("def evaluate(n: int): return n")
    line = [sys.executable, "-m", "marksheet", "run", "--url", url, "--dataset", "data", "-e", "check.py"]
    files = [
        write_jsonl(f"{k}.jsonl", [{"n": k, "text": os.urandom(200).hex()} for _ in range(12_000)]) for k in range(8)
    ]
    processes = [
        subprocess.Popen([*line, f, "--name", f"r{k}"], stdout=subprocess.DEVNULL) for k, f in enumerate(files)
    ]
    assert [process.wait() for process in processes] == [0] * 8
    with Service.open(url) as service:
        summaries = [service.runs.get(f"r{k}").executions[0].summary for k in range(8)]
    assert [(summary.scored, summary.mean) for summary in summaries] == [(12_000, k) for k in range(8)]
