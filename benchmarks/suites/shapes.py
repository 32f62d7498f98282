"""Every evaluator, on data of many shapes, beside a plain loop that reads the file and writes a line for each score."""

import json
import math
import random
import sqlite3
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import marksheet
from benchmarks.bench import SIZES, Bench, say
from benchmarks.suites.sdk import new_store, timed, timing_row
from benchmarks.tables import table
from marksheet.evaluators.builtin import registry

Row = dict[str, Any]
_CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")
_LENGTH = "length text=@response"


@dataclass(frozen=True)
class Case:
    """`fewer` divides the number of rows, where each is large or slow."""

    title: str
    evaluators: list[Any]
    plain: list[Callable[[Row], float]]
    reshape: Callable[[Row], Row] = dict
    fewer: int = 1


def long_enough(response: str) -> bool:
    return len(response) > 10


def picky(id: int, response: str) -> bool:
    assert id % 20
    return len(response) > 10


def picky_frame(df):  # type: ignore[no-untyped-def]
    assert (df["id"] % 20).all()
    return df["response"].str.len() > 10


def long_frame(df):  # type: ignore[no-untyped-def]
    return df["response"].str.len() > 10


def _chat(row: Row) -> Row:
    turns = [("system", "Be brief."), ("user", row["question"]), ("assistant", row["reference"])]
    turns += [("user", "Again, please."), ("assistant", row["response"])]
    return {"id": f"chat-{row['id']}", "messages": [{"role": role, "content": text} for role, text in turns]}


def _wide(row: Row) -> Row:
    chance = random.Random(row["id"])
    return row | {
        f"c{n}": (chance.random(), chance.randrange(99), f"tag{chance.randrange(9)}")[n % 3] for n in range(196)
    }


def _with_json(row: Row) -> Row:
    spelled = {
        name: json.dumps({"words": row[name].split()[:8], "n": len(row[name])}) for name in ("response", "reference")
    }
    return row | spelled


def _with_numbers(row: Row) -> Row:
    return row | {
        "reference": str(row["id"]),
        "response": f"{row['response']} The answer is {row['id'] + row['id'] % 3}.",
    }


def _builtin(name: str, literals: Row, reshape: Callable[[Row], Row] = dict, fewer: int = 1) -> Case:
    """The loop calls the built-in's own function, so the ratio is that of all that surrounds it."""
    definition = registry()[name]
    sources = {"expected": "reference", "actual": "response", "text": "response"}
    paths = {each.name: sources[each.name] for each in definition.inputs if each.name in sources}
    function = definition.bind(literals, list(paths))
    evaluator = {"use": name, "paths": paths, "literals": literals}
    return Case(f"`{name}`", [evaluator], [lambda row: function(*map(row.get, paths.values()))], reshape, fewer)


def _cases() -> Iterator[Case]:
    yield from (_builtin(name, {}) for name in ("exact_match", "levenshtein_distance", "length"))
    yield _builtin("numeric_match", {}, _with_numbers)
    yield from (_builtin(name, {}, fewer=5) for name in ("normalized_match", "token_f1"))
    yield _builtin("contains", {"words": "refund"})
    yield _builtin("regex", {"pattern": r"ORD-\d{5}"})
    yield from (_builtin(name, {}, _with_json) for name in ("json_valid", "json_distance"))
    yield from (_builtin(name, {}, fewer=50) for name in ("rouge", "bleu"))

    def size(row: Row) -> float:
        return len(row["response"])

    def fails(row: Row) -> float:
        return picky(row["id"], row["response"])

    yield Case("Code, row form", [long_enough], [lambda row: size(row) > 10])
    yield Case("Code, row form, 5% of rows raise", [picky], [fails])
    yield Case("Code, frame form, 5% of rows raise", [picky_frame], [fails], fewer=10)
    yield Case(
        "Chat transcripts",
        ["length text=@messages[-1].content"],
        [lambda row: len(row["messages"][-1]["content"])],
        _chat,
    )
    answers = "length text=@messages[?@.role=='assistant'].content"
    yield Case(
        "Chat transcripts, through a filter",
        [answers],
        [
            lambda row: len(
                json.dumps([m["content"] for m in row["messages"] if m["role"] == "assistant"], ensure_ascii=False)
            )
        ],
        _chat,
    )
    yield Case("Answers of 20 KB", [_LENGTH], [size], lambda row: row | {"response": row["response"] * 50}, 20)
    yield Case("Cyrillic text", [_LENGTH], [size], lambda row: {k: str(v).translate(_CYRILLIC) for k, v in row.items()})
    yield Case("200 columns, a built-in", [_LENGTH], [size], _wide, 4)
    yield Case("200 columns, frame form", [long_frame], [lambda row: size(row) > 10], _wide, 4)
    words = [f"word{n}" for n in range(19)] + ["refund"]
    finds = [partial(lambda word, row: word in row["response"].lower(), word) for word in words]
    yield Case("20 evaluators", [f"contains text=@response words={word}" for word in words], list(finds))


