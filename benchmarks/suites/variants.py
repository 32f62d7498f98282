"""Two prompts by two models on every row, each reply checked and stored, beside promptfoo."""

import json
import pickle
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.bench import SIZES, Bench, module, say
from benchmarks.measure import Contender, race, require_equal_scores
from benchmarks.peers import PeerRun, loopback_only, promptfoo
from benchmarks.suites.judges import first_rows, mock_server
from benchmarks.tables import table
from marksheet.client import connect

# The prompts, models and check of runners/run_promptfoo.py.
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


class _Promptfoo(PeerRun):
    def checksum(self, output: str) -> str:
        found = json.loads(output.splitlines()[-1])
        return _outcome(found["passed"], found["calls"])


def _outcome(passed: int, calls: int) -> str:
    return f"{passed:,} of {calls:,} replies pass"


def run(bench: Bench) -> str:
    """The mock must share the contenders' network, so the whole suite moves there."""
    return loopback_only(__name__, replace(bench, promptfoo=str(promptfoo(bench))))


def isolated() -> None:
    bench: Bench = pickle.load(sys.stdin.buffer)
    package = next(
        folder / "package.json" for folder in promptfoo(bench).resolve().parents if folder.name == "promptfoo"
    )
    name = f"promptfoo {json.loads(package.read_text())['version']}"
    with mock_server():
        lines = [_line(bench, name, count) for count in [SIZES[size] for size in bench.sizes or []] or [500, 10_000]]
    headers = ["Rows", "Marksheet, defaults", f"{name}, 256 at once", "As fast", "Our memory", "Its memory"]
    print(table("Two prompts by two models, whole process", [*headers, "Scores"], lines))


def _line(bench: Bench, name: str, count: int) -> list[str]:
    say(f"Four variants, {count:,} rows")
    file = first_rows(bench, count)
    peer = _Promptfoo(name, module("runners.run_promptfoo", promptfoo(bench), file))
    contenders: list[Contender] = [_Ours(file), peer]
    # Past a thousand rows, each run of promptfoo takes minutes.
    ours, theirs = results = race(bench, contenders, slow=[peer] if count > 1_000 else [])
    require_equal_scores(contenders, results)
    ratio = theirs.seconds / ours.seconds
    memory = [f"{each.peak_mb:,.0f} MB" for each in results]
    return [f"{count:,}", ours.timing, theirs.timing, f"{ratio:.2f}x", *memory, f"equal ({ours.checksum})"]
