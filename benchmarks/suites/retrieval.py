"""Six ranking measures on 20 documents a row, against ir-measures reading the same file."""

import hashlib
import json
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import SIZES, Bench
from benchmarks.measure import Contender, race, require_equal_scores
from benchmarks.ours import Marksheet
from benchmarks.peers import IR_MEASURES, PeerRun
from benchmarks.tables import table


def _checksum(means: dict[str, float]) -> str:
    rounded = sorted((name, round(mean, 8)) for name, mean in means.items())
    return hashlib.sha256(repr(rounded).encode()).hexdigest()[:10]


class Theirs(PeerRun):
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
    for size in bench.sizes or ["100k"]:
        file = write_rankings(bench.scratch / "rankings.jsonl", SIZES[size])
        contenders: list[Contender] = [Ours(file), Theirs(IR_MEASURES.name, IR_MEASURES.command(bench, file))]
        ours, theirs = results = race(bench, contenders)
        require_equal_scores(contenders, results)
        ratio = theirs.seconds / ours.seconds
        rows.append([f"{SIZES[size]:,}", ours.timing, theirs.timing, f"{ratio:.1f}x"])
    return table("Retrieval, whole process", ["Rows", "Marksheet", IR_MEASURES.name, "As fast"], rows)
