import pytest
from scoring import builtin
from starlette.requests import Request

from marksheet.model.errors import StoreError
from marksheet.server.graphql import limits
from marksheet.server.graphql.execution import Call
from marksheet.server.graphql.schema import schema
from marksheet.store import tables


def contents(api):
    with api.service._context.db.read() as tx:
        return {table.name: tx.execute(table.select()).all() for table in tables.metadata.sorted_tables}


def test_no_credential_gets_nothing_and_a_viewer_changes_nothing(api):
    dataset, viewer = api.dataset(), api.server.key_for("reader", "viewer")
    link = api.attach("Code", dataset, "code")
    execution = api.finish(run := api.start(dataset))
    links = {"Code": link, **{kind: api.attach(kind, dataset, kind.lower()) for kind in ("Builtin", "Llm")}}
    benchmark = api.mutate("createBenchmark", "benchmark { id config }", datasetId=dataset, name="b")["benchmark"]
    new_criteria = {"benchmarkId": benchmark["id"], "labelMap": {"no": 0, "yes": 1}}
    criteria = api.mutate("createCriteria", "criteria { id }", name="c", **new_criteria)["criteria"]
    slice_ = api.mutate("createSlice", "slice { id }", datasetId=dataset, name="s", datapointIds=[])["slice"]
    inputs = {
        "createBenchmark": {"datasetId": dataset, "name": "new"},
        "importBenchmark": {"datasetId": dataset, "name": "new", "config": benchmark["config"]},
        "createCriteria": {"name": "new", **new_criteria},
        "createCriteriaEvaluator": {"criteriaId": criteria["id"], "evaluator": api.new("Builtin")},
        "executeBenchmark": {"benchmarkId": benchmark["id"]},
        "createSlice": {"datasetId": dataset, "name": "new", "datapointIds": []},
        "deleteSlice": {"sliceId": slice_["id"]},
        "drawSample": {"runId": run["id"], "evaluator": "code", "size": 1},
        "addLabels": {"datasetId": dataset, "evaluator": "code", "field": "expected"},
        "adoptLabels": {"runId": run["id"], "evaluator": "code"},
        "declareNewQuestion": {"runId": run["id"], "evaluator": "code"},
        "setConnection": {"name": "openai"},
        "deleteConnection": {"name": "openai"},
        "estimateExecution": {"datasetId": dataset},
        "renderPrompt": {"evaluator": {"datasetEvaluatorId": links["Llm"]["id"]}, "context": {"output": "a"}},
        "resumeRun": {"runId": run["id"], "retryErrors": True},
        "createDataset": {"name": "new"},
        "addDatapoints": {"datasetId": dataset, "datapoints": [{"output": "c"}]},
        "deleteDataset": {"datasetId": dataset, "force": True},
        "deleteDatasetEvaluators": {"datasetEvaluatorIds": [link["id"]]},
        "evaluatorPreviews": {"previews": [{"evaluator": {"datasetEvaluatorId": link["id"]}, "context": {}}]},
        "startExecution": {"datasetId": dataset},
        "cancelExecution": {"executionId": execution},
        "cancelRun": {"runId": run["id"]},
        "setRunTrialOf": {"runId": run["id"], "trialOf": "none"},
    }
    for kind, each in links.items():
        inputs[f"createDataset{kind}Evaluator"] = {"datasetId": dataset, "name": "new", **api.new(kind)}
        inputs[f"updateDataset{kind}Evaluator"] = {"datasetEvaluatorId": each["id"], "name": "new"}
    before = contents(api)
    for field in api('{ __type(name: "Mutation") { fields { name } } }', key=viewer)["__type"]["fields"]:
        for key, code in {"": "UNAUTHENTICATED", "wrong": "UNAUTHENTICATED", viewer: "FORBIDDEN"}.items():
            with pytest.raises(api.Refused, match=code):
                api.mutate(field["name"], "__typename", key=key, **inputs[field["name"]])
    assert contents(api) == before
    refused = api.post("{ __schema { types { name } } }", key="")
    assert (refused.status_code, list(refused.json())) == (401, ["errors"])
    assert api("{ viewer { name } }", key=viewer) == {"viewer": {"name": "reader"}}


