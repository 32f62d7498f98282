import asyncio
import json

import pyarrow as pa
import pytest
from scoring import builtin, code

from marksheet.model.benchmarks import CriteriaSpec
from marksheet.model.evaluators import Judge, Message
from marksheet.model.links import LinkSpec
from marksheet.model.output_configs import Choice, OutputConfig
from marksheet.server.graphql.schema import schema
from marksheet.server.graphql.session import Session
from marksheet.store import results, tables


def walk(api, parent, field, fields, first, arguments=""):
    """Every node of a connection, read a page at a time."""
    nodes, after = [], None
    while True:
        call = f"{field}(first: {first}, after: {json.dumps(after)} {arguments})"
        info = "totalCount pageInfo { hasNextPage hasPreviousPage endCursor }"
        page = api.node(parent, f"{call} {{ edges {{ node {{ {fields} }} }} {info} }}")[field]
        assert page["pageInfo"]["hasPreviousPage"] == bool(nodes)
        nodes += [edge["node"] for edge in page["edges"]]
        after = page["pageInfo"]["endCursor"]
        if not page["pageInfo"]["hasNextPage"]:
            assert page["totalCount"] == len(nodes)
            return nodes


def test_links_are_sorted_filtered_and_paged(api):
    dataset = api.dataset()
    made = {"b_1": "Code", "b-1": "Llm", "a": "Code", "bx1": "Builtin"}
    links = [api.attach(kind, dataset, name) for name, kind in made.items()]
    api.update("Code", links[0], description="Later")

    def names(arguments):
        return [node["name"] for node in walk(api, dataset, "datasetEvaluators", "name", 1, arguments)]

    assert names("") == sorted(made)
    for column, order in {
        "name": sorted(made),
        "kind": ["bx1", "b_1", "a", "b-1"],
        "createdAt": list(made),
        "updatedAt": ["b-1", "a", "bx1", "b_1"],
    }.items():
        assert names(f"sort: {{col: {column}, dir: asc}}") == order
        assert names(f"sort: {{col: {column}, dir: desc}}") == order[::-1]
    for value, found in {"B_": ["b_1"], "%": [], "\0": [], "": sorted(made)}.items():
        assert names(f"filter: {{col: name, value: {json.dumps(value)}}}") == found


def test_a_cursor_outlives_its_link_and_belongs_to_its_sort(api):
    dataset = api.dataset()
    first, *_ = (api.attach("Builtin", dataset, name) for name in "abc")
    cursor = api.node(dataset, "page: datasetEvaluators { edges { cursor } }")["page"]["edges"][0]["cursor"]
    api.detach(first)
    page = api.node(dataset, f'page: datasetEvaluators(after: "{cursor}") {{ edges {{ node {{ name }} }} }}')["page"]
    assert [edge["node"]["name"] for edge in page["edges"]] == ["b", "c"]
    for arguments in (f'after: "{cursor}", sort: {{col: kind, dir: asc}}', 'after: "é"', "first: -1", "first: 1001"):
        with pytest.raises(api.Refused, match=r"BAD_REQUEST: .*(not a cursor|must be 0 to 1,000)"):
            api.node(dataset, f"datasetEvaluators({arguments}) {{ totalCount }}")


def test_a_link_is_not_found_through_another_dataset(api):
    link = api.attach("Builtin", api.dataset())
    with pytest.raises(api.Refused, match=r"NOT_FOUND: .*another dataset"):
        api.node(api.dataset("other"), f'datasetEvaluator(datasetEvaluatorId: "{link["id"]}") {{ id }}')


def test_statements_do_not_grow_with_the_links(api, statements):
    service = api.service.acting_for(api.server.key, "api")
    judge = Judge((Message("user", "{{output}}"),), "openai/small")
    labels = OutputConfig("categorical", values=(Choice("good", 1), Choice("bad", 0)))
    fields = f"""{api.link_fields} criteria {{ id }} executions(first: 2) {{ totalCount edges {{ node {{ id }} }} }}
        evaluator {{ datasetEvaluators {{ name }} datasets(first: 3) {{ edges {{ node {{ evaluatorCount }} }} }} }}"""
    sent = []
    for size in (3, 50):
        api.dataset(name := f"of {size}")
        for number in range(size):
            link = f"link{number}"
            specs = builtin("exact_match", link), code(api.source, link), LinkSpec(link, judge, output=labels)
            service.links.attach(name, specs[number % 3])
        query = f'{{ datasetByName(name: "{name}") {{ datasetEvaluators {{ edges {{ node {{ {fields} }} }} }} }} }}'
        statements.clear()
        result = asyncio.run(schema.execute(query, context_value=Session(service)))
        sent.append(len(statements))
        assert len(result.data["datasetByName"]["datasetEvaluators"]["edges"]) == size
        assert api(query) == result.data
        service.datasets.delete(name)
    assert sent[0] == sent[1]


