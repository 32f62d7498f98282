"""The same features through each interface that offers them, on each database."""

import base64
import os
import re
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import msgspec

import marksheet
from benchmarks.bench import SIZES, Bench, say
from benchmarks.ours import database, evaluators
from benchmarks.suites.sdk import timed
from benchmarks.suites.server import serving
from benchmarks.tables import table

FEATURES = ("Import", "Score", "Summary", "Export results", "Report", "Compare")
Calls = dict[str, Callable[[], object]]
_START = "mutation ($id: ID!) { startExecution(input: {datasetId: $id}) { run { id } } }"
_CREATE = "mutation ($id: String!) { createDataset(input: {name: $id}) { dataset { id } } }"
_ADD = """mutation ($id: ID!, $rows: [JSON!]!) {
  addDatapoints(input: {datasetId: $id, datapoints: $rows, idField: "id"}) { dataset { id } } }"""
_RESULTS = """query ($id: ID!, $after: String) { node(id: $id) { ... on Execution {
  results(first: 1000, after: $after) {
    edges { node { datapointId score label rationale error } } pageInfo { hasNextPage endCursor } } } } }"""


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


def _graphql(http: httpx.Client, file: Path) -> Calls:
    def ask(query: str, id_: str, **more: object) -> Any:
        body = msgspec.json.encode({"query": query, "variables": {"id": id_, **more}})
        answer = http.post("/graphql", content=body, headers={"Content-Type": "application/json"}).json()
        if "errors" in answer:
            raise SystemExit(str(answer["errors"]))
        return answer["data"]

    def of_run(fields: str, id_: str = _node("Run", 2)) -> Any:
        return ask(f"query ($id: ID!) {{ node(id: $id) {{ ... on Run {{ {fields} }} }} }}", id_)["node"]

    def import_() -> None:
        dataset = ask(_CREATE, secrets.token_hex())["createDataset"]["dataset"]["id"]
        with file.open("rb") as lines:
            while rows := list(map(msgspec.Raw, islice(lines, 10_000))):
                ask(_ADD, dataset, rows=rows)

    def score() -> None:
        started = ask(_START, _node("Dataset", 1))["startExecution"]["run"]["id"]
        while of_run("status", started)["status"] == "RUNNING":
            time.sleep(0.05)

    def export() -> None:
        for execution in of_run("executions { id }")["executions"]:
            page = {"hasNextPage": True, "endCursor": None}
            while page["hasNextPage"]:
                page = ask(_RESULTS, execution["id"], after=page["endCursor"])["node"]["results"]["pageInfo"]

    calls = (
        import_,
        score,
        partial(of_run, "executions { name summary { mean } }"),
        export,
        partial(of_run, "report { groups { evaluators { mean } } }"),
        partial(of_run, f'compare(baseRunId: "{_node("Run", 1)}") {{ evaluators {{ difference }} }}'),
    )
    return dict(zip(FEATURES, calls))


def _node(kind: str, id_: int) -> str:
    return base64.b64encode(f"{kind}:{id_}".encode()).decode()


def _pages(http: httpx.Client, file: Path) -> Calls:
    def get(path: str) -> str:
        return http.get(path).raise_for_status().text

    def values(page: str, name: str) -> list[str]:
        return re.findall(rf'name="{name}" value="([^"]*)"', page)

    token = {"csrf": values(get("/datasets/upload"), "csrf")[0]}

    def import_() -> None:
        with file.open("rb") as data:
            preview = http.post("/datasets/upload", data=token, files={"file": data}).raise_for_status().text
        staged = {name: values(preview, name)[0] for name in ("upload", "rows")}
        get(http.post("/datasets/upload/keep", data=token | staged | {"name": secrets.token_hex()}).headers["location"])

    def score() -> None:
        form = {**token, "links": values(get("/datasets/1/run"), "links")}
        run = http.post("/datasets/1/run", data=form).headers["location"]
        while f"{run}/cancel" in get(run):
            time.sleep(0.05)

    calls = (
        import_,
        score,
        partial(get, "/runs/2"),
        lambda: http.get("/runs/2/export?format=parquet").raise_for_status(),
        partial(get, "/runs/2/groups"),
        partial(get, "/compare/result?base=1&new=2"),
    )
    return dict(zip(FEATURES, calls))


def _measure(bench: Bench, size: str, url: str, folder: Path) -> Iterator[list[str]]:
    workload, file, out = bench.workload(size), folder / "rows.jsonl", folder / "results.parquet"

    def seconds(name: str, call: Callable[[], object]) -> float:
        if name == "Import":
            # A store does not write a block that it has, so each import gets a field of a new name.
            renamed = f'"{secrets.token_hex(4)}"'.encode()
            with workload.open("rb") as lines, file.open("wb") as copy:
                copy.writelines(line.replace(b'"question"', renamed, 1) for line in lines)
                os.fsync(copy)
        return timed(call)

    def row(interface: str, calls: Calls) -> list[str]:
        # Large sizes vary little, and take long.
        repeats = 1 if SIZES[size] >= 1_000_000 else bench.repeats
        if interface == "GraphQL" and SIZES[size] >= 1_000_000:
            # Paging through millions of results takes minutes.
            del calls["Export results"]
        times = {name: statistics.median(seconds(name, call) for _ in range(repeats)) for name, call in calls.items()}
        cells = [f"{SIZES[size]:,}", interface, *(f"{times[name]:.2f}" if name in times else "" for name in FEATURES)]
        say("  " + ", ".join(cells))
        return cells

    with marksheet.connect(url):
        marksheet.run(workload, evaluators("builtins"), dataset="data")
        marksheet.run("data")
        yield row("Command", _command(url, file, out))
        yield row("SDK", _sdk(file, out))
    with serving(url) as (address, key):
        with marksheet.connect(address, key):
            yield row("Remote SDK", _sdk(file, out))
        with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {key}"}, timeout=600) as http:
            yield row("GraphQL", _graphql(http, file))
            yield row("Page", _pages(http, file))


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
