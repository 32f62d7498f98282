"""The arguments and the output of a runner that scores the workload."""

import argparse
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NEEDLE, PATTERN = "refund", r"ORD-\d{5}"
RATIONALE = "Response length evaluation"
RUBRIC = "Does the response answer the question and agree with the reference?"

# Each score's values in the order of the file, with None where there is none.
Scores = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Job:
    workload: str
    file: Path
    concurrency: int | None


def main(run: Callable[[Job], Scores]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=["builtins", "code", "judge"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--concurrency", type=int, help="a judge's calls at once (default: the peer's own)")
    scores = {
        name: [-1 if value is None or value != value else int(value) for value in values]
        for name, values in sorted(run(Job(**vars(parser.parse_args()))).items())
    }
    print(json.dumps({"checksum": hashlib.sha256(json.dumps(scores).encode()).hexdigest()[:10]}))
