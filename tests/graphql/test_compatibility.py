import re
from pathlib import Path

from gql import Client, GraphQLRequest
from gql.transport.httpx import HTTPXTransport
from support import ROOT

from marksheet.server.graphql.schema import schema


def test_the_committed_schema_is_current():
    remedy = "python -m marksheet.server.graphql.schema > docs/schema.graphql"
    assert (ROOT / "docs" / "schema.graphql").read_text(encoding="utf-8") == f"{schema}\n", remedy


def test_a_public_client_works_from_introspection(api):
    transport = HTTPXTransport(f"{api.server.address}/graphql", headers={"Authorization": f"Bearer {api.server.key}"})
    with Client(transport=transport, fetch_schema_from_transport=True) as session:
        query = "mutation($name: String!) { createDataset(input: {name: $name}) { dataset { name } } }"
        answer = session.execute(GraphQLRequest(query, variable_values={"name": "by gql"}))
        assert "DatasetEvaluator" in session.client.schema.type_map
    assert answer == {"createDataset": {"dataset": {"name": "by gql"}}}


def test_every_phoenix_operation_runs_unchanged(api):
    document, ran = Path(__file__).with_name("operations.graphql").read_text(), set()

    def run(operation, **variables):
        ran.add(operation)
        return list(api(document, variables, operation=operation).values())[-1]

    dataset = run("CreateDataset", name="answers")["dataset"]["id"]
    exact = next(each for each in run("ListBuiltins") if each["name"] == "exact_match")
    mapping = {"literalMapping": {"expected": "a"}, "pathMapping": {"actual": "$.output"}}
    builtin, llm, code = (
        run(f"Attach{kind}", input={"datasetId": dataset, "name": kind.lower(), **api.new(kind), **extra})["evaluator"]
        for kind, extra in {"Builtin": {"inputMapping": mapping}, "Llm": {}, "Code": {}}.items()
    )
    assert builtin["inputMapping"] == mapping
    assert builtin["evaluator"]["id"] == exact["id"]
    assert [link["evaluator"]["isBuiltin"] for link in (builtin, llm, code)] == [True, False, False]
    assert llm["evaluator"]["promptVersion"]["modelName"] == "org/small"

    listing = run("ListDatasetEvaluators", datasetId=dataset, sort={"col": "kind", "dir": "desc"})
    assert listing["evaluatorCount"] == 3
    assert [edge["node"]["name"] for edge in listing["datasetEvaluators"]["edges"]] == ["llm", "code", "builtin"]
    assert run("GetThroughDataset", datasetId=dataset, id=code["id"])["datasetEvaluator"] == code
    assert run("GetNode", id=code["id"]) == {"__typename": "DatasetEvaluator", **code}
    assert run("GetNode", id=exact["id"])["datasetEvaluators"] == [{"id": builtin["id"], "name": "builtin"}]
    assert run("GetNode", id=llm["evaluator"]["prompt"]["id"])["name"] == "llm"
    used = {edge["node"]["name"] for edge in run("ListEvaluators")["edges"] if edge["node"]["datasets"]["edges"]}
    assert used == {"exact_match", "llm", "code"}

    assert run("UpdateBuiltin", input={"datasetEvaluatorId": builtin["id"], "name": "b"})["evaluator"]["name"] == "b"
    change = {"datasetEvaluatorId": llm["id"], "datasetId": dataset, "promptVersion": api.prompt("Well? {{output}}")}
    changed = run("UpdateLlm", input=change)["evaluator"]["evaluator"]
    assert changed["prompt"] == llm["evaluator"]["prompt"]
    assert changed["promptVersion"]["id"] != llm["evaluator"]["promptVersion"]["id"]

    preview = {"evaluator": {"builtInEvaluatorId": exact["id"]}, "context": {"output": "a"}, "inputMapping": mapping}
    (result,) = run("Preview", input={"previews": [preview]})["results"]
    assert (result["error"], result["annotation"]["score"], result["annotation"]["annotatorKind"]) == (None, 1, "CODE")
    assert run("Detach", ids=[llm["id"]]) == {"datasetEvaluatorIds": [llm["id"]]}
    assert run("DeleteDataset", id=dataset) == {"dataset": {"id": dataset}}
    assert ran == set(re.findall(r"^(?:query|mutation) (\w+)", document, re.M))
