"""A large file is being parsed before the command has opened its store."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, cli_json

from marksheet.model import limits
from marksheet.model.datasets import ImportOptions, ReadOptions

EXACT = "exact_match actual=@a expected=@b"
PADDING = "x" * (limits.BLOCK_BYTES // 300)


@pytest.mark.parametrize(
    ("name", "head", "line"),
    [("rows.jsonl", "", '{{"a": "x{}", "b": "x0", "c": "{}"}}\n'), ("rows.csv", "a,b,c\n", "x{},x0,{}\n")],
)
def test_it_gives_the_version_that_an_ordinary_import_gives(local, name, head, line):
    Path(name).write_text(head + "".join(line.format(n % 4, PADDING) for n in range(800)))
    with open(name, "rb") as file:
        local.datasets.publish(local.datasets.upload(file, ImportOptions(ReadOptions(name))).id, "rows")
    run = cli_json("run", name, "-e", EXACT, "--url", "local.db")
    assert (run["rows"], run["version"], run["evaluators"][0]["mean"]) == (800, 1, 0.25)


def test_a_bad_line_is_refused_by_its_number():
    line = f'{{"a": "x", "b": "{PADDING}"}}\n'
    Path("rows.jsonl").write_text(line * 700 + "{\n" + line * 99)
    assert "line 701" in cli("run", "rows.jsonl", "-e", EXACT, status=2).stderr


def test_numpy_waits_until_its_threads_are_limited():
    code = "import sys, marksheet.cli.run; print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
