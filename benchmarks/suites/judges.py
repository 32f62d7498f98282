"""Judges against loopback mocks: speed beside the peers, use of a rate limit, and memory."""

import asyncio
import os
import runpy
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from aiohttp import web

from benchmarks.bench import SIZES, Bench, say
from benchmarks.measure import Contender, race, require_equal_scores
from benchmarks.ours import Marksheet
from benchmarks.peers import EVIDENTLY, PHOENIX_EVALS
from benchmarks.tables import table, verdict

JUDGE = ["correctness name=judge model=openai/mock"]
SPEED_TARGETS = {2_000: 2, 10_000: 3}
RATE, LATENCY = 50, 0.1


def run(bench: Bench) -> str:
    sizes = [SIZES[size] for size in bench.sizes or []]
    with peers_mock(bench):
        speed = _speed(bench, sizes or list(SPEED_TARGETS))
        memory = _memory(bench, sizes or [10_000, 100_000])
    return "\n\n".join([speed, _limited(bench, min([60 * RATE, *sizes])), memory])


def first_rows(bench: Bench, count: int) -> Path:
    file = bench.scratch / f"judge{count}.jsonl"
    with bench.workload(next(name for name, rows in SIZES.items() if rows >= count)).open("rb") as lines:
        file.write_bytes(b"".join(islice(lines, count)))
    return file


@contextmanager
def _calling(port: int) -> Iterator[None]:
    address = f"http://127.0.0.1:{port}"
    with patch.dict(os.environ, MOCK_JUDGE=address, OPENAI_BASE_URL=f"{address}/v1", OPENAI_API_KEY="mock"):
        yield


@contextmanager
def peers_mock(bench: Bench) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, bench.peers / "mock_judge.py", str(port), str(LATENCY)]) as mock:
        try:
            # It listens long before any contender has finished importing.
            with _calling(port):
                yield
        finally:
            mock.terminate()


def _speed(bench: Bench, counts: list[int]) -> str:
    peers = [replace(peer, options=(*peer.options, "--concurrency", "256")) for peer in (EVIDENTLY, PHOENIX_EVALS)]
    lines = []
    for count in counts:
        say(f"A judge, {count:,} rows")
        file = first_rows(bench, count)
        contenders: list[Contender] = [Marksheet(file, JUDGE), *(peer.on(bench, "judge", file) for peer in peers)]
        ours, *theirs = results = race(bench, contenders)
        require_equal_scores(contenders, results)
        ratio, target = min(each.seconds for each in theirs) / ours.seconds, SPEED_TARGETS.get(count)
        met = verdict(f"{target}x", ratio >= target) if target else ""
        timings = [each.timing for each in results]
        lines.append([f"{count:,}", *timings, f"{ratio:.2f}x", met, f"equal (`{ours.checksum}`)"])
    headers = ["Rows", "Marksheet, defaults", *(f"{peer.name}, 256 at once" for peer in peers)]
    return table("A judge, whole process", [*headers, "As fast as the best", "Target", "Scores"], lines)


def _memory(bench: Bench, counts: list[int]) -> str:
    peaks = [
        race(replace(bench, repeats=0), [Marksheet(first_rows(bench, count), JUDGE)])[0].peak_mb for count in counts
    ]
    lines = [[f"{count:,}", f"{peak:,.0f} MB"] for count, peak in zip(counts, peaks)]
    return table("A judge's peak memory, all processes together", ["Rows", "Marksheet"], lines)


class _Limited:
    """The peers' mock behind a limit. It refills smoothly, as a token bucket, or else once a second."""

    def __init__(self, bench: Bench, bucket: bool, says_when: bool) -> None:
        self._judge = runpy.run_path(str(bench.peers / "mock_judge.py"))["Judge"](LATENCY)
        self._bucket, self._headers = bucket, {"Retry-After": "1"} if says_when else {}
        self._tokens, self._filled = float(RATE), time.monotonic()
        self.admitted: list[float] = []
        self.refused = 0

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        raw, now = await request.read(), time.monotonic()
        elapsed = now - self._filled if self._bucket else int(now) - int(self._filled)
        self._tokens, self._filled = min(self._tokens + elapsed * RATE, RATE), now
        if self._tokens < 1:
            self.refused += 1
            return web.json_response({"error": {"code": "rate_limit_exceeded"}}, status=429, headers=self._headers)
        self._tokens -= 1
        self.admitted.append(now)
        return web.json_response(await self._judge.complete(raw))

    @contextmanager
    def serving(self) -> Iterator[None]:
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(loop.create_server(web.Server(self._answer, loop=loop), "127.0.0.1", 0))
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            with _calling(server.sockets[0].getsockname()[1]):
                yield
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()
            loop.close()


def _limited(bench: Bench, count: int) -> str:
    once, ours = replace(bench, repeats=0), Marksheet(first_rows(bench, count), JUDGE)
    with peers_mock(bench):
        expected = race(once, [ours])[0].checksum
    lines = []
    for bucket, says_when in ((True, True), (True, False), (False, True), (False, False)):
        names = ["Token bucket" if bucket else "Fixed window", "yes" if says_when else "no"]
        say(f"{names[0]}, Retry-After: {names[1]}")
        mock = _Limited(bench, bucket, says_when)
        with mock.serving():
            whole = race(once, [ours])[0].checksum == expected
        # The first second's allowance is there from the start, so it earns no credit.
        share = (len(mock.admitted) - RATE) / (mock.admitted[-1] - mock.admitted[0]) / RATE
        figures = [f"{share:.1%}", f"{mock.refused:,}", "none" if whole else "**some**"]
        lines.append([*names, *figures, verdict("90%", share >= 0.9 and whole)])
    headers = ["Limit", "Retry-After", "Share of the rate", "Calls refused", "Rows lost", "Target"]
    return table(f"{count:,} rows at {RATE} requests a second", headers, lines)
