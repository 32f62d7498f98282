"""A run's time is the time that it was worked on."""

import time

from scoring import code, finish, score

from marksheet.store import tables

FAILS_ONCE = """
import os, time
def evaluate(mark: str):
    time.sleep(0.4)
    if not os.path.exists(mark):
        raise ValueError("not yet")
    return 1
"""


def retried(service, run):
    return finish(service, service.runs.resume(run.id, retry_errors=True))


def test_the_time_between_a_stop_and_a_resume_does_not_count(service, tmp_path):
    began = time.monotonic()
    run, _ = score(service, [{"mark": str(tmp_path / "mark")}], code(FAILS_ONCE))
    first = time.monotonic() - began
    assert 0.4 <= run.seconds_worked <= first
    time.sleep(0.3)
    (tmp_path / "mark").touch()
    began = time.monotonic()
    again = retried(service, run)
    assert again.status == "completed"
    assert 0.4 <= again.seconds_worked - run.seconds_worked <= time.monotonic() - began


def test_a_run_whose_earlier_time_is_unknown_gets_no_figure_from_a_resume(local, tmp_path):
    run, _ = score(local, [{"mark": str(tmp_path / "mark")}], code(FAILS_ONCE))
    with local._context.db.write() as tx:
        tx.execute(tables.runs.update(), {"seconds_worked": None})
    assert retried(local, run).seconds_worked is None
