"""An export replaces an earlier one, and nothing else that would be missed."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, read_jsonl, write_jsonl

import marksheet
from marksheet.datasets.writers import write_results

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
    Path("other.html").write_text("<!doctype html><title>Mine, on Marksheet</title>")
    Path("other.xml").write_text('<phpunit><testsuites><testsuite name="unit"/></testsuites></phpunit>')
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


def test_a_file_is_known_by_its_receipt_and_not_by_its_look(run):
    for name in ("edited.csv", "first.csv"):
        run.export(name)
    Path("edited.csv").write_bytes(Path("edited.csv").read_bytes().replace(b"exact", b"EXACT"))
    shutil.copy("first.csv", "baseline.csv")
    cli("dataset", "export", "answers", "rows.csv")
    for name in ("edited.csv", "baseline.csv", "rows.csv"):
        with pytest.raises(ValueError, match="exists, and is not"):
            run.export(name)


def test_the_proof_holds_from_another_folder_and_store(run, monkeypatch):
    Path("out").mkdir()
    cli("dataset", "export", "answers", "out/rows.jsonl")
    shutil.copytree("out", "ci/cache")
    monkeypatch.chdir("ci")
    cli("dataset", "export", "answers", "../answers.jsonl", "--url", f"../{STORE}", status=2)
    cli("dataset", "import", "../answers.jsonl")
    cli("dataset", "export", "answers", "cache/rows.jsonl", "--rows", 1)
    assert len(read_jsonl("cache/rows.jsonl")) == 1


def test_a_file_that_appears_during_an_export_is_kept():
    def batches():
        Path("r.jsonl").write_text("mine")
        yield from ()

    with pytest.raises(ValueError, match="exists, and is not"):
        write_results(batches(), Path("r.jsonl"))
    assert Path("r.jsonl").read_text() == "mine"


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
