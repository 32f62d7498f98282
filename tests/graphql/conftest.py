"""One server for each database, which all these tests share. Each test starts with no datasets and no prompts."""

import base64

import httpx
import pytest
from scoring import publish
from servers import serving
from sqlalchemy import event

from marksheet.service import Service
from marksheet.store import tables

LINK = """
    id name description createdAt updatedAt dataset { id name } user { name } project { id name }
    inputMapping { literalMapping pathMapping }
    outputConfigs { ... on CategoricalAnnotationConfig { name optimizationDirection values { label score } } }
    evaluator {
        id name kind isBuiltin description inputSchema
        ... on CodeEvaluator { sourceCode versions(first: 5) { totalCount edges { node { name } } } }
        ... on LLMEvaluator { prompt { id name } promptVersion { id modelName } versions(first: 5) { totalCount } }
    }
"""
ROWS = [{"output": "a", "expected": "a"}, {"output": "a", "expected": "b"}]


class Refused(Exception):
    def __str__(self):
        return "{extensions[code]}: {message}".format(**self.args[0])


class Api:
    Refused = Refused
    link_fields = LINK
    source = "def evaluate(output):\n    print('saw', output)\n    return output == 'a'\n"

    def __init__(self, server, service, http):
        self.server, self.service, self.http = server, service, http

    def post(self, query, variables=None, key=None, operation=None):
        headers = {} if key == "" else {"Authorization": f"Bearer {key or self.server.key}"}
        body = {"query": query, "variables": variables, "operationName": operation}
        return self.http.post("/graphql", json=body, headers=headers)

    def __call__(self, query, variables=None, **options):
        answer = self.post(query, variables, **options).json()
        if "errors" in answer:
            raise Refused(answer["errors"][0])
        return answer["data"]

    def mutate(self, mutation, fields, /, key=None, **given):
        type_ = mutation[0].upper() + mutation[1:].replace("Llm", "LLM")
        query = f"mutation($input: {type_}Input!) {{ {mutation}(input: $input) {{ {fields} }} }}"
        return self(query, {"input": given}, key=key)[mutation]

    def node(self, id_, fields):
        type_ = base64.b64decode(id_).decode().split(":")[0]
        return self(f"query($id: ID!) {{ node(id: $id) {{ ... on {type_} {{ {fields} }} }} }}", {"id": id_})["node"]

    def exists(self, id_):
        answer = self.post("query($id: ID!) { node(id: $id) { id } }", {"id": id_}).json()
        assert answer["data"] or answer["errors"][0]["extensions"]["code"] == "NOT_FOUND"
        return bool(answer["data"])

    @staticmethod
    def id(type_, number):
        return base64.b64encode(f"{type_}:{number}".encode()).decode()

    @staticmethod
    def number(id_):
        return int(base64.b64decode(id_).split(b":")[1])

    def dataset(self, name="data", rows=ROWS):
        return self.id("Dataset", publish(self.service, rows, name).id)

    def builtin(self, name="exact_match"):
        return self.id("BuiltInEvaluator", next(e.id for e in self.service.evaluators.builtins() if e.name == name))

    @staticmethod
    def prompt(text="Is {{output}} right?"):
        return {
            "templateFormat": "MUSTACHE",
            "template": {"messages": [{"role": "USER", "content": [{"text": {"text": text}}]}]},
            "modelProvider": "OPENAI",
            "modelName": "org/small",
            "invocationParameters": {"openai": {"temperature": 0, "maxTokens": 9}},
            "tools": {"tools": []},
        }

    @staticmethod
    def labels(good="good", bad="bad"):
        values = [{"label": good, "score": 1}, {"label": bad, "score": 0}]
        return [{"categorical": {"name": "verdict", "optimizationDirection": "MAXIMIZE", "values": values}}]

    def new(self, kind):
        """The least that makes a link of a kind."""
        return {
            "Builtin": {"evaluatorId": self.builtin()},
            "Code": {"sourceCode": self.source},
            "Llm": {"promptVersion": self.prompt(), "outputConfigs": self.labels()},
        }[kind]

    def attach(self, kind, dataset, name="check", **given):
        given = given if given.keys() & {"evaluatorId", "promptVersionId"} else self.new(kind) | given
        mutation = f"createDataset{kind}Evaluator"
        return self.mutate(mutation, f"evaluator {{ {LINK} }}", datasetId=dataset, name=name, **given)["evaluator"]

    def update(self, kind, link, **given):
        mutation = f"updateDataset{kind}Evaluator"
        return self.mutate(mutation, f"evaluator {{ {LINK} }}", datasetEvaluatorId=link["id"], **given)["evaluator"]

    def detach(self, *links, **given):
        ids = [link["id"] for link in links]
        answer = self.mutate("deleteDatasetEvaluators", "datasetEvaluatorIds", datasetEvaluatorIds=ids, **given)
        return answer["datasetEvaluatorIds"]

    def start(self, dataset, **given):
        return self.mutate("startExecution", "run { id executions { id } }", datasetId=dataset, **given)["run"]

    def finish(self, run):
        while self.service.runs.get(self.number(run["id"]), wait=5).status == "running":
            pass
        return run["executions"][0]["id"]


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def shared_api(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphql")
    url = str(folder / "store.db") if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    with (
        serving(url, folder) as server,
        Service.open(url) as service,
        httpx.Client(base_url=server.address, timeout=120) as http,
    ):
        yield Api(server, service, http)


@pytest.fixture
def api(shared_api):
    yield shared_api
    with shared_api.service._context.db.write() as tx:
        tx.execute(tables.runs.delete())
        tx.execute(tables.prompts.delete())
    for dataset in shared_api.service.datasets.list():
        shared_api.service.datasets.delete(dataset.id)


@pytest.fixture
def statements(api):
    """The SQL that the test's own service sends."""
    seen, engine = [], api.service._context.db._engine

    def note(connection, cursor, statement, *_):
        seen.append(statement)

    event.listen(engine, "before_cursor_execute", note)
    yield seen
    event.remove(engine, "before_cursor_execute", note)
