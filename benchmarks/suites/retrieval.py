"""Six ranking measures on 20 documents a row, against ir-measures reading the same file."""

import hashlib
import json
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import SIZES, Bench
from benchmarks.measure import race, require_equal_scores
from benchmarks.ours import Marksheet
from benchmarks.peers import Peer
from benchmarks.tables import table, verdict

TARGET = 4
IR_MEASURES = Peer("ir-measures 0.4.3", "ir-measures", "", ("ir-measures==0.4.3",))


def _checksum(means: dict[str, float]) -> str:
    return hashlib.sha256(repr(sorted((name, round(mean, 8)) for name, mean in means.items())).encode()).hexdigest()[
        :10
    ]


@dataclass(frozen=True)
class Theirs:
    command: list[str | Path]
    name: str = IR_MEASURES.name

    def trial(self, folder: Path) -> nullcontext["Theirs"]:
        return nullcontext(self)

    def checksum(self, output: str) -> str:
        return _checksum(json.loads(output))


@dataclass(frozen=True)
class Ours:
    file: Path
    command: tuple[str | Path, ...] = ()
    name: str = "Marksheet"

    @contextmanager
    def trial(self, folder: Path) -> Iterator["Ours"]:
        with Marksheet(self.file, ["retrieval"]).trial(folder) as stored:
            yield Ours(self.file, (*stored.command, "--json"))

    def checksum(self, output: str) -> str:
        series = json.loads(output)["evaluators"]
        return _checksum({each["name"].removeprefix("retrieval."): each["mean"] for each in series})


def write_rankings(file: Path, rows: int) -> Path:
    chance = random.Random(0)
    with file.open("w") as out:
        for number in range(rows):
            pool = [f"doc-{each}" for each in chance.sample(range(1_000_000), 30)]
            relevant = {document: chance.randint(1, 3) for document in chance.sample(pool, chance.randint(1, 6))}
            out.write(json.dumps({"id": number, "retrieved": pool[:20], "relevant": relevant}) + "\n")
    return file


def run(bench: Bench) -> str:
    rows = []
    runner = Path(__file__).parents[1] / "ir_measures_peer.py"
    for size in bench.sizes or ["100k"]:
        file = write_rankings(bench.scratch / "rankings.jsonl", SIZES[size])
        contenders = [Ours(file), Theirs([IR_MEASURES.on(bench, "", file).command[0], runner, file])]
        ours, theirs = results = race(bench, contenders)
        require_equal_scores(contenders, results)
        ratio = theirs.seconds / ours.seconds
        met = verdict(f"at least {TARGET}x", ratio >= TARGET) if size == "100k" else ""
        rows.append([f"{SIZES[size]:,}", ours.timing, theirs.timing, f"{ratio:.1f}x", met])
    return table("Retrieval, whole process", ["Rows", "Marksheet", IR_MEASURES.name, "As fast", "Target"], rows)
