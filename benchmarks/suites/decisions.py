"""How quickly large runs are compared and broken down. The calls are timed inside this process."""

import random
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

import marksheet
from benchmarks.bench import SIZES, Bench
from benchmarks.suites.sdk import new_store, timed, timing_row
from benchmarks.tables import table

SLICES = 20


def run(bench: Bench) -> str:
    size = bench.sizes[-1] if bench.sizes else "1m"
    count = SIZES[size]
    with new_store(bench):
        base = _scored(bench, range(count), wrong_every=5)
        new = _scored(bench, range(count), wrong_every=7)
        # A stride that shares no factor with the count visits every row, far from its neighbours.
        shuffled = _scored(bench, [row * 7919 % count for row in range(count)], wrong_every=7)
        for other in (new, shuffled):
            if other.compare(base).summary()["paired"].tolist() != [count]:
                raise SystemExit("Not every row was paired, so the times would mean nothing.")
        times = {
            "Compare two runs": [timed(new.compare, base) for _ in range(bench.repeats)],
            "Compare two runs, one shuffled": [timed(shuffled.compare, base) for _ in range(bench.repeats)],
        }
        for number in range(SLICES):
            marksheet.Slice.create("decisions", f"topic {number}", where=f"topic == t{number}")
        times[f"Report over {SLICES} slices"] = [timed(new.report) for _ in range(bench.repeats)]
        if new.report()["rows"].iloc[-SLICES:].sum() != count:
            raise SystemExit("The slices do not add up to the run, so the times would mean nothing.")
        planted = marksheet.run(planted_rows(bench, count), "exact_match")
        times["Explain the failures"] = [timed(planted.explain) for _ in range(bench.repeats)]
        if [each.rule for each in planted.explain().groups[:1]] != ['topic == "t0"']:
            raise SystemExit("The planted cause is not first, so the times would mean nothing.")
    rows = [timing_row(label, each) for label, each in times.items()]
    return table(f"Decisions on {count:,} short rows, on SQLite", ["Call", "Time"], rows)


def _scored(bench: Bench, order: range | list[int], wrong_every: int) -> marksheet.Run:
    columns = {
        "id": [f"row-{row}" for row in order],
        "topic": [f"t{row % SLICES}" for row in order],
        "actual": [str(row + (row % wrong_every == 0)) for row in order],
        "expected": [str(row) for row in order],
    }
    parquet.write_table(pa.table(columns), file := bench.scratch / "decisions.parquet")
    return marksheet.run(file, "exact_match")


def planted_rows(bench: Bench, count: int) -> Path:
    """Failures gather in a topic, and less so in a word and in a range."""
    draw, words = random.Random(0), [f"word{number}" for number in range(2000)]
    rows = []
    for row in range(count):
        asked, amount = draw.choices(words, k=draw.randint(5, 25)) + ["refund"] * (row % 11 == 0), draw.random()
        rate = 0.1 + 0.4 * (row % 4 == 0) + 0.2 * (row % 11 == 0) + 0.2 * (amount > 0.9)
        case = {"id": row, "topic": f"t{row % 4}", "question": " ".join(asked), "amount": amount}
        rows.append(
            case | {"meta": {"tier": row % 3}, "expected": "yes", "actual": "no" if draw.random() < rate else "yes"}
        )
    parquet.write_table(pa.Table.from_pylist(rows), file := bench.scratch / "planted.parquet")
    return file
