"""The settings of one benchmark run, and the files that its suites need."""

import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import workload

ROOT = Path(__file__).parent.parent
SIZES = {"100": 100, "500": 500, "1k": 1_000, "10k": 10_000, "100k": 100_000, "1m": 1_000_000}


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def module(name: str, *arguments: str | Path, python: str | Path = sys.executable) -> list[str | Path]:
    """The command that runs a module of this package, from any folder and in any environment."""
    return ["env", f"PYTHONPATH={ROOT}", python, "-m", f"benchmarks.{name}", *arguments]


@dataclass(frozen=True)
class Bench:
    venvs: Path
    data: Path
    scratch: Path
    sizes: list[str] | None
    repeats: int
    postgres: str | None
    promptfoo: str | None

    def workload(self, size: str) -> Path:
        """Flat JSONL with rows of about 1 KB: id, question, response and reference."""
        file = self.data / f"w{size}.jsonl"
        if not file.exists():
            say(f"Writing {file}")
            self.data.mkdir(parents=True, exist_ok=True)
            partial = file.with_suffix(".partial")
            workload.write(partial, SIZES[size])
            partial.rename(file)
        return file
