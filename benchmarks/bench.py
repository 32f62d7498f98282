"""The settings of one benchmark run, and the files that its suites need."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SIZES = {"100": 100, "500": 500, "1k": 1_000, "10k": 10_000, "100k": 100_000, "1m": 1_000_000}


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Bench:
    peers: Path
    venvs: Path
    data: Path
    scratch: Path
    sizes: list[str] | None
    repeats: int
    postgres: str | None
    promptfoo: str

    def workload(self, size: str) -> Path:
        """Flat JSONL with rows of about 1 KB: id, question, response and reference."""
        file = self.data / f"w{size}.jsonl"
        if not file.exists():
            say(f"Writing {file}")
            self.data.mkdir(parents=True, exist_ok=True)
            partial = file.with_suffix(".partial")
            subprocess.run([sys.executable, self.peers / "workload.py", str(SIZES[size]), partial], check=True)
            partial.rename(file)
        return file
