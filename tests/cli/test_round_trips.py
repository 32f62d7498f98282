"""What leaves Marksheet comes back the same, and a field is found whatever its case."""

import csv
import json
from pathlib import Path

import pytest
from support import cli, cli_json, read_jsonl, write_jsonl

import marksheet
from marksheet import Dataset

TEXTS = ["-5 degrees", "=1+1", "'=1", "''@a", "'quoted'", "\tx", " +x", "-5", "", 'a,\n"b"', "plain"]


@pytest.fixture(autouse=True)
def store():
    with marksheet.connect(".marksheet/marksheet.db"):
        yield


@pytest.mark.parametrize("name", ["back.csv", "back.tsv.gz"])
def test_a_csv_export_imports_back_with_its_text_and_splits(name):
    dataset = Dataset.create("d")
    dataset.create_datasource([{"=t ": text} for text in TEXTS], split="test")
    dataset.create_datasource([{"=t ": "last"}], split="valid")
    cli("dataset", "export", "d", name)
    assert cli_json("dataset", "import", name)["splits"] == {"test": len(TEXTS), "valid": 1}
    frame = Dataset.get("back").get_dataframe()
    assert list(frame) == ["=t ", "split"] and frame["=t "].tolist() == [*TEXTS, "last"]


def test_no_cell_is_a_formula_and_another_program_may_save_the_file():
    Dataset.create("d").create_datasource([{"t": text} for text in TEXTS])
    cli("dataset", "export", "d", "d.csv")
    with open("d.csv", newline="") as file, open("saved.csv", "w", newline="") as saved:
        csv.writer(saved, delimiter=";").writerows([*row, "note"] for row in csv.reader(file))
        file.seek(0)
        assert [row[0] for row in csv.reader(file) if row[0].lstrip().startswith(tuple("=+-@"))] == ["-5"]
    cli("dataset", "import", "saved.csv")
    assert Dataset.get("saved").get_dataframe()["t"].tolist() == TEXTS


def test_a_file_from_elsewhere_keeps_its_apostrophes_and_gains_no_column():
    Path("d.csv").write_text("t\n'-' is a sign\n")
    cli("dataset", "import", "d.csv")
    assert Dataset.get("d").get_dataframe()["t"].tolist() == ["'-' is a sign"]
    Dataset.create("plain").create_datasource([{"t": "a"}])
    cli("dataset", "export", "plain", "plain.csv")
    assert Path("plain.csv").read_text() == '"t"\n"a"\n'


def test_results_import_back():
    marksheet.run([{"id": "-a", "text": "x"}, {"id": "'=b", "text": "y"}], "length").export("r.csv")
    cli("dataset", "import", "r.csv")
    assert Dataset.get("r").get_dataframe().index.tolist() == ["-a", "'=b"]


def test_a_split_that_was_overridden_is_exported_beside_the_true_one():
    cli("dataset", "import", write_jsonl("d.jsonl", [{"split": "a"}, {"x": 1}]), "--split", "b")
    cli("dataset", "export", "d", "out.jsonl")
    assert read_jsonl("out.jsonl") == [{"data.split": "a", "split": "b"}, {"x": 1, "split": "b"}]


def test_a_frame_has_every_row_and_keeps_its_ids():
    dataset = Dataset.create("d")
    dataset.create_datasource([{"id": n, "text": "x"} for n in range(30)])
    frame = dataset.get_dataframe().iloc[::-2]
    ids = [f"doc::{n}" for n in range(29, 0, -2)]
    Dataset.create("copy").create_datasource(frame)
    Dataset.create("named").create_datasource(frame.reset_index(), uid_col="__DATAPOINT_UID")
    marksheet.run(frame, "length", dataset="scored")
    for name in ("copy", "named", "scored"):
        again = Dataset.get(name).get_dataframe()
        assert again.index.tolist() == ids and list(again) == ["id", "text"]


def test_a_header_is_found_whatever_its_case_and_decimals_outlast_a_join():
    Path("d.csv").write_text("ID;Split;Actual; EXPECTED ;Note\na;test;x;x;3,5\nb;dev;x;y;1\n")
    run = marksheet.run("d.csv", ["exact_match", "length text=@note"])
    assert run.summary()["mean"].tolist() == [0.5, 2]
    dataset = Dataset.get("d")
    dataset.join([{"id": "a", "more": 1}])
    assert dataset.splits == {"test": 1, "dev": 1}
    assert dataset.get_dataframe()["Note"].to_dict() == {"a": 3.5, "b": 1}


def test_two_fields_that_could_be_meant_are_refused():
    with pytest.raises(ValueError, match="not mapped"):
        marksheet.run([{"Text": "a", "TEXT": "b"}], "length")


