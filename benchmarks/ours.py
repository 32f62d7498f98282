"""`marksheet run` as a contender."""

import hashlib
import json
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from marksheet.client import connect


def evaluators(workload: str, response: str = "response", reference: str = "reference") -> list[str]:
    """The peers' workloads, under the score names that their checksum uses."""
    if workload in ("code", "whole"):
        scope = " scope=whole" if workload == "whole" else ""
        return [f"'{Path(__file__).with_name('length_check.py')}' name=length{scope}"]
    return [
        f"exact_match name=exact actual=@{response} expected=@{reference}",
        f"contains text=@{response} words=refund case_sensitive=true",
        rf"regex text=@{response} pattern=ORD-\d{{5}}",
        f"levenshtein_distance name=levenshtein actual=@{response} expected=@{reference}",
    ]


@dataclass(frozen=True)
class Stored:
    command: Sequence[str | Path]
    url: str

    def checksum(self, output: str) -> str:
        """The peers' checksum, of the scores as the store gives them back. A workload's ids are its row numbers."""
        with connect(self.url) as service:
            [run] = service.runs.list()
            scores = {name: [-1] * run.rows for name in sorted(execution.name for execution in run.executions)}
            for results in service.runs.results(run.id):
                columns = (results.column(name).to_pylist() for name in ("evaluator", "id", "score"))
                for evaluator, row, score in zip(*columns):
                    scores[evaluator][int(row)] = -1 if score is None else int(score)
        return hashlib.sha256(json.dumps(scores).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Marksheet:
    file: Path
    evaluators: list[str]
    name: str = "Marksheet"
    postgres: str | None = None

    @contextmanager
    def trial(self, folder: Path) -> Iterator[Stored]:
        with database(self.postgres) if self.postgres else nullcontext(str(folder / "marksheet.db")) as url:
            options = [word for expression in self.evaluators for word in ("-e", expression)]
            yield Stored([sys.executable, "-m", "marksheet", "run", self.file, "--url", url, *options], url)


@contextmanager
def database(server: str) -> Iterator[str]:
    import psycopg

    name, parts = f"marksheet_benchmark_{secrets.token_hex(6)}", urlsplit(server)
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{parts.scheme}://{parts.netloc}/{name}" + (f"?{parts.query}" if parts.query else "")
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
