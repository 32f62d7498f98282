"""An export replaces an earlier one, and nothing else that would be missed."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, read_jsonl, write_jsonl

import marksheet

EXACT = "exact_match actual=@response expected=@reference"
STORE = ".marksheet/marksheet.db"


@pytest.fixture
def run(answers):
    with marksheet.connect(STORE):
        made = marksheet.run("answers.jsonl", EXACT)
        marksheet.Benchmark.create("b", made.dataset_uid)
        yield made


@pytest.mark.parametrize(
    ("command", "target"),
    [
        (["export", 1], "answers.jsonl"),
        (["export", 1], "other.html"),
        (["run", "answers", "--out"], "answers.jsonl"),
        (["gate", 1, "--min", 0, "--junit"], "other.xml"),
        (["dataset", "export", "answers", "--rows", 1], "answers.jsonl"),
        (["dataset", "export", "answers"], "store.json"),
        (["benchmark", "export", "b"], STORE),
    ],
)
def test_the_command_leaves_the_input_the_store_and_other_files(run, command, target):
    Path("other.html").write_text("<!doctype html><title>Mine</title>")
    Path("other.xml").write_text("<project/>")
    Path("store.json").symlink_to(STORE)
    before = os.stat(target)
    assert "Choose another name" in cli(*command, target, status=2).stderr
    assert os.stat(target).st_ino == before.st_ino and os.stat(target).st_size == before.st_size


def test_the_sdk_leaves_them_too(run, answers):
    Path("other.json").write_text('[{"a": 1}]')
    Path("notes.csv").write_text("id,evaluator,score,label,rationale,error,my note\n")
    for name in ("other.parquet", "other.csv.gz"):
        Path(name).write_bytes(b"\x1f\x8b damaged")
    for name in ("answers.jsonl", "other.json", "notes.csv", "other.parquet", "other.csv.gz"):
        with pytest.raises(ValueError, match="exists, and is not"):
            run.export(name)
    with pytest.raises(ValueError, match="exists, and is not"):
        marksheet.Benchmark.list()[0].export_config("answers.jsonl")
    os.mkfifo("pipe.jsonl")
    with pytest.raises(ValueError, match="a pipe or a device"):
        run.export("pipe.jsonl")
    assert read_jsonl("answers.jsonl") == answers


def test_an_earlier_export_or_an_empty_file_is_replaced(run):
    for name in ("r.jsonl", "r.csv", "r.tsv", "r.parquet", "r.jsonl.gz", "r.parquet.gz", "r.json"):
        Path(name).touch()
        run.export(name)
        run.export(name)
        assert Path(name).stat().st_size
    for _ in range(2):
        cli("export", 1, "r.html")
        cli("benchmark", "export", "b", "b.json")
    cli("run", write_jsonl("one.jsonl", [{"response": "a", "reference": "a"}]), "-e", EXACT, "--out", "r.jsonl")
    assert [record["id"] for record in read_jsonl("r.jsonl")] == ["0"]


def test_a_failed_export_leaves_the_earlier_one_whole(run):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    cli("benchmark", "export", "b", "b.json")
    before = Path("b.json").read_bytes()
    marksheet.Benchmark.list()[0].update(description="long " * 50_000)
    line = [sys.executable, "-m", "marksheet", "benchmark", "export", "b", "b.json"]
    done = subprocess.run(line, capture_output=True, text=True, preexec_fn=small_files)
    assert Path("b.json").read_bytes() == before
    assert done.returncode == 3 and "b.json could not be written" in done.stderr
