import gzip
from pathlib import Path

from support import cli, cli_json, read_jsonl, write_jsonl


def test_versions_are_imported_shown_and_exported(answers):
    assert cli_json("dataset", "import", "answers.jsonl", "--name", "qa")["rows"] == 4
    more = [{"id": "e", "nested": {"a": [1, 1.0]}}]
    cli("dataset", "import", write_jsonl("more.jsonl", more), "--name", "qa", "--append", "--split", "extra")
    shown = cli_json("dataset", "show", "qa")
    assert (shown["version"], shown["splits"]) == (2, {"test": 2, "dev": 2, "extra": 1})
    assert sorted(version["rows"] for version in shown["versions"]) == [4, 5]
    assert "nested" in cli("dataset", "show", "qa").stdout
    whole = [*answers, more[0] | {"split": "extra"}]
    for options, expected in [([], whole), (["--version", 1], answers), (["--split", "dev"], answers[2:])]:
        cli("dataset", "export", "qa", "out.jsonl", *options)
        assert read_jsonl("out.jsonl") == expected
    assert "no version 3" in cli("dataset", "export", "qa", "out.jsonl", "--version", 3, status=2).stderr


def test_file_options_reach_the_reader():
    Path("towns.txt.gz").write_bytes(gzip.compress("Towns\nzip|town|size\n7|Orléans|1.50\n".encode("cp1252")))
    options = ["--format", "csv", "--encoding", "cp1252", "--delimiter", "|", "--header-row", 2, "--id", "town"]
    cli("dataset", "import", "towns.txt.gz", *options, "--type", "zip=text", "--type", "size=number")
    cli("dataset", "export", "towns", "out.jsonl")
    assert read_jsonl("out.jsonl") == [{"zip": "7", "town": "Orléans", "size": 1.5}]
    assert "are for files" in cli("run", "towns", "-e", "length text=@town", "--id", "zip", status=2).stderr


def test_notes_go_to_standard_error():
    done = cli("dataset", "import", write_jsonl("cut.jsonl", [{"text": "cut \ud83d"}]), "--json")
    assert "U+FFFD" in done.stderr and "U+FFFD" not in done.stdout


def test_a_dataset_with_runs_is_deleted_only_by_force(answers):
    cli("run", "answers.jsonl", "-e", "length text=@response")
    assert "force" in cli("dataset", "delete", "answers", status=2).stderr
    assert [dataset["name"] for dataset in cli_json("dataset", "list")] == ["answers"]
    cli("dataset", "delete", "answers", "--force")
    assert cli_json("dataset", "list") == cli_json("runs") == []
