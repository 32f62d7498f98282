"""Schemathesis, on the spec that the server gives."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import requests
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from servers import furnish, serving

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


def exercise(operation, senders):
    modes = (operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @settings(max_examples=20, phases=[Phase.generate])
    @given(st.one_of(*modes), st.booleans())
    def call(case, aim):
        if aim:
            case.body = aimed(case.body)
        # A judge whose model reads as connection/model could make the server call a provider.
        if "'judge'" in repr(case.body) and "/" in repr(case.body):
            return
        for send in senders:
            send(case)

    call()


@contextmanager
def sending(url, folder):
    """The spec of a furnished server, and a function that sends it a case. It is checked again at the end."""
    Path(folder).mkdir()
    with serving(url, folder) as server, requests.Session() as session:
        with server.connect() as admin:
            furnish(admin)
            admin.accounts.add_user("spare")
            admin.accounts.add_user("the user who sends these requests", "admin")
            new = admin.accounts.create_key("the user who sends these requests")
        own, statuses = {"user": new.key.user_id, "key_id": new.key.id}, {}

        def send(case):
            if isinstance(case.body, dict) and any(case.body.get(name) == id_ for name, id_ in own.items()):
                return
            headers = {"Authorization": f"Bearer {new.secret}"}
            response = case.call(base_url=server.address, headers=headers, session=session)
            assert response.status_code < 500, f"{folder}: {case.operation.path} {case.query} {case.body!r}"
            statuses.setdefault(case.operation.path, set()).add(response.status_code)

        session.trust_env = False
        with server.http(new.secret) as http:
            yield http.get("/openapi.json").json(), send
            assert http.post("/api/accounts/keys").status_code == 200
        assert sum(200 in seen for seen in statuses.values()) > len(statuses) / 2
        assert [entry for entry in server.stop() if entry["level"] == "error"] == []


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
def test_no_request_meets_a_server_error_on_sqlite_or_postgresql(postgres):
    """Making up a request costs more than answering it, so each goes to both databases."""
    urls = {"sqlite": "store/marksheet.db", "postgresql": postgres.new_database()}
    with ExitStack() as stack:
        specs, senders = zip(*(stack.enter_context(sending(url, name)) for name, url in urls.items()))
        assert specs[0] == specs[1]
        schema = schemathesis.openapi.from_dict(specs[0])
        for operation in sorted((each.ok() for each in schema.get_all_operations()), key=turn):
            exercise(operation, senders)
