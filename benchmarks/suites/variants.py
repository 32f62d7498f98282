"""Two prompts by two models on every row, each reply checked and stored, beside promptfoo."""

import json
import os
import pickle
import shutil
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.bench import SIZES, Bench, say
from benchmarks.measure import Contender, race, require_equal_scores
from benchmarks.peers import loopback_only
from benchmarks.suites.judges import first_rows, peers_mock
from benchmarks.tables import table, verdict
from marksheet.client import connect

# The prompts, models and check of the peers' run_matrix.py.
CONFIG = """
[task]
use = "generate"
models = ["openai/small", "openai/large"]
prompts = { plain = "Answer this. {question}", brief = "Answer this briefly. {question}" }

[[evaluator]]
use = "contains"
paths = { text = "output" }
literals = { words = ['"correct"'], case_sensitive = true }
"""
TARGET_ROWS, TARGET = 500, 4


@dataclass(frozen=True)
class _Ours:
    file: Path
    folder: Path = Path()
    name: str = "Marksheet"

    @property
    def command(self) -> Sequence[str | Path]:
        options: list[str | Path] = ["--config", self.folder / "marksheet.toml", "--url", self.folder / "marksheet.db"]
        return [sys.executable, "-m", "marksheet", "run", self.file, *options]

    def trial(self, folder: Path) -> AbstractContextManager["_Ours"]:
        (folder / "marksheet.toml").write_text(CONFIG)
        return nullcontext(replace(self, folder=folder))

    def checksum(self, output: str) -> str:
        with connect(str(self.folder / "marksheet.db")) as service:
            runs = service.runs.list()
            scores = (results.column("score").to_pylist() for run in runs for results in service.runs.results(run.id))
            calls = sum(run.task.usage.calls for run in runs if run.task and run.task.usage)
            return _outcome(sum(each.count(1) for each in scores), calls)


@dataclass(frozen=True)
class _Promptfoo:
    name: str
    command: Sequence[str | Path]

    def trial(self, folder: Path) -> AbstractContextManager["_Promptfoo"]:
        return nullcontext(self)

    def checksum(self, output: str) -> str:
        found = json.loads(output.splitlines()[-1])
        return _outcome(found["passed"], found["requests"])


def _outcome(passed: int, calls: int) -> str:
    return f"{passed:,} of {calls:,} replies pass"


def run(bench: Bench) -> str:
    """The mock must share the contenders' network, so the whole suite moves there."""
    if not (program := shutil.which(bench.promptfoo)):
        raise SystemExit(f"{bench.promptfoo} was not found. Run `npm install promptfoo`, and name it with --promptfoo.")
    if not shutil.which("node"):
        raise SystemExit("The suite `variants` needs `node` (22 or newer) on PATH.")
    return loopback_only(__name__, replace(bench, promptfoo=os.path.abspath(program)))


def isolated() -> None:
    bench: Bench = pickle.load(sys.stdin.buffer)
    package = next(
        folder / "package.json" for folder in Path(bench.promptfoo).resolve().parents if folder.name == "promptfoo"
    )
    name = f"promptfoo {json.loads(package.read_text())['version']}"
    with peers_mock(bench):
        lines = [_line(bench, name, count) for count in [SIZES[size] for size in bench.sizes or []] or [500, 10_000]]
    headers = ["Rows", "Marksheet, defaults", f"{name}, 256 at once", "As fast", "Target", "Our memory", "Its memory"]
    print(table("Two prompts by two models, whole process", [*headers, "Scores"], lines))


def _line(bench: Bench, name: str, count: int) -> list[str]:
    say(f"Four variants, {count:,} rows")
    file = first_rows(bench, count)
    peer = _Promptfoo(name, [sys.executable, bench.peers / "run_matrix.py", "promptfoo", file, bench.promptfoo])
    contenders: list[Contender] = [_Ours(file), peer]
    # Past a thousand rows, each run of promptfoo takes minutes.
    ours, theirs = results = race(replace(bench, repeats=1) if count > 1_000 else bench, contenders)
    require_equal_scores(contenders, results)
    ratio = theirs.seconds / ours.seconds
    met = verdict(f"{TARGET}x", ratio >= TARGET) if count == TARGET_ROWS else ""
    memory = [f"{each.peak_mb:,.0f} MB" for each in results]
    return [f"{count:,}", ours.timing, theirs.timing, f"{ratio:.2f}x", met, *memory, f"equal ({ours.checksum})"]
