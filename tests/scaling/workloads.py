"""The work that the fault campaign disturbs."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
from judges.provider import PRICES, Says, embedded, judge, verdict
from scoring import builtin, code, publish, records, stored_rows
from support import eventually

from marksheet.model.analysis import Gate
from marksheet.model.evaluators import Message
from marksheet.model.generation import Generation
from marksheet.model.judges import Connection, Spending
from marksheet.model.runs import Application, RunRequest, Until
from marksheet.model.watches import WatchSettings
from marksheet.store import datasets, links, watches

ROWS = [{"n": n, "text": "word " * (n % 17)} for n in range(160)]
SOURCE = """
import time
def evaluate(n: int):
    time.sleep(0.02)
    assert n % 50 != 7
    return None if n % 10 == 0 else {"score": n % 3, "rationale": f"row {n}"}
"""
AFRESH = Spending(cache=False)


def answer(call):
    time.sleep(0.04)
    if "input" in call.body:
        return embedded(call)
    if "response_format" in call.body:
        return verdict("pass" if int(call.text) % 5 else "fail")
    return Says(call.text.upper())


def furnish(service, provider):
    """In each dataset the first evaluator is code, which gives the cluster work."""
    provider.script = answer
    service.judges.set_connection(Connection("mock", "openai", provider.url, **PRICES))
    similarity = builtin("similarity", literals={"model": "mock/e", "expected": "an answer"}, actual="output")
    for name, rows, other in [
        ("data", ROWS, builtin("length", text="text")),
        ("prompts", ROWS[:80], similarity),
        ("judged", ROWS, judge("{{n}}")),
    ]:
        publish(service, rows, name)
        service.links.attach(name, code(SOURCE))
        service.links.attach(name, other)


def plain(service):
    return [service.runs.start(RunRequest("data")) for _ in range(2)]


def variants(service):
    prompts = {"terse": "Say {n}: {text}", "polite": "Please repeat {n}: {text}"}
    tasks = {
        name: Application(Generation("mock/m", (Message("user", prompt),)), concurrency=4)
        for name, prompt in prompts.items()
    }
    return service.variants.start(RunRequest("prompts", spending=AFRESH), tasks)


def until_decided(service):
    gates = (Gate("judge", min=0.62),)
    return [service.runs.start(RunRequest("judged", spending=AFRESH, until=Until(gates, seed))) for seed in (0, 1)]


def outcome(service, run):
    counts = [(e.status, e.summary.scored, e.summary.abstained, e.summary.errors) for e in run.everything]
    rows = stored_rows(service, run.dataset, version=run.version).objects() if run.task else []
    return run.status, counts, records(service, run), [(row["n"], row["output"], row["cost"]) for row in rows]


class Traffic:
    """Traces of two spans, which come in different requests, for a dataset that code and a judge watch."""

    def __init__(self, service, current_server):
        self.service, self.current_server = service, current_server
        self.numbers, self.sent, self.began = itertools.count(1), [], time.time_ns()
        self.deliver([(next(self.numbers), 1)])
        eventually(lambda: any(each.name == "live" and each.version for each in service.datasets.list()))
        service.links.attach("live", code("def evaluate(spans: list): return len(spans)"))
        service.links.attach("live", judge("{{input}}"))
        service.watches.start("live", WatchSettings(daily_calls=10**11))

    def deliver(self, spans):
        """As an exporter does, until it is acknowledged. Span 1 is the root of its trace."""
        listed = [
            {"traceId": f"{trace:032x}", "spanId": f"{span:016x}", "parentSpanId": f"{1:016x}" * (span > 1)}
            | {"name": "step", "startTimeUnixNano": str(self.began + span), "endTimeUnixNano": str(self.began + 9)}
            | {"attributes": [{"key": "input.value", "value": {"stringValue": str(trace)}}]}
            for trace, span in spans
        ]
        resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "live"}}]}
        body = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": listed}]}]}

        def acknowledged():
            if (server := self.current_server()).process.poll() is None:
                with suppress(httpx.TransportError), server.http() as http:
                    return http.post("/v1/traces", json=body).status_code == 200
            return False

        eventually(acknowledged)

    def keep_sending(self, over):
        earlier = []
        while not over.wait(0.3):
            traces = list(itertools.islice(self.numbers, 3))
            self.deliver([(trace, 1) for trace in traces] + [(trace, 2) for trace in earlier])
            self.sent += (earlier := traces)
        self.deliver([(trace, 2) for trace in earlier])

    @contextmanager
    def flowing(self):
        over = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(self.keep_sending, over)
            try:
                yield
            finally:
                over.set()
            sending.result()

    def watched(self, name):
        """An evaluator's score for each trace, and the count and the sum that its hours hold."""
        with self.service._context.db.read() as tx:
            link = links.named(tx, datasets.get(tx, "live").id, name).id
            scores = sorted((int(row.id, 16), row.results[0].score) for row in watches.rows(tx, link))
            scored = [each for hour in watches.hours(tx, link).values() for each in hour.scored.values()]
        sums = [series for each in scored for series in each.series.values()]
        return scores, sum(each.rows for each in scored), sum(each.sum for each in sums)

    def check(self):
        for name, score in [("check", lambda trace: 2), ("judge", lambda trace: trace % 5 > 0)]:
            scores = [(trace, score(trace)) for trace in self.sent]
            expected = scores, len(scores), sum(each for _, each in scores)
            deadline = time.monotonic() + 90
            while (found := self.watched(name)) != expected and time.monotonic() < deadline:
                time.sleep(0.2)
            assert found == expected, self.service.watches.get("live")
        assert sorted(int(id_, 16) for id_ in stored_rows(self.service, "live").ids) == [1, *self.sent]