def _loop(file: Path, functions: list[Callable[[Row], float]]) -> list[float]:
    totals = [[0.0, 0] for _ in functions]
    with file.open("rb") as lines, file.with_suffix(".out").open("w") as out:
        for row in map(json.loads, lines):
            for function, total in zip(functions, totals):
                try:
                    result = function(row)
                except Exception as error:
                    out.write(json.dumps({"id": row["id"], "error": repr(error)}) + "\n")
                    continue
                out.write(json.dumps({"id": row["id"], "result": result}) + "\n")
                if (score := result["score"] if isinstance(result, dict) else result) is not None:
                    total[:] = total[0] + score, total[1] + 1
    return [total / count for total, count in totals]


def _measure(bench: Bench, case: Case, size: str) -> tuple[float, list[str]]:
    file, rows = bench.scratch / "case.jsonl", max(SIZES[size] // case.fewer, 20)
    with bench.workload(size).open("rb") as lines, file.open("w", encoding="utf-8") as out:
        out.writelines(
            json.dumps(case.reshape(json.loads(line)), ensure_ascii=False) + "\n" for line in islice(lines, rows)
        )
    ours, plain, means = [], [], list[list[float]]()
    for _ in range(bench.repeats):
        with new_store(bench):
            ours.append(timed(lambda: means.append(marksheet.run(file, case.evaluators).summary()["mean"].tolist())))
        plain.append(timed(lambda: means.append(_loop(file, case.plain))))
    if not all(map(math.isclose, *means[:2])):
        raise SystemExit(f"{case.title}: the means differ, so the times cannot be compared: {means[:2]}")
    ratio = statistics.median(plain) / statistics.median(ours)
    row = [case.title, f"{rows:,}", *(f"{statistics.median(times):.2f} s" for times in (ours, plain)), f"{ratio:.2f}x"]
    say("  " + ", ".join(row))
    return ratio, row


def _many_appends(bench: Bench) -> Iterator[list[str]]:
    with new_store(bench), bench.workload("100k").open("rb") as lines:
        dataset = marksheet.Dataset.create("appended")
        parts = [list(map(json.loads, islice(lines, 10))) for _ in range(1000)]
        times = [timed(dataset.create_datasource, part, "id") for part in parts]
        yield timing_row("Appending 10 rows with ids, the first 20 times", times[:20])
        yield timing_row("The same, the last 20 of 1,000 times", times[-20:])
        for title, evaluator in (("a built-in", _LENGTH), ("frame form", long_frame)):
            yield timing_row(f"Scoring those 10,000 rows, {title}", [timed(marksheet.run, dataset, evaluator)])


def _edits(bench: Bench) -> Iterator[list[str]]:
    size = bench.sizes[-1] if bench.sizes else "1m"
    with new_store(bench):
        dataset = marksheet.Dataset.create("edited")
        dataset.create_datasource(bench.workload(size), "id")
        ids = random.Random(0).sample(list(dataset.get_dataframe(target_columns=["id"]).index), 20)
        calls = {
            "Correcting": [timed(dataset.update_rows, [{"id": id_, "response": "corrected"}]) for id_ in ids[:10]],
            "Removing": [timed(dataset.remove_rows, [id_]) for id_ in ids[10:]],
        }
        for verb, times in calls.items():
            yield timing_row(f"{verb} one of {SIZES[size]:,} rows", times)


def _many_runs(bench: Bench) -> Iterator[list[str]]:
    with TemporaryDirectory(dir=bench.scratch) as folder, marksheet.connect(store := Path(folder, "marksheet.db")):
        score = partial(marksheet.run, bench.workload("100"), _LENGTH)
        score()
        for title in ("one run", "10,000 runs"):
            yield timing_row(f"Scoring 100 rows, in a store of {title}", [timed(score) for _ in range(5)])
            yield timing_row(f"Listing runs, in a store of {title}", [timed(marksheet.Run.list) for _ in range(5)])
            if title == "one run":
                _clone_first_run(store, 10_000)


def _clone_first_run(store: Path, times: int) -> None:
    """Far quicker than making the runs."""
    with closing(sqlite3.connect(store)) as db, db:
        for name, key, renumbered in (
            ("runs", "id", ["id"]),
            ("executions", "id", ["id", "run_id"]),
            ("results", "execution_id", ["execution_id"]),
        ):
            columns = [row[1] for row in db.execute(f"PRAGMA table_info({name})")]
            values = ", ".join(":n" if column in renumbered else f'"{column}"' for column in columns)
            db.executemany(
                f"INSERT INTO {name} SELECT {values} FROM {name} WHERE {key} = 1",
                ({"n": 100 + n} for n in range(times)),
            )


def run(bench: Bench) -> str:
    tables = []
    for size in bench.sizes or ["100k"]:
        ranked = [row for _, row in sorted(_measure(bench, case, size) for case in _cases())]
        headers = ["Case", "Rows", "Marksheet", "Plain loop", "As fast"]
        tables.append(table("Evaluators and shapes of data, through the SDK, worst first", headers, ranked))
    return "\n\n".join(
        [
            *tables,
            table(
                "Stores that have grown", ["Call", "Time"], [*_many_appends(bench), *_edits(bench), *_many_runs(bench)]
            ),
        ]
    )
