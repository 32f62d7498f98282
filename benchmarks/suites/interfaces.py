"""The same features through each interface that offers them, on each database."""

import base64
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

import marksheet
from benchmarks.bench import SIZES, Bench, say
from benchmarks.ours import database, evaluators
from benchmarks.suites.sdk import timed
from benchmarks.suites.server import serving
from benchmarks.tables import table

FEATURES = ("Import", "Score", "Summary", "Export results", "Report", "Compare")
Calls = dict[str, Callable[[], object]]
_START = "mutation ($id: ID!) { startExecution(input: {datasetId: $id}) { run { id } } }"


def _command(url: str, file: Path, out: Path) -> Calls:
    def call(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-m", "marksheet", "--url", url, *arguments], check=True, capture_output=True)

    lines: list[list[str | Path]] = [
        ["dataset", "import", file],
        ["run", "data"],
        ["show", "2"],
        ["export", "2", out],
        ["report", "2"],
        ["compare", "1", "2"],
    ]
    return {feature: partial(call, *line) for feature, line in zip(FEATURES, lines)}


def _sdk(file: Path, out: Path) -> Calls:
    base, new = marksheet.Run.get(1), marksheet.Run.get(2)

    def import_() -> None:
        marksheet.Dataset.create(f"import {len(marksheet.Dataset.list())}").create_datasource(file, "id")

    calls = (
        import_,
        partial(marksheet.run, "data"),
        new.summary,
        partial(new.export, out),
        new.report,
        partial(new.compare, base),
    )
    return dict(zip(FEATURES, calls))


def _graphql(http: httpx.Client) -> Calls:
    def ask(query: str, id_: str) -> Any:
        answer = http.post("/graphql", json={"query": query, "variables": {"id": id_}}).json()
        if "errors" in answer:
            raise SystemExit(str(answer["errors"]))
        return answer["data"]

    def of_run(fields: str, id_: str = _node("Run", 2)) -> Any:
        return ask(f"query ($id: ID!) {{ node(id: $id) {{ ... on Run {{ {fields} }} }} }}", id_)["node"]

    def score() -> None:
        started = ask(_START, _node("Dataset", 1))["startExecution"]["run"]["id"]
        while of_run("status", started)["status"] == "RUNNING":
            time.sleep(0.05)

    return {
        "Score": score,
        "Summary": partial(of_run, "executions { name summary { mean } }"),
        "Report": partial(of_run, "report { groups { evaluators { mean } } }"),
        "Compare": partial(of_run, f'compare(baseRunId: "{_node("Run", 1)}") {{ evaluators {{ difference }} }}'),
    }


def _node(kind: str, id_: int) -> str:
    return base64.b64encode(f"{kind}:{id_}".encode()).decode()


def _pages(http: httpx.Client) -> Calls:
    paths = {"Summary": "/runs/2", "Report": "/runs/2/groups", "Compare": "/compare/result?base=1&new=2"}
    return {feature: partial(lambda path: http.get(path).raise_for_status(), path) for feature, path in paths.items()}


def _measure(bench: Bench, size: str, url: str, folder: Path) -> Iterator[list[str]]:
    file, out = bench.workload(size), folder / "results.parquet"

    def row(interface: str, calls: Calls) -> list[str]:
        # Large sizes vary little, and take long.
        repeats = 1 if SIZES[size] >= 1_000_000 else bench.repeats
        times = {name: statistics.median(timed(call) for _ in range(repeats)) for name, call in calls.items()}
        cells = [f"{SIZES[size]:,}", interface, *(f"{times[name]:.2f}" if name in times else "" for name in FEATURES)]
        say("  " + ", ".join(cells))
        return cells

    with marksheet.connect(url):
        marksheet.run(file, evaluators("builtins"), dataset="data")
        marksheet.run("data")
        yield row("Command", _command(url, file, out))
        yield row("SDK", _sdk(file, out))
    with serving(url) as (address, key):
        with marksheet.connect(address, key):
            yield row("Remote SDK", _sdk(file, out))
        with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {key}"}, timeout=600) as http:
            yield row("GraphQL", _graphql(http))
            yield row("Page", _pages(http))


def run(bench: Bench) -> str:
    tables = []
    for name, server in (("SQLite", None), *([("PostgreSQL", bench.postgres)] if bench.postgres else [])):
        rows: list[list[str]] = []
        for size in bench.sizes or ["100", "100k", "1m"]:
            with (
                TemporaryDirectory(dir=bench.scratch) as folder,
                database(server) if server else nullcontext(f"{folder}/marksheet.db") as url,
            ):
                rows += _measure(bench, size, url, Path(folder))
        tables.append(
            table(
                f"Seconds for four built-ins through each interface, on {name}", ["Rows", "Interface", *FEATURES], rows
            )
        )
    return "\n\n".join(tables)
