"""How many calls `--until-decided` makes on GSM8K, counted by a loopback server that replays two models' solutions.

python -m benchmarks.stopping example_model_solutions.jsonl [ORDERS]
"""

import contextlib
import json
import os
import statistics
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import marksheet
from benchmarks.tables import table

BETTER, WORSE = "175b_verification", "175b_finetuning"
EVALUATOR = (
    '[[evaluator]]\nname = "correct"\nuse = "numeric_match"\npaths = {actual = "output", expected = "ground_truth"}'
)
GATES = [
    (BETTER, "min = 0.4", True),
    (BETTER, "min = 0.7", False),
    (BETTER, f'baseline = "{WORSE}"\ntolerance = 0.02', True),
    (WORSE, f'baseline = "{BETTER}"\ntolerance = 0.02', False),
]


class _Replay(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: "_Server"

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(question := asked["messages"][-1]["content"])
        message = {"content": self.server.solutions[asked["model"], question]}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    calls: list[str]
    solutions: dict[tuple[str, str], str]


def main(file: Path, orders: int) -> str:
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    server = _Server(("127.0.0.1", 0), _Replay)
    server.solutions = {(model, row["question"]): row[model]["solution"] for row in rows for model in (BETTER, WORSE)}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ.update(OPENAI_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1", OPENAI_API_KEY="mock")
    questions = [{"question": row["question"], "ground_truth": row["ground_truth"]} for row in rows]

    def run(model: str, gate: str, name: str | None = None, seed: int = 0) -> tuple[int, bool]:
        Path("gate.toml").write_text(f'{EVALUATOR}\n[[gate]]\nevaluator = "correct"\n{gate}', encoding="utf-8")
        server.calls, task = [], f"generate model=openai/{model} prompt={{question}}"
        done = marksheet.run(
            questions, "gate.toml", task=task, name=name, cache=False, until_decided=not name, seed=seed
        )
        return len(server.calls), bool(done.check(config="gate.toml")["passed"].all())

    lines = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), marksheet.connect(f"{folder}/store.db"):
        for model in (BETTER, WORSE):
            run(model, "min = 0", name=model)
        for model, gate, passes in GATES:
            calls, outcomes = zip(*(run(model, gate, seed=seed) for seed in range(orders)))
            median, wrong = statistics.median(calls), outcomes.count(not passes)
            stated = gate.replace("\n", ", ")
            lines.append([model, f"`{stated}`", f"{median:g}", f"{median / len(rows):.1%}", f"{wrong} of {orders}"])
    return table(f"Calls for {len(rows):,} rows", ["Model", "Gate", "Median", "Share", "Wrong"], lines)


if __name__ == "__main__":
    print(main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 21))
