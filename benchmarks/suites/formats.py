"""The four built-ins on other formats, shapes and stores, per byte, against flat JSONL on SQLite."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow.json
import pyarrow.parquet

from benchmarks.bench import SIZES, Bench, say
from benchmarks.measure import race, require_equal_scores
from benchmarks.ours import Marksheet, evaluators
from benchmarks.tables import table

ROWS_IN_LARGE = 100

Row = dict[str, Any]


def run(bench: Bench) -> str:
    return "\n\n".join(_compare(bench, size) for size in bench.sizes or ["100k"])


def _compare(bench: Bench, size: str) -> str:
    title = f"Formats and stores, from {SIZES[size]:,} rows"
    say(title)
    flat, folder, checks = bench.workload(size), bench.scratch, evaluators("builtins")
    nested_checks = evaluators("builtins", "output.choices[0].text", "expected.text")
    same_rows = [
        Marksheet(flat, checks, "Flat JSONL on SQLite"),
        Marksheet(_csv(flat, folder / "flat.csv"), checks, "CSV"),
        Marksheet(_parquet(flat, folder / "flat.parquet"), checks, "Parquet (per byte of the JSONL)"),
        Marksheet(_jsonl(map(_nested, _rows(flat)), folder / "nested.jsonl"), nested_checks, "Nested fields"),
        *([Marksheet(flat, checks, "PostgreSQL", bench.postgres)] if bench.postgres else []),
    ]
    contenders = [*same_rows, Marksheet(_jsonl(_large(_rows(flat)), folder / "large.jsonl"), checks, "100 KB rows")]
    results = race(bench, contenders)
    require_equal_scores(same_rows, results[:-1])
    rows: list[list[str]] = []
    for contender, result in zip(contenders, results):
        # Parquet is compressed, so its own size would understate the work.
        volume = (flat if contender.file.suffix == ".parquet" else contender.file).stat().st_size
        ratio = (result.seconds / volume) / (results[0].seconds / flat.stat().st_size)
        figures = [f"{volume / 2**20:,.1f} MB", result.timing, f"{result.peak_mb:,.0f} MB", f"{ratio:.2f}x"]
        rows.append([contender.name, *figures])
    note = "" if bench.postgres else "\n\nPostgreSQL was not measured. Name a server with --postgres."
    return table(title, ["Input", "Size", "Time", "Peak memory", "Time per byte"], rows) + note


def _rows(file: Path) -> Iterator[Row]:
    with file.open("rb") as lines:
        yield from map(json.loads, lines)


def _nested(row: Row) -> Row:
    return {
        "id": row["id"],
        "input": {"messages": [{"role": "user", "content": row["question"]}]},
        "output": {"choices": [{"text": row["response"]}]},
        "expected": {"text": row["reference"]},
    }


def _large(rows: Iterator[Row]) -> Iterator[Row]:
    """Rows that carry a long retrieved context.

    The bulk is not in the compared fields, because edit distance takes time by the square of their length, and that
    would be timed in place of the handling of large rows.
    """
    for number, group in enumerate(iter(lambda: list(islice(rows, ROWS_IN_LARGE)), [])):
        context = "\n".join(f"{row['question']} {row['response']} {row['reference']}" for row in group)
        yield {**group[0], "id": number, "context": context}


def _jsonl(rows: Iterable[Row], target: Path) -> Path:
    with target.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return target


def _csv(flat: Path, target: Path) -> Path:
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["id", "question", "response", "reference"])
        writer.writeheader()
        writer.writerows(_rows(flat))
    return target


def _parquet(flat: Path, target: Path) -> Path:
    pyarrow.parquet.write_table(pyarrow.json.read_json(flat), target)
    return target
