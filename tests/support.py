"""What many tests need."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def missing(reason):
    """Skip a test whose tool is not installed. CI has every tool, so there it fails instead."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(path):
    """A file of the public reference data, which is kept beside the checkout."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"the reference data is not at ../shared/{path}")
    return found


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return Path(path)


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def cli(*arguments, status=0, stdin=None, env=None):
    """Run the real command, and check its exit status."""
    done = subprocess.run(
        [sys.executable, "-m", "marksheet", *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, "COLUMNS": "160", **(env or {})},
        timeout=180,
    )
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def eventually(probe, seconds=90):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
