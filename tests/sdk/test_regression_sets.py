import marksheet
from marksheet import Dataset


def test_failures_are_copied_and_versions_compared(dataset):
    run = marksheet.run(dataset, ["exact_match actual=@response expected=@reference name=same"])
    hard = Dataset.create("hard")
    assert hard.add_from(run, failed="same", ids=["doc::0", "doc::1"]).added == 1
    done = hard.add_from(run.uid, failed="same")
    assert (done.added, done.repeats, hard.splits) == (2, 1, {"train": 2, "test": 1})
    assert [(row.id, row.change) for row in hard.diff().rows] == [("doc::2", "added"), ("doc::4", "added")]
