import json

import pytest
from judges.provider import Says, providing, verdict

import marksheet
from marksheet.model.judges import Connection


def script(call):
    if "<failure_1>" in call.text:
        return Says(json.dumps({"kinds": [{"name": "hedges", "description": "It is unsure."}]}))
    return verdict("hedges" if "perhaps" in call.text else "other")


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_failures_are_sorted_through_a_server(server, monkeypatch):
    monkeypatch.setenv("MARKSHEET_API_KEY", server.key_for("analyst", "member"))
    rows = [{"id": str(n), "actual": said, "expected": "yes"} for n, said in enumerate(["yes", "perhaps", "no"])]
    with providing() as provider, server.connect() as admin, marksheet.connect(server.address):
        provider.script = script
        admin.judges.set_connection(Connection("mock", base_url=provider.url))
        sorting = marksheet.run(rows, "exact_match").sort_failures(model="mock/m", fields=["actual"])
        assert sorting.kinds()["examples"].to_dict() == {"hedges": ["1"], "other": ["2"]}
        assert sorting.to_pandas()["label"].tolist() == ["hedges", "other"]
