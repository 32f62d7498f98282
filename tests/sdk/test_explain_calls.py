import pytest

import marksheet
from marksheet import Slice

ROWS = [{"id": f"r{n}", "n": n % 7, "topic": "abcd"[n % 4]} for n in range(120)]


def answer(topic):
    return "no" if topic == "b" else "yes"


def correct(output: str):
    return output == "yes"


@pytest.mark.parametrize("store", ["server"], indirect=True)
def test_a_group_of_trials_becomes_a_slice_with_the_same_rows(store):
    run = marksheet.run(ROWS, correct, task=answer, trials=2, dataset="quiz")
    found = run.explain("correct")
    assert found.summary()[["rule", "rows", "failed"]].to_numpy().tolist() == [['topic == "b"', 60, 60]]
    assert found.examples()["id"].tolist() == ["r1", "r5", "r9"]
    assert "output" in found.left_out
    Slice.create("quiz", "gathered", where=found.groups[0].rule)
    assert run.report().loc[("correct", "slice", "gathered"), "rows"] == 60
