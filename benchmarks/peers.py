"""Other tools as contenders, each in an environment of its own."""

import json
import pickle
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import Bench, say


@dataclass(frozen=True)
class Peer:
    name: str
    environment: str
    runner: str
    requirements: tuple[str, ...]
    options: tuple[str, ...] = ()

    def on(self, bench: Bench, workload: str, file: Path) -> "PeerRun":
        return PeerRun(self.name, [self.python(bench), bench.peers / self.runner, workload, file, *self.options])

    def python(self, bench: Bench) -> Path:
        folder = bench.venvs / self.environment
        python = folder / "bin" / "python"
        if not folder.exists():
            say(f"Installing {self.name} in {folder}")
            try:
                subprocess.run([sys.executable, "-m", "venv", folder], check=True)
                subprocess.run(
                    [python, "-m", "pip", "install", "-q", *self.requirements], check=True, stdout=sys.stderr
                )
            except BaseException:
                # Half an environment would pass for a whole one next time.
                shutil.rmtree(folder, ignore_errors=True)
                raise
        return python


@dataclass(frozen=True)
class PeerRun:
    name: str
    command: Sequence[str | Path]

    def trial(self, folder: Path) -> AbstractContextManager["PeerRun"]:
        # Left to itself the runner deletes its store, which would count in its time and does not in ours.
        return nullcontext(PeerRun(self.name, [*self.command, "--keep", folder]))

    def checksum(self, output: str) -> str:
        return str(json.loads(output.splitlines()[-1])["checksum"])


def loopback_only(suite: str, bench: Bench) -> str:
    """What a suite's `isolated` prints. Peers' switches for telemetry are not relied on: there is nothing to reach."""
    if not all(map(shutil.which, ("unshare", "ip"))):
        raise SystemExit(f"The suite `{suite.rpartition('.')[2]}` needs Linux, and `unshare` and `ip` on PATH.")
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command += [sys.executable, "-c", f"import {suite} as suite; suite.isolated()"]
    folder = Path(__file__).parents[1]
    done = subprocess.run(command, input=pickle.dumps(bench), stdout=subprocess.PIPE, cwd=folder, check=False)
    if done.returncode:
        raise SystemExit(done.returncode)
    return done.stdout.decode().rstrip()


# Evidently fails to import with pandas 3.1. The variant is its fastest path that stores results.
EVIDENTLY = Peer(
    "Evidently 0.7.23",
    "evidently",
    "run_evidently.py",
    ("evidently==0.7.23", "pandas==3.0.6", "rapidfuzz", "openai"),
    ("--variant", "arrow+store"),
)
PHOENIX_EVALS = Peer(
    "phoenix-evals 3.9.4",
    "phoenix-evals",
    "run_phoenix_evals.py",
    ("arize-phoenix-evals==3.9.4", "rapidfuzz", "openai"),
)
PHOENIX = Peer("Phoenix 20.26.1", "phoenix", "send_traces.py", ("arize-phoenix==20.26.1", "opentelemetry-sdk==1.45.0"))
