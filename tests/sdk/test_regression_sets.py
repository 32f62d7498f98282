import pytest

import marksheet
from marksheet import Dataset, Slice


def test_failures_are_copied_and_versions_compared(dataset):
    run = marksheet.run(dataset, ["exact_match actual=@response expected=@reference name=same"])
    hard = Dataset.create("hard")
    assert hard.add_from(run, failed="same", ids=["doc::0", "doc::1"]).added == 1
    done = hard.add_from(run.uid, failed="same")
    assert (done.added, done.repeats, hard.splits) == (2, 1, {"train": 2, "test": 1})
    assert [(row.id, row.change) for row in hard.diff().rows] == [("doc::2", "added"), ("doc::4", "added")]


def test_only_a_run_of_the_same_store_gives_its_rows(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    with marksheet.connect("store.db"):
        first = marksheet.run([{"text": "first"}], "length")
        monkeypatch.chdir(tmp_path / "other")
        with marksheet.connect("store.db"):
            second, hard = marksheet.run([{"text": "second"}], "length"), Dataset.create("hard")
            with pytest.raises(ValueError, match="another store"):
                hard.add_from(first)
            with marksheet.connect("store.db"):
                assert Dataset.get("hard").add_from(second).added == 1
            scored = Dataset.get(second.dataset_uid)
            with pytest.raises(ValueError, match="is not a run"):
                Slice.create(scored, "all", run=scored)
