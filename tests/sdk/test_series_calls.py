"""Series and metadata in the SDK, on a local store and through a server."""

import json
from pathlib import Path

import pytest
from series import BETTER, NOTED, ROWS, SOURCE

import marksheet
from marksheet import Dataset


@pytest.fixture
def files():
    Path("quality.py").write_text(SOURCE)
    Path("noted.py").write_text(NOTED)


def test_a_run_gives_each_series_and_the_metadata(store, files):
    base = marksheet.run(ROWS, ["quality.py", "noted.py"], dataset="answers")
    assert base.summary()["mean"].to_dict() == pytest.approx({"quality.exact": 1 / 3, "quality.length": 6, "noted": 1})
    assert base.errors()["evaluator"].tolist() == ["quality"]
    assert list(base.logs()) == ["quality", "noted"]
    frame = base.to_pandas().set_index(["evaluator", "id"])
    assert frame.loc[("quality.length", "c"), "score"] == 9
    assert frame.loc[("noted", "a"), "metadata"] == {"words": ["Paris"], "note": "=Paris"}
    base.export("run.json")
    document = json.loads(Path("run.json").read_text())
    assert [each["evaluator"] for each in document["evaluators"]] == ["quality.exact", "quality.length", "noted"]
    assert document["results"][-1]["metadata"] == {"words": ["boom"], "note": "=boom"}

    new = marksheet.run(BETTER, ["quality.py"], dataset="answers")
    assert "metadata" not in new.to_pandas()
    assert new.compare(base).summary()["improved"].to_dict() == {"quality.exact": 2, "quality.length": 0}
    assert new.check(max=1)["passed"].tolist() == [True, False]
    new.assert_passes("quality.exact", min=1)
    new.add_labels("quality.exact", new.sample("quality.exact", 4).assign(label=True))
    assert new.agreement(evaluator="quality.exact").summary().loc["quality.exact", "agreed"] == 4


def test_an_evaluator_gives_its_series_by_key(store, files):
    marksheet.run(ROWS, ["quality.py", "noted.py"], dataset="answers")
    known = {each.name: each for each in Dataset.get("answers").list_evaluators()}
    quality, noted = known["quality"], known["noted"]
    execution = quality.execute(None, sync=True)
    found = quality.get_execution_result(execution)
    assert {key: each["score"] for key, each in found["c"]["series"].items()} == {"exact": 0, "length": 9}
    assert list(found["d"]) == ["error"]
    for frame in (quality.get_execution_dataframe(execution), quality.preview()):
        assert frame.loc["c"].set_index("key")["score"].to_dict() == {"exact": 0, "length": 9}
    metadata = {"words": ["rome"], "note": "=rome"}
    assert noted.get_execution_result(noted.execute(None, sync=True))["b"] == {"score": 1, "metadata": metadata}
    assert noted.preview().loc["b", "metadata"] == metadata