def test_datapoints_are_added_and_paged_a_block_at_a_time(api, small_blocks, statements):
    rows = [{"id": f"r{n}", "split": "test" if n % 3 else "train", "output": "a" * 30} for n in range(120)]
    dataset = api.dataset(rows=rows[:110])
    added = api.mutate("addDatapoints", "dataset { version { number rows } }", datasetId=dataset, datapoints=rows[110:])
    assert added == {"dataset": {"version": {"number": 2, "rows": 120}}}
    assert [node["data"] for node in walk(api, dataset, "datapoints", "data", 17)] == rows
    assert walk(api, dataset, "datapoints", "datapointId split", 17, 'splits: ["train"]') == [
        {"datapointId": row["id"], "split": "train"} for row in rows[::3]
    ]
    statements.clear()
    api.service.catalog.datapoints("data", 60, 1)
    assert sum("blocks.narrow" in each for each in statements) == 1
    for bad in ([], [1], rows[:1]):
        with pytest.raises(api.Refused, match=r"BAD_REQUEST|CONFLICT"):
            api.mutate("addDatapoints", "dataset { id }", datasetId=dataset, datapoints=bad)


def test_results_are_paged_in_order_from_only_the_pieces_needed(api, statements):
    dataset = api.dataset(rows=[{"output": "ab"[n % 2]} for n in range(40)])
    api.attach("Code", dataset)
    execution = api.finish(api.start(dataset))
    assert "saw b" in api.node(execution, "traces { logs }")["traces"]["logs"]
    number = api.number(execution)
    whole = pa.concat_tables(api.service.runs.execution_results(number))
    with api.service._context.db.write() as tx:
        tx.execute(tables.results.delete())
        for positions in (range(0, 20, 2), range(1, 20, 2), range(20, 30), range(30, 40)):
            results.add(tx, number, results.Piece.of(whole.take(list(positions))))
    assert walk(api, execution, "results", "datapointId score", 7) == [
        {"datapointId": str(n), "score": 1 - n % 2} for n in range(40)
    ]
    statements.clear()
    assert api.service.catalog.results(number, 21, 3).positions == [21, 22, 23]
    assert sum("results.data" in each for each in statements) == 1


def test_benchmarks_lead_to_their_criteria_and_runs(api):
    dataset = api.dataset()
    benchmark = api.service.benchmarks.create("quality", "data")
    spec = CriteriaSpec("right", {"no": 0, "yes": 1}, evaluator=builtin("exact_match", actual="output"))
    api.service.criteria.create(benchmark.id, spec)
    api.finish(api.start(dataset, name="first"))
    fields = """name dataset { name } runs { totalCount } criteria { name benchmark { name } datasetEvaluator {
        criteria { name } executions { edges { node { status summary { mean ci } run { name splits user { role } } } } }
    } }"""
    ((criteria,),) = (node["criteria"] for node in walk(api, dataset, "benchmarks", fields, 1))
    (edge,) = criteria["datasetEvaluator"]["executions"]["edges"]
    assert edge["node"]["summary"]["mean"] == 0.5
    assert edge["node"]["run"] == {"name": "first", "splits": None, "user": {"role": "admin"}}
    totals = api("{ runs { totalCount edges { cursor } } benchmarks { totalCount } }")
    assert [each["totalCount"] for each in totals.values()] == [1, 1]


def test_an_execution_or_a_whole_run_is_cancelled(api):
    dataset = api.dataset()
    for name in "ab":
        api.attach("Code", dataset, name, sourceCode="import time\ndef evaluate(output):\n    time.sleep(50)")
    run, fields = api.start(dataset), "run { status executions { status } }"
    one = api.mutate("cancelExecution", fields, executionId=run["executions"][0]["id"])["run"]
    assert one["executions"] == [{"status": "CANCELLED"}, {"status": "RUNNING"}]
    assert api.mutate("cancelRun", fields, runId=run["id"])["run"]["status"] == "CANCELLED"
