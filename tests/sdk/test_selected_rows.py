"""Failures, rules and slices select the same rows wherever they are given."""

import json

import openpyxl
import pytest
from click.testing import CliRunner

import marksheet
from marksheet import Dataset, Slice
from marksheet.cli.app import app
from marksheet.model.errors import InvalidInput

ROWS = [
    {"id": "a", "said": "x", "wanted": "x", "topic": "tax", "n": 1, "meta": {"k": [1]}},
    {"id": "b", "said": "yy", "wanted": "x", "topic": "tax", "n": 2**53 + 1, "meta": {"k": []}},
    {"id": "c", "said": "=1+1", "wanted": "x", "topic": "law", "n": None, "meta": None},
    {"id": "d", "wanted": "x", "topic": "law", "n": 4, "meta": {}},
]
CORRECT, SIZE = "exact_match actual=@said expected=@wanted name=correct", "length text=@said name=size"
here = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def ids(run, **only):
    return "".join(run.to_pandas(data=True, **only)["id"])


@pytest.mark.parametrize("store", ["sqlite", "server"], indirect=True)
def test_one_selection_serves_frames_runs_and_slices(store):
    run = marksheet.run(ROWS, [CORRECT, SIZE], dataset="cases")
    frame = run.to_pandas(data=True).set_index("id")
    assert frame.loc["b", ["n", "meta", "correct", "size"]].tolist() == [2**53 + 1, {"k": []}, 0, 2]
    assert frame["correct_error"].notna().tolist() == [False, False, False, True]
    assert ids(run, failed="correct") == "bc"
    assert ids(run, failed="correct", where="topic == law") == "c"
    assert ids(run, where="size != 2") == "ac"
    assert ids(run, where="size >= 2 and topic == tax and correct == false") == "b"
    assert ids(run, where="size > 9") == ""
    assert run.to_pandas(failed="correct")["id"].tolist() == ["b", "c", "b", "c"]

    assert Slice.create("cases", "wrong", run=run, failed="correct").get_x_uids() == ["b", "c"]
    assert Slice.create("cases", "part", slice="wrong", where="topic == tax").get_x_uids() == ["b"]
    again = marksheet.run(run, SIZE, failed="correct")
    assert ids(again) == "bc"
    assert ids(marksheet.run(again, SIZE, where="size > 2")) == "c"
    assert ids(marksheet.run(ROWS, SIZE, dataset="cases", slice="wrong", num_rows=1)) == "b"
    assert ids(marksheet.run(ROWS[::-1], CORRECT, dataset="other", where="topic == tax")) == "ba"


@here
def test_a_failure_follows_the_threshold_and_the_direction_and_is_never_guessed(store):
    limits = [{"use": "length", "name": name, "paths": {"text": "said"}, "threshold": 2} for name in ("long", "short")]
    limits[1]["direction"] = "minimize"
    run = marksheet.run(ROWS, [SIZE, "length text=@said name=topic", *limits], dataset="cases")
    assert [ids(run, failed=name) for name in ("long", "short", "short.passed")] == ["a", "c", "c"]
    assert [ids(run, where=rule) for rule in ("score(topic) == 2", "$.topic == law")] == ["b", "cd"]
    for only, message in [
        ({"failed": "size"}, "Nothing says which results of size are failures"),
        ({"failed": "sise"}, "no evaluator 'sise'"),
        ({"where": "topic == 2"}, "could mean a field or a result"),
        ({"where": "size == big"}, "gave no labels"),
        ({"where": "size > 9"}, "No row meets"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            marksheet.run(run, SIZE, **only)
    with pytest.raises(InvalidInput, match="Only the rows of a run have failed"):
        marksheet.run("cases", SIZE, failed="long")


@here
def test_a_workbook_keeps_types_and_text_and_the_command_selects(store, tmp_path):
    odd = " <r>&_x0041_\x01\r\n</r> "
    run = marksheet.run([*ROWS, {"id": "e", "said": odd, "wanted": "x"}], CORRECT, dataset="cases")

    def command(*words):
        result = CliRunner().invoke(app, words)
        assert result.exit_code == 0, result.output

    command("export", str(run.uid), "out.xlsx", "--data", "--failed", "correct")
    sheet = openpyxl.load_workbook("out.xlsx").active
    header, *rows = sheet.values
    found = [dict(zip(header, row)) for row in rows]
    assert [(row["id"], row["correct"]) for row in found] == [("b", 0), ("c", 0), ("e", 0)]
    assert (found[0]["n"], found[0]["meta"], found[1]["said"]) == ("9007199254740993", '{"k": []}', "=1+1")
    assert not any(cell.data_type == "f" for row in sheet for cell in row)
    Dataset.create("back").create_datasource("out.xlsx")
    assert Dataset.get("back").get_dataframe()["said"].tolist() == ["yy", "=1+1", odd]

    command("export", str(run.uid), "out.jsonl", "--data", "--where", "topic == tax", "--where", "correct < 1")
    assert json.loads((tmp_path / "out.jsonl").read_text()).items() >= (ROWS[1] | {"correct": 0}).items()

    with pytest.raises(InvalidInput, match="longer than Excel's 32,767"):
        marksheet.run([{"said": "x" * 32_768}], SIZE).export("long.xlsx", data=True)
    assert not (tmp_path / "long.xlsx").exists()
