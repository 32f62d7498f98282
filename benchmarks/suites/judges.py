"""Judges against loopback mocks: speed beside the peers, use of a rate limit, and memory."""

import asyncio
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from aiohttp import web

from benchmarks.bench import SIZES, Bench, module, say
from benchmarks.measure import Contender, race, require_equal_scores
from benchmarks.mock_judge import Judge
from benchmarks.ours import Marksheet
from benchmarks.peers import EVIDENTLY, PHOENIX_EVALS
from benchmarks.tables import table

JUDGE = ["correctness name=judge model=openai/mock"]
RATE, LATENCY = 50, 0.1


def run(bench: Bench) -> str:
    sizes = [SIZES[size] for size in bench.sizes or []]
    with mock_server():
        speed = _speed(bench, sizes or [2_000, 10_000])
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
def mock_server() -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(module("mock_judge", str(port), str(LATENCY))) as mock:
        try:
            # It listens long before any contender has finished importing.
            with _calling(port):
                yield
        finally:
            mock.terminate()


def _speed(bench: Bench, counts: list[int]) -> str:
    peers = (EVIDENTLY, PHOENIX_EVALS)
    lines = []
    for count in counts:
        say(f"A judge, {count:,} rows")
        file = first_rows(bench, count)
        others = [peer.on(bench, "judge", file, "--concurrency", "256") for peer in peers]
        contenders: list[Contender] = [Marksheet(file, JUDGE), *others]
        ours, *theirs = results = race(bench, contenders, slow=others if count >= 10_000 else [])
        require_equal_scores(contenders, results)
        ratio = min(each.seconds for each in theirs) / ours.seconds
        timings = [each.timing for each in results]
        lines.append([f"{count:,}", *timings, f"{ratio:.2f}x", f"equal (`{ours.checksum}`)"])
    headers = ["Rows", "Marksheet, defaults", *(f"{peer.name}, 256 at once" for peer in peers)]
    return table("A judge, whole process", [*headers, "As fast as the best", "Scores"], lines)


def _memory(bench: Bench, counts: list[int]) -> str:
    peaks = [
        race(replace(bench, repeats=0), [Marksheet(first_rows(bench, count), JUDGE)])[0].peak_mb for count in counts
    ]
    lines = [[f"{count:,}", f"{peak:,.0f} MB"] for count, peak in zip(counts, peaks)]
    return table("A judge's peak memory, all processes together", ["Rows", "Marksheet"], lines)


class _Limited:
    """The mock behind a limit. It refills smoothly, as a token bucket, or else once a second."""

    def __init__(self, bucket: bool, says_when: bool) -> None:
        self._judge = Judge(LATENCY)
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
    with mock_server():
        expected = race(once, [ours])[0].checksum
    lines = []
    for bucket, says_when in ((True, True), (True, False), (False, True), (False, False)):
        names = ["Token bucket" if bucket else "Fixed window", "yes" if says_when else "no"]
        say(f"{names[0]}, Retry-After: {names[1]}")
        mock = _Limited(bucket, says_when)
        with mock.serving():
            whole = race(once, [ours])[0].checksum == expected
        # The first second's allowance is there from the start, so it earns no credit.
        share = (len(mock.admitted) - RATE) / (mock.admitted[-1] - mock.admitted[0]) / RATE
        figures = [f"{share:.1%}", f"{mock.refused:,}", "none" if whole else "**some**"]
        lines.append([*names, *figures])
    headers = ["Limit", "Retry-After", "Share of the rate", "Calls refused", "Rows lost"]
    return table(f"{count:,} rows at {RATE} requests a second", headers, lines)
