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
from typing import Self

from benchmarks.bench import ROOT, Bench, module, say


@dataclass(frozen=True)
class Peer:
    name: str
    environment: str
    requirements: tuple[str, ...]

    def python(self, bench: Bench) -> Path:
        folder = bench.venvs / self.environment
        python = folder / "bin" / "python"
        pip: list[str | Path] = [python, "-m", "pip", "install", "-q", *self.requirements]
        _install(self.name, folder, [sys.executable, "-m", "venv", folder], pip)
        return python

    def command(self, bench: Bench, *arguments: str | Path) -> list[str | Path]:
        return module(f"runners.run_{self.environment.replace('-', '_')}", *arguments, python=self.python(bench))

    def on(self, bench: Bench, *arguments: str | Path) -> "PeerRun":
        return PeerRun(self.name, self.command(bench, *arguments))


@dataclass(frozen=True)
class PeerRun:
    """A runner stores its results in its working folder, which is deleted after the clock has stopped."""

    name: str
    command: Sequence[str | Path]

    def trial(self, folder: Path) -> AbstractContextManager[Self]:
        return nullcontext(self)

    def checksum(self, output: str) -> str:
        return str(json.loads(output.splitlines()[-1])["checksum"])


# Evidently fails to import with pandas 3.1.
EVIDENTLY = Peer("Evidently 0.7.23", "evidently", ("evidently==0.7.23", "pandas==3.0.6", "rapidfuzz", "openai"))
PHOENIX_EVALS = Peer("phoenix-evals 3.9.4", "phoenix-evals", ("arize-phoenix-evals==3.9.4", "rapidfuzz", "openai"))
PHOENIX = Peer("Phoenix 20.26.1", "phoenix", ("arize-phoenix==20.26.1", "opentelemetry-sdk==1.45.0"))
AGENTEVALS = Peer("agentevals 0.0.9", "agentevals", ("agentevals==0.0.9",))
IR_MEASURES = Peer("ir-measures 0.4.3", "ir-measures", ("ir-measures==0.4.3",))
PROMPTFOO = "promptfoo@0.126.0"


def promptfoo(bench: Bench) -> Path:
    """The program named with --promptfoo, or else one that npm installs beside the other peers."""
    if not shutil.which("node") or not (bench.promptfoo or shutil.which("npm")):
        raise SystemExit("promptfoo needs `node` (22.22 or newer) and `npm` on PATH. Only `variants` uses it.")
    if bench.promptfoo:
        if not (program := shutil.which(bench.promptfoo)):
            raise SystemExit(f"{bench.promptfoo} was not found. Leave out --promptfoo to have it installed.")
        return Path(program).absolute()
    folder = bench.venvs / "promptfoo"
    _install(PROMPTFOO, folder, ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", PROMPTFOO])
    return folder / "node_modules" / ".bin" / "promptfoo"


def set_up(bench: Bench) -> None:
    for peer in (EVIDENTLY, PHOENIX_EVALS, PHOENIX, AGENTEVALS, IR_MEASURES):
        print(f"{peer.name}: {peer.python(bench)}")
    print(f"promptfoo: {promptfoo(bench)}")


def _install(name: str, folder: Path, *commands: Sequence[str | Path]) -> None:
    if folder.exists():
        return
    say(f"Installing {name} in {folder}")
    folder.mkdir(parents=True)
    try:
        for command in commands:
            if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
                raise SystemExit(f"{name} could not be installed. The reason is above.")
    except BaseException:
        # Half an environment would pass for a whole one next time.
        shutil.rmtree(folder, ignore_errors=True)
        raise


def loopback_only(suite: str, bench: Bench) -> str:
    """What a suite's `isolated` prints. Peers' switches for telemetry are not relied on: there is nothing to reach."""
    if not all(map(shutil.which, ("unshare", "ip"))):
        raise SystemExit(f"The suite `{suite.rpartition('.')[2]}` needs Linux, and `unshare` and `ip` on PATH.")
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command += [sys.executable, "-c", f"import {suite} as suite; suite.isolated()"]
    done = subprocess.run(command, input=pickle.dumps(bench), stdout=subprocess.PIPE, cwd=ROOT, check=False)
    if done.returncode:
        raise SystemExit(done.returncode)
    return done.stdout.decode().rstrip()