def test_rows_at_reaches_the_command_and_the_sdk():
    Path("log.json").write_text(json.dumps({"samples": [{"Turns": [{"t": "a"}], "text": "a b"}] * 3}))
    assert "samples (3)" in cli("dataset", "import", "log.json", status=2).stderr
    assert cli_json("dataset", "import", "log.json", "--rows-at", "samples")["rows"] == 3
    for evaluator in ("length", "length text=@turns[0].t", "length text=@turns[*].t"):
        assert marksheet.run("log.json", evaluator, rows_at="samples").summary()["errors"].tolist() == [0]


def test_numeric_match_reads_cells_by_their_columns_decimal_mark():
    cases = [
        ("3,50", "3.5", 1),
        ("1.200", "1200", 1),
        ("1.200", "Es sind 1.200 Euro", 1),
        ("1.200", "1,2", 0),
        ("1,250", "1,25", 1),
        ("1,250", "Es sind 1,250", 1),
        ("1,250", "1.250", 1),
        ("1,250", "1250", 0),
        ("-1,250", "1,250", 0),
    ]
    Path("de.csv").write_text("expected;actual\n" + "".join(f"{wanted};{given}\n" for wanted, given, _ in cases))
    assert marksheet.run("de.csv", "numeric_match").to_pandas()["score"].tolist() == [case[2] for case in cases]
    Path("both.csv").write_text("expected;actual\n3,50;3,5\n1,250;1.250\n1200;1.200\n")
    scores = marksheet.run("both.csv", ["numeric_match", "exact_match"]).to_pandas()["score"]
    assert scores.tolist() == [1, 0, 1, 0, 0, 0]


def price(cost: float):
    return cost


def test_a_column_that_reads_in_two_ways_is_no_number_until_decimal_settles_it():
    Path("de.csv").write_text("item;cost\na;950\nb;1.200\n")
    results = marksheet.run("de.csv", price).to_pandas()
    assert results["score"][0] == 950 and "decimal=" in results["error"][1]
    assert "--decimal" in cli("slice", "create", "de", "dear", "--where", "cost > 1000", status=2).stderr
    assert marksheet.run("de.csv", price, decimal="point").to_pandas()["score"].tolist() == [950, 1.2]
    assert marksheet.run("de.csv", price, decimal="comma").to_pandas()["score"].tolist() == [950, 1200]
    assert marksheet.Slice.create(Dataset.get("de"), "dear", where="cost > 1000").get_x_uids() == ["1"]


def test_the_sdk_takes_the_options_of_a_file():
    Path("a.txt").write_text(",Größen\nid,zip\na,12\n", encoding="cp1252")
    options = {"format": "csv", "encoding": "cp1252", "header_row": 2, "types": {"zip": "text"}}
    dataset = Dataset.create("d")
    dataset.create_datasource("a.txt", **options)
    assert dataset.get_dataframe().to_dict("records") == [{"id": "a", "zip": "12"}]
    with pytest.raises(ValueError, match="decimal must be 'point' or 'comma'"):
        dataset.join("a.txt", decimal=",")
    with pytest.raises(ValueError, match="header_row says how to read a file"):
        dataset.create_datasource([{"a": 1}], header_row=2)
    with pytest.raises(TypeError, match="decimals"):
        marksheet.run("a.txt", "length", decimals="comma")


def test_a_frame_whose_ids_are_taken_is_told_how_to_get_new_ones():
    dataset = Dataset.create("d")
    dataset.create_datasource([{"a": 1}])
    with pytest.raises(ValueError, match=r"reset_index\(drop=True\)"):
        dataset.create_datasource(dataset.get_dataframe())
    dataset.create_datasource(dataset.get_dataframe().reset_index(drop=True))
    assert dataset.get_dataframe().index.tolist() == ["doc::0", "doc::1"]


def test_a_digit_group_among_words_is_not_read_as_a_fraction():
    Path("de.csv").write_text("item;cost\na;3,5\nb;1.200\nc;k.A.\nd;7\n")
    results = marksheet.run("de.csv", price).to_pandas()
    assert results["score"].dropna().tolist() == [7] and "decimal=" in results["error"][1]


def test_numbers_with_a_decimal_comma_import_back_from_a_csv_export():
    Path("de.csv").write_text("grade;cost\n3,50;1.234\n2;950\n")
    cli("dataset", "import", "de.csv", "--decimal", "comma")
    cli("dataset", "export", "de", "again.csv")
    cli("dataset", "import", "again.csv")
    assert Dataset.get("again").get_dataframe().to_dict("list") == {"grade": [3.5, 2], "cost": [1234, 950]}
