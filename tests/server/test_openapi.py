"""Schemathesis, on the spec that the server gives."""

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from servers import furnish

REAL = {"dataset": "data", "run": 1, "slice": 1, "user": "spare", "ids": ["data"]}
DESTRUCTIVE = ["discard", "detach", "delete"]


def aimed(value):
    """The same arguments, naming things that exist."""
    if not isinstance(value, dict):
        return value
    return {
        key: REAL.get(key, 1 if key.endswith("_id") and each is not None else aimed(each))
        for key, each in value.items()
    }


def turn(operation):
    """Deletions come last, and that of the dataset last of all."""
    facet, name = operation.path.split("/")[2:]
    return (DESTRUCTIVE.index(name), facet == "datasets") if name in DESTRUCTIVE else (-1, False)


def exercise(operation, http, own, statuses):
    modes = (operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @settings(max_examples=20, phases=[Phase.generate])
    @given(st.one_of(*modes), st.booleans())
    def call(case, aim):
        if aim:
            case.body = aimed(case.body)
        if isinstance(case.body, dict) and any(case.body.get(name) == id_ for name, id_ in own.items()):
            return
        # A judge whose model reads as connection/model could make the server call a provider.
        if "'judge'" in repr(case.body) and "/" in repr(case.body):
            return
        response = case.call(base_url=str(http.base_url), headers={"Authorization": http.headers["Authorization"]})
        assert response.status_code < 500, f"{operation.path} {case.query} {case.body!r}"
        statuses.setdefault(operation.path, set()).add(response.status_code)

    call()


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
def test_no_request_meets_a_server_error(server):
    with server.connect() as admin:
        furnish(admin)
        admin.accounts.add_user("spare")
        admin.accounts.add_user("the user who sends these requests", "admin")
        new = admin.accounts.create_key("the user who sends these requests")
    statuses = {}
    with server.http(new.secret) as http:
        schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
        for operation in sorted((each.ok() for each in schema.get_all_operations()), key=turn):
            exercise(operation, http, {"user": new.key.user_id, "key_id": new.key.id}, statuses)
        assert http.post("/api/accounts/keys").status_code == 200
    assert sum(200 in seen for seen in statuses.values()) > len(statuses) / 2
    assert [entry for entry in server.stop() if entry["level"] == "error"] == []
