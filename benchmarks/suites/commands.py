"""Looking into a large run, correcting its dataset and scoring traffic, each as a whole `marksheet` process."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

import marksheet
from benchmarks.bench import SIZES, Bench, module
from benchmarks.suites.decisions import planted_rows
from benchmarks.suites.sdk import timing_row
from benchmarks.suites.server import serving
from benchmarks.suites.traces import DATASET, STALLED_SECONDS
from benchmarks.tables import table
from marksheet.client import connect

MOST_TRACES = 25_000


class _Commands:
    """Runs commands on the store of a folder, and keeps the times of those that have a label."""

    def __init__(self, folder: str) -> None:
        self.folder, self.store = Path(folder), Path(folder, "marksheet.db")
        self.times: dict[str, list[float]] = defaultdict(list)

    def __call__(self, label: str | None, *words: str | Path) -> None:
        command = [sys.executable, "-m", "marksheet", "--url", str(self.store), *map(str, words)]
        began = time.perf_counter()
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if label:
            self.times[label].append(time.perf_counter() - began)
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr}")

    def table(self, title: str) -> str:
        return table(title, ["Command", "Time"], [timing_row(*each) for each in self.times.items()])


def run(bench: Bench) -> str:
    count = SIZES[bench.sizes[-1] if bench.sizes else "1m"]
    return "\n\n".join([_on_a_run(bench, count), _on_traffic(bench, min(count, MOST_TRACES))])


def _on_a_run(bench: Bench, count: int) -> str:
    with TemporaryDirectory(dir=bench.scratch) as folder:
        call = _Commands(folder)
        call(None, "run", planted_rows(bench, count), "--dataset", "data", "--name", "a", "-e", "exact_match")
        for name in "bc":
            call(None, "run", "data", "--name", name)
        for number in range(bench.repeats):
            call("`explain`", "explain", "a")
            call("`compare`, three runs", "compare", "a", "b", "c")
            call("`export`, an HTML report", "export", "a", f"report{number}.html")
            call("`label sample`, 100 rows", "label", "sample", "abc"[number % 3], "exact_match", f"{number}.csv")
            call("`run --sample 100`", "run", "data", "--sample", "100", "--seed", str(number))
            call("`run --failed`", "run", "--outputs-of", "a", "--failed", "exact_match", "-e", "exact_match")
            call("`dataset add --failed`", "dataset", "add", f"hard{number}", "--from", "a", "--failed", "exact_match")
        for number in range(bench.repeats):
            row = count // 2 + number
            (call.folder / "fix.jsonl").write_text(json.dumps({"id": row, "actual": "corrected"}) + "\n")
            call("`dataset import --update`, one row", "dataset", "import", "fix.jsonl", "--name", "data", "--update")
            call("`dataset diff`, after that", "dataset", "diff", "data")
            call("`dataset remove`, one row", "dataset", "remove", "data", str(row))
            call("`dataset restore`", "dataset", "restore", "data", "1")
        return call.table(f"Commands on {count:,} short rows, whole process")


def _on_traffic(bench: Bench, traces: int) -> str:
    with TemporaryDirectory(dir=bench.scratch) as folder:
        call = _Commands(folder)
        with serving(call.store) as (address, key), connect(str(call.store)) as service:

            def send(count: int) -> float:
                """When the first request was made. It returns once each trace is a row."""
                sent = subprocess.run(module("send_traces", address, str(count), key), check=True, stdout=PIPE)
                deadline = time.monotonic() + STALLED_SECONDS
                while sum(each.version.rows for each in service.datasets.list() if each.version) < count:
                    if time.monotonic() > deadline:
                        raise SystemExit("Not every trace became a row.")
                    time.sleep(0.1)
                return float(json.loads(sent.stdout)["started"])

            # A watch needs a dataset, and scores only what comes after it. The first trace is sent again with the rest.
            send(1)
            call(None, "evaluator", "attach", DATASET, "-e", "contains text=@output words=refund")
            call(None, "watch", DATASET)
            started = send(traces + 1)
            call(None, "watch", DATASET, "--once")
            call.times["From the first request until `watch --once` has scored them all"].append(time.time() - started)
        with marksheet.connect(call.store):
            if (scored := marksheet.Dataset.get(DATASET).scores()["scored"].sum()) < traces:
                raise SystemExit(f"Only {scored:,} of {traces:,} traces were scored, so the times would mean nothing.")
        for number in range(bench.repeats):
            call("`scores`", "scores", DATASET)
            call("`failures`", "failures", DATASET, "contains")
            call("`failures --copy-to`", "failures", DATASET, "contains", "--copy-to", f"failed{number}")
        return call.table(f"Commands on {traces:,} traces, whole process")
