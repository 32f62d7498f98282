"""`tool_calls` on short transcripts, with three series and their rationales stored, beside agentevals' one match."""

import hashlib
import json
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.bench import SIZES, Bench, say
from benchmarks.measure import Contender, race, require_equal_scores
from benchmarks.ours import Marksheet, Stored
from benchmarks.peers import AGENTEVALS
from benchmarks.tables import table
from marksheet.client import connect

_TOOLS = ("find_order", "get_customer", "refund", "search_flights", "send_mail")


def _transcript(calls: list[tuple[str, int]]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Please look into my order, and put it right."}]
    for number, (tool, order) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps({"order": f"ORD-{order}", "limit": order % 7})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": '{"status": "ok"}'})
    return [*messages, {"role": "assistant", "content": "That is done. Is there anything else?"}]


def write(file: Path, rows: int) -> None:
    """One to three calls are expected. A fifth of them get a wrong argument, and a third of the rows an extra call."""
    chance = random.Random(0)
    with file.open("w") as out:
        for id_ in range(rows):
            wanted = [(chance.choice(_TOOLS), chance.randrange(10**5)) for _ in range(chance.randint(1, 3))]
            made = [(tool, order + (chance.random() < 0.2)) for tool, order in wanted]
            made += [("search_help", id_)] * (chance.random() < 1 / 3)
            out.write(json.dumps({"id": id_, "expected": _transcript(wanted), "actual": _transcript(made)}) + "\n")


class _Matches(Stored):
    def checksum(self, output: str) -> str:
        with connect(self.url) as service:
            [run] = service.runs.list()
            scores = [-1] * run.rows
            for results in service.runs.results(run.id):
                for series, row, score in zip(*(results[name].to_pylist() for name in ("evaluator", "id", "score"))):
                    if series == "tool_calls.match" and score is not None:
                        scores[int(row)] = int(score)
        return hashlib.sha256(json.dumps(scores).encode()).hexdigest()[:10]


class _ToolCalls(Marksheet):
    @contextmanager
    def trial(self, folder: Path) -> Iterator[Stored]:
        with super().trial(folder) as stored:
            yield _Matches(stored.command, stored.url)


def run(bench: Bench) -> str:
    lines = []
    for size in bench.sizes or ["100k"]:
        say(label := f"{SIZES[size]:,} transcripts")
        write(file := bench.scratch / "transcripts.jsonl", SIZES[size])
        contenders: list[Contender] = [_ToolCalls(file, ["tool_calls"]), AGENTEVALS.on(bench, file)]
        ours, theirs = results = race(bench, contenders, slow=contenders[1:] if SIZES[size] >= 100_000 else [])
        require_equal_scores(contenders, results)
        ratio = theirs.seconds / ours.seconds
        lines.append([label, ours.timing, theirs.timing, f"{ratio:.2f}x", f"equal (`{ours.checksum}`)"])
    headers = ["Workload", "Marksheet", AGENTEVALS.name, "As fast", "Scores"]
    return table("Tool calls, whole process", headers, lines)
