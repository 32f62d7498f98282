import pandas as pd
import pytest
from support import write_jsonl

import marksheet
from marksheet import Benchmark, Criteria, Dataset, Evaluator, Run, Slice

UID = "__DATAPOINT_UID"


def test_a_dataset_is_created_found_renamed_and_deleted(store):
    made = Dataset.create(dataset_name="first", description="Some answers")
    assert Dataset.get("first") == Dataset.get(made.dataset_uid) == made
    assert (made.description, made.splits, len(made.get_dataframe())) == ("Some answers", {}, 0)
    assert made.created_at.tzinfo
    with pytest.raises(ValueError, match="first"):
        Dataset.create("first")
    made.update(name="second")
    assert [dataset.name for dataset in Dataset.list()] == ["second"]
    Dataset.delete("second")
    with pytest.raises(ValueError, match=str(made.uid)):
        Dataset.get(made.uid)


def test_deleting_a_dataset_that_has_runs_needs_force(dataset, criteria):
    marksheet.run(dataset, "length text=@response")
    with pytest.raises(ValueError, match="force"):
        Dataset.delete(dataset.uid)
    Dataset.delete(dataset.uid, force=True)
    assert Dataset.list() == Run.list() == Benchmark.list() == []


def test_ids_come_from_a_column_or_are_numbered_on(dataset):
    frame = pd.DataFrame({"key": ["a", "é b"], "response": ["x", None]})
    assert isinstance(dataset.create_datasource(frame, uid_col="key", name="more", split="extra", sync=False), int)
    dataset.create_datasource(write_jsonl("more.jsonl", [{"id": "ignored"}]), split="extra")
    assert dataset.get_dataframe("extra").index.tolist() == ["doc::a", "doc::é b", "doc::7"]
    assert dataset.splits == {"train": 3, "valid": 1, "test": 1, "extra": 3}


def test_get_dataframe_takes_a_split_a_length_and_columns(dataset):
    dataset.create_datasource(pd.DataFrame({"response": list("abcdefgh")}))
    assert [len(dataset.get_dataframe(**options)) for options in ({}, {"max_rows": 10})] == [13, 10]
    frame = dataset.get_dataframe("validation", target_columns=["reference"])
    assert (frame.index.name, frame.to_dict()) == (UID, {"reference": {"doc::3": "Yes."}})


def test_refused_calls_leave_the_dataset_as_it_was(dataset):
    frame, before = pd.DataFrame({"key": [0, 9]}), dataset.splits
    for call, message in [
        (lambda: dataset.create_datasource(frame, uid_col="key"), "doc::0"),
        (lambda: dataset.create_datasource(frame, uid_col="kee"), "kee.*key"),
        (lambda: dataset.create_datasource(frame, split=""), "split"),
        (lambda: dataset.create_datasource("absent.csv"), "absent.csv"),
        (lambda: dataset.create_datasource(3), "data must be a DataFrame"),
        (lambda: dataset.get_dataframe("dev"), "split 'dev'.*train"),
        (lambda: dataset.get_dataframe(max_rows=0), "max_rows"),
        (lambda: dataset.get_dataframe(target_columns=["respons"]), "target_columns.*'response'"),
        (lambda: dataset.get_dataframe(target_columns="response"), "target_columns must be a list"),
        (lambda: dataset.update(description="a\0b"), "description"),
        (lambda: Dataset.get(None), "dataset must be an integer or text"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert dataset.splits == before


def test_ground_truth_goes_in_and_out_as_names_or_integers(dataset, criteria):
    schema = criteria.metric_label_schema_uid
    assert dataset.get_ground_truth(schema, user_format=False).empty
    dataset.add_ground_truth(schema, pd.DataFrame({"label": ["short", "short"]}, ["doc::0", "doc::1"]))
    numbers = pd.DataFrame({UID: ["doc::0", "doc::2", "doc::3"], "label": [1, -1, None]})
    dataset.add_ground_truth(schema, numbers, user_format=False)
    names = dataset.get_ground_truth(schema)
    assert (names.index.name, names["label"].to_dict()) == (
        UID,
        {"doc::0": "long", "doc::1": "short", "doc::2": "UNKNOWN"},
    )
    assert dataset.get_ground_truth(schema, False)["label"].to_dict() == {"doc::0": 1, "doc::1": 0, "doc::2": -1}


def test_bad_ground_truth_is_refused_whole(dataset, criteria):
    for columns, message in [
        ({UID: ["doc::0", "doc::1"], "label": ["long", "lng"]}, "'lng'.*short, long"),
        ({UID: ["doc::0"], "label": [1]}, "user_format=True"),
        ({UID: ["doc::0", "doc::99"], "label": "long"}, "doc::99"),
        ({UID: ["doc::0", "doc::0"], "label": ["long", "short"]}, "two different labels"),
        ({UID: ["doc::0"], "truth": ["long"]}, "'label'"),
        ({"label": ["long"]}, UID),
    ]:
        with pytest.raises(ValueError, match=message):
            dataset.add_ground_truth(criteria.uid, pd.DataFrame(columns))
    assert dataset.get_ground_truth(criteria.uid).empty
    with pytest.raises(ValueError, match="another dataset"):
        Dataset.create("other").get_ground_truth(criteria.uid)


def test_a_slice_holds_ids_of_its_dataset(dataset):
    made = Slice.create(dataset, "short", description="Under ten letters")
    assert Slice.list("answers") == [Slice.get(dataset.uid, "short")] == [Slice.get(dataset, made.slice_uid)] == [made]
    assert (made.name, made.description, made.dataset_uid) == ("short", "Under ten letters", dataset.uid)
    made.add_x_uids(dataset.get_dataframe("train").index)
    made.add_x_uids(["doc::1"])
    made.remove_x_uids({"doc::0"})
    for call, message in [
        (lambda: made.add_x_uids(["doc::3", "doc::99"]), "doc::99"),
        (lambda: made.add_x_uids("doc::3"), "must be a list"),
        (lambda: Slice.create(dataset, "short"), "already"),
        (lambda: Slice.get(dataset, "shrt"), "'short'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert sorted(made.get_x_uids()) == ["doc::1", "doc::2"]
    Slice.delete(dataset, made.uid)
    assert Slice.list(dataset) == []


def test_an_evaluator_is_previewed_and_attached_without_a_criteria(dataset):
    assert dataset.preview("length text=@reference", "train", 2)["score"].to_dict() == {"doc::0": 5, "doc::1": 3}
    assert dataset.list_evaluators() == []
    attached = dataset.attach("exact_match actual=@response expected=@reference")
    assert (type(attached), attached.criteria_uid, attached.benchmark_uid) == (Evaluator, None, None)
    assert (dataset.list_evaluators(), attached.get_versions()) == ([attached], [])
    results = attached.get_execution_result(attached.execute("valid", sync=True))
    assert (results["doc::3"]["score"], results["doc::3"]["label"]) == (1.0, "true")


def test_a_notebook_shows_users_text_and_does_not_obey_it(dataset):
    name = "<script>alert(1)</script>"
    dataset.update(name)
    benchmark = Benchmark.create(name, dataset.uid)

    def rude(response: str):
        if response == "No.":
            raise ValueError(name)

    things = [
        Criteria.create(benchmark.uid, name, {name: 1}),
        Slice.create(dataset, name),
        marksheet.run(dataset, rude),
    ]
    for thing in [dataset, benchmark, *things]:
        assert "<script>" not in thing._repr_html_() and "&lt;script&gt;" in thing._repr_html_()
        assert repr(thing).startswith(f"{type(thing).__name__}(uid={thing.uid}, name=")
