"""Traces sent over OTLP/HTTP: the pace beside Phoenix, and memory and pages under a long stream."""

import json
import os
import pickle
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import psutil

from benchmarks.bench import SIZES, Bench, module, say
from benchmarks.measure import memory
from benchmarks.peers import PHOENIX, loopback_only
from benchmarks.suites.sdk import timed
from benchmarks.suites.server import serving
from benchmarks.tables import table
from marksheet.client import connect

SPANS_A_TRACE, DATASET = 4, "support"
PAGES = ("/datasets", "/datasets/1", "/runs")
STALLED_SECONDS = 300


@dataclass
class Stream:
    """Seconds from the first request: until the last was answered, and until all of the spans could be read."""

    spans: int
    answered: float = 0.0
    readable: float = 0.0
    peak: int = 0
    pages: list[float] = field(default_factory=list)
    versions: int = 0
    disk: int = 0


def run(bench: Bench) -> str:
    PHOENIX.python(bench)
    return loopback_only(__name__, bench)


def isolated() -> None:
    """Sizes count spans. The first is sent to both tools, and the others to Marksheet alone."""
    bench: Bench = pickle.load(sys.stdin.buffer)
    first, *others = [SIZES[size] for size in bench.sizes or ("10k", "100k", "1m")]
    # Phoenix answers before it stores. Marksheet answers after, and makes rows once the traces have gone quiet.
    ours, theirs = [_ours(bench, first, watched=False) for _ in range(bench.repeats)], _phoenix(bench, first).readable
    lines = [
        [label, f"{seconds:.2f} s", f"{first / seconds:,.0f}", f"{theirs / seconds:.1f}x"]
        for label, seconds in [
            (f"{PHOENIX.name}: stored", theirs),
            ("Marksheet: stored", statistics.median(each.answered for each in ours)),
            ("Marksheet: rows, after waiting for late spans", statistics.median(each.readable for each in ours)),
        ]
    ]
    headers = ["Until all are", "Time", "Spans a second", "As fast"]
    print(table(f"{first:,} spans from the first request, on SQLite", headers, lines))
    if streams := [_ours(bench, spans, watched=True) for spans in others]:
        headers = ["Spans", "Stored a second", "In rows a second", "Of Phoenix's rate above", "Peak memory"]
        headers += ["Pages, median", "Pages, p95", "Versions", "Store"]
        lines = [_line(each, first / theirs) for each in streams]
        print(f"\n{table('One long stream to Marksheet, while its pages are read', headers, lines)}")


def _line(stream: Stream, peers_rate: float) -> list[str]:
    rate, slow = stream.spans / stream.readable, sorted(stream.pages)[int(0.95 * len(stream.pages))]
    return [
        f"{stream.spans:,}",
        f"{stream.spans / stream.answered:,.0f}",
        f"{rate:,.0f}",
        f"{rate / peers_rate:.1f}x",
        f"{stream.peak / 2**20:,.0f} MB",
        f"{statistics.median(stream.pages) * 1000:.0f} ms",
        f"{slow * 1000:.0f} ms",
        str(stream.versions),
        f"{stream.disk / 2**20:,.0f} MB",
    ]


def _send(stream: Stream, address: str, key: str, count: Callable[[], int]) -> None:
    """Send the spans, and wait until `count` gives their number."""
    command = module("send_traces", address, str(stream.spans // SPANS_A_TRACE), key)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sender:
        seen, changed = 0, time.time()
        while (found := count()) < stream.spans and not sender.poll():
            if found > seen:
                seen, changed = found, time.time()
            elif time.time() - changed > STALLED_SECONDS:
                sender.kill()
                break
            time.sleep(0.1)
        ended, output = time.time(), sender.communicate()[0]
    if sender.returncode or found != stream.spans:
        raise SystemExit(
            f"{found:,} of {stream.spans:,} spans were stored. The sender's status is {sender.returncode}."
        )
    sent = json.loads(output)
    stream.answered, stream.readable = sent["accepted_seconds"], ended - sent["started"]


def _ours(bench: Bench, spans: int, watched: bool) -> Stream:
    say(f"Marksheet, {spans:,} spans")
    stream, paths = Stream(spans), cycle(PAGES)
    with TemporaryDirectory(dir=bench.scratch) as folder:
        with serving(store := Path(folder, "marksheet.db")) as (address, key), connect(str(store)) as service:
            server = next(each for each in psutil.Process().children() if str(store) in each.cmdline())

            def fetch(path: str) -> None:
                with urlopen(Request(address + path, headers={"Authorization": f"Bearer {key}"})) as response:
                    response.read()

            def count() -> int:
                rows = sum(each.version.rows for each in service.datasets.list() if each.version)
                if watched:
                    stream.peak = max(stream.peak, memory(server.pid))
                    stream.pages += [timed(fetch, next(paths))] if rows else []
                return rows * SPANS_A_TRACE

            _send(stream, address, key, count)
            stream.versions = len(service.datasets.versions(DATASET))
            _require_whole(store, spans)
        stream.disk = sum(file.stat().st_size for file in Path(folder).iterdir())
    return stream


def _require_whole(store: Path, spans: int) -> None:
    """A row may have been made before the last of its spans came."""
    command: list[str | Path] = [sys.executable, "-m", "marksheet", "dataset", "export", DATASET, "--url", store]
    file = store.with_name("rows.jsonl")
    subprocess.run([*command, file], check=True, capture_output=True)
    with file.open("rb") as lines:
        found = sum(len(json.loads(line)["spans"]) for line in lines)
    file.unlink()
    if found != spans:
        raise SystemExit(f"The rows hold {found:,} spans, and {spans:,} were sent.")


def _phoenix(bench: Bench, spans: int) -> Stream:
    say(f"{PHOENIX.name}, {spans:,} spans")
    stream = Stream(spans)
    with (
        TemporaryDirectory(dir=bench.scratch) as folder,
        _phoenix_serving(bench, Path(folder)) as address,
        closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", uri=True, timeout=60)) as store,
    ):
        _send(stream, address, "", lambda: store.execute("SELECT count(*) FROM spans").fetchall()[0][0])
    return stream


@contextmanager
def _phoenix_serving(bench: Bench, folder: Path) -> Iterator[str]:
    """Its usual port is free, since the network is this suite's own."""
    settings = {
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": "6006",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PHOENIX_")} | settings
    command, address = [str(PHOENIX.python(bench)), "-m", "phoenix.server.main", "serve"], "http://127.0.0.1:6006"
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + STALLED_SECONDS
            while not _answers(f"{address}/healthz"):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"Phoenix did not start.\n{(folder / 'log').read_text()}")
                time.sleep(0.2)
            yield address
        finally:
            process.terminate()


def _answers(url: str) -> bool:
    try:
        urlopen(url, timeout=5).close()
    except OSError:
        return False
    return True