def test_queries_past_a_limit_are_refused(api):
    nested = "datasets(first: $n) { edges { node { ...Links } } }"
    links = "fragment Links on Dataset { datasetEvaluators(first: $n) { edges { node { id } } } }"
    doubling = " ".join(f"fragment F{n} on Query {{ ...F{n + 1} ...F{n + 1} }}" for n in range(20))
    unpaged = "datasetEvaluators { evaluator { " * 4 + "id" + " } }" * 4
    for query, variables, expected in [
        ("{ evaluatorCount }" + " " * limits.CHARACTERS, {}, "characters"),
        ("{" + " a" * limits.TOKENS + "}", {}, "tokens"),
        ("{a" * 30 + "}" * 30, {}, "nested"),
        ("{a" * 1500 + "}" * 1500, {}, "nested"),
        ("{ ...F } fragment F on Query { ...F }", {}, "nested"),
        ("{a} " * 101, {}, "operations and fragments"),
        ("{" + " evaluatorCount" * 101 + "}", {}, "100 times"),
        ("{" + " ".join(f"a{n}: evaluatorCount" for n in range(51)) + "}", {}, "aliases"),
        (f"{{ ...F0 }} {doubling}", {}, "selections"),
        (f"query($n: Int) {{ {nested} }} {links}", {"n": 500}, "costs"),
        (f"query($n: Int) {{ {nested} }} {links}", {"n": 500.0}, "costs"),
        (f"query($n: Int = 500) {{ {nested} }} {links}", {}, "costs"),
        (f"{{ builtInEvaluators {{ {unpaged} }} }}", {}, "costs"),
        ("{ datasets(first: 500) { edges { node { datapoints(first: 1) { totalCount } } } } }", {}, "costs"),
        ("{ runs { edges { node { report { __typename } } } } }", {}, "costs"),
        (
            "{ runs(first: 4) { edges { node { executions { traces { calls(first: 1000) { label } } } } } } }",
            {},
            "costs",
        ),
    ]:
        with pytest.raises(api.Refused, match=f"TOO_LARGE: .*{expected}"):
            api(query, variables)
    assert api(f"query($n: Int = 500) {{ {nested} }} {links}", {"n": 50}) == {"datasets": {"edges": []}}


def answer(service, query):
    request = Request({"type": "http", "path": "/graphql", "headers": []})
    return Call(request, f'{{"query": "{query}"}}'.encode()).answer(service).body.decode()


def test_a_list_that_is_longer_than_assumed_stops_at_the_limit(local, monkeypatch):
    monkeypatch.setattr(limits, "UNPAGED", 1)
    monkeypatch.setattr(limits, "COST", 200)
    local.datasets.create("data")
    for number in range(20):
        local.links.attach("data", builtin("exact_match", f"link{number}"))
    query = "{ builtInEvaluators { datasetEvaluators { evaluator { datasetEvaluators { id } } } } }"
    assert "costs more than 200" in answer(local, query)


@pytest.mark.parametrize(("error", "code"), [(KeyError("secret"), "INTERNAL"), (StoreError("secret"), "UNAVAILABLE")])
def test_a_failure_of_the_server_is_logged_and_not_shown(local, monkeypatch, caplog, error, code):
    def fail(*_):
        raise error

    monkeypatch.setattr(local.catalog, "counts", fail)
    body = answer(local, "{ evaluatorCount }")
    assert code in body
    assert "secret" not in body
    assert "secret" in caplog.text


def test_a_malformed_request_says_what_is_wrong(api):
    for query, expected in {
        "": "Syntax Error",
        "{ nothing }": "Cannot query field 'nothing'",
        "query A { __typename } query B { __typename }": "Choose from: A, B",
        "subscription { a }": "no subscriptions",
        "query($id: ID!) { node(id: $id) { id } }": r"\$id",
        "{ runs(first: " + "9" * 5000 + ") { totalCount } }": "Int|integer",
        **{f'{{ node(id: "{api.id(name, 1)}") {{ id }} }}': "no type of node" for name in ("Node", "Query", "Nope")},
    }.items():
        with pytest.raises(api.Refused, match=f"BAD_REQUEST: .*({expected})"):
            api(query)
    for body in (b"", b"[]", b'{"query": 1}', b"[" * 1000):
        refused = api.http.post("/graphql", content=body, headers={"Authorization": f"Bearer {api.server.key}"})
        assert (refused.status_code, refused.json()["errors"][0]["extensions"]["code"]) == (400, "BAD_REQUEST")


def test_every_weighted_field_exists():
    for name in [*limits._WEIGHTS, *limits._PAGED, *limits._UNPAGED]:
        type_, field = name.split(".")
        assert field in schema._schema.get_type(type_).fields
