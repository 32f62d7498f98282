"""The real client and scheduler against modelled providers, on a clock that jumps to the next event."""

import asyncio
import random
import selectors
from operator import attrgetter

import pytest

from marksheet.llm.calls import Call, Reader
from marksheet.llm.client import Client
from marksheet.llm.completions import Completion, Request
from marksheet.llm.failures import Failure, FailureKind
from marksheet.llm.ledger import Account, Ledger
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import Scheduler
from marksheet.model.judges import Connection, Usage


class _Clock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += max(timeout, 1e-7)
        return []


def _loop():
    loop = asyncio.SelectorEventLoop(clock := _Clock())
    loop.time = lambda: clock.now
    return loop


def now():
    return asyncio.get_running_loop().time()


class Model:
    """Takes `latency` for a call, with `slots` at work at once, and refuses when `admit` says how long to wait."""

    def __init__(self, latency=0.1, slots=10_000, admit=lambda: None, says_when=True, spread=0.0):
        self.latency, self.slots, self.admit, self.says_when = latency, asyncio.Semaphore(slots), admit, says_when
        self.spread, self.flying, self.crowds, self.refused = spread, 0, [], 0

    async def call(self, body, seconds):
        if (wait := self.admit()) is not None:
            self.refused += 1
            await asyncio.sleep(0.005)
            return Failure(FailureKind.THROTTLED, "429", wait if self.says_when else None)
        self.flying += 1
        self.crowds.append(self.flying)
        async with self.slots:
            await asyncio.sleep(self.latency * random.lognormvariate(0, self.spread))
        self.flying -= 1
        return Completion("answer")


def limit(calls, seconds=1, bucket=False):
    tokens, filled = calls, 0

    def admit():
        nonlocal tokens, filled
        periods = now() / seconds if bucket else now() // seconds
        tokens, filled = min(tokens + (periods - filled) * calls, calls), periods
        if tokens < 1:
            return 1 + (0 if bucket else (seconds - now() % seconds) // 1)
        tokens -= 1
        return None

    return admit


def drive(model, rows, concurrency=None):
    """Feed rows as an execution does. Returns the seconds that it took, and the answers."""

    async def run():
        scheduler, tasks, freed = Scheduler(Connection("mock", concurrency=concurrency), model), [], asyncio.Event()
        client = Client(scheduler, Ledger(None, Account(), None), 180, Usage(), Outlook(Usage()), False)
        waiting = set()
        for row in range(rows):
            while len(waiting) > client.appetite:
                freed.clear()
                await freed.wait()
            tasks.append(
                asyncio.create_task(
                    client.ask(Call(Request("mock/m", (), {}), Reader(attrgetter("text"), str), row, ""))
                )
            )
            waiting.add(tasks[-1])
            tasks[-1].add_done_callback(lambda task: (waiting.remove(task), freed.set()))
        answers = [answer or client.ending.reason for answer in await asyncio.gather(*tasks)]
        return now(), answers

    random.seed(0)
    with asyncio.Runner(loop_factory=_loop) as runner:
        return runner.run(run())


@pytest.mark.parametrize("latency", [0.1, 1.0])
@pytest.mark.parametrize("says_when", [True, False])
@pytest.mark.parametrize("bucket", [True, False])
def test_a_rate_limit_is_nearly_filled_and_no_row_is_lost(bucket, says_when, latency):
    model, rows = Model(latency, admit=limit(50, bucket=bucket), says_when=says_when), 3000 if latency < 1 else 9000
    seconds, answers = drive(model, rows)
    assert answers == ["answer"] * rows
    assert rows / seconds >= 45
    assert model.refused < rows / 10


@pytest.mark.parametrize("bucket", [True, False])
@pytest.mark.parametrize("calls", [15, 500])
def test_a_limit_for_each_minute_is_nearly_filled(calls, bucket):
    seconds, answers = drive(Model(1, admit=limit(calls, 60, bucket)), 10 * calls)
    assert answers == ["answer"] * 10 * calls
    assert seconds < 600 / 0.9


def test_concurrency_climbs_quickly_while_latency_holds():
    seconds, _ = drive(model := Model(), 5000, concurrency=512)
    assert max(model.crowds) == 512
    assert seconds < 2.5


def test_concurrency_climbs_although_latency_varies():
    drive(model := Model(3, spread=0.5), 5000, concurrency=512)
    assert sum(model.crowds) / 5000 > 128


def test_one_slow_spell_does_not_end_the_climb():
    def admit():
        model.latency = 0.5 if 0.25 < now() < 0.5 else 0.1

    seconds, _ = drive(model := Model(admit=admit), 5000, concurrency=512)
    assert seconds < 5


def test_a_users_cap_holds():
    drive(model := Model(), 300, concurrency=3)
    assert max(model.crowds) == 3


@pytest.mark.parametrize(("slots", "latency"), [(1, 2), (4, 2), (1, 0.02)])
def test_concurrency_falls_for_a_server_that_only_queues(slots, latency):
    seconds, _ = drive(model := Model(latency, slots), 1000)
    assert sum(model.crowds[500:]) / 500 < 2 * slots
    assert seconds < 1000 * latency / slots / 0.9


def test_the_pace_recovers_after_an_outage():
    seconds, answers = drive(Model(admit=lambda: 1 if 0.5 < now() < 60 else None), 5000)
    assert answers == ["answer"] * 5000
    assert seconds < 120


def test_throttling_without_end_is_given_up():
    _, answers = drive(Model(admit=lambda: 0), 3)
    assert answers == ["429 The wait would pass 15 minutes. Resume later."] * 3


def test_a_long_queue_is_not_taken_for_endless_throttling():
    refusals = iter([None] * 50 + [1])
    _, answers = drive(Model(60, admit=lambda: next(refusals, None)), 60, concurrency=1)
    assert answers == ["answer"] * 60
