from statistics import median

import pytest

# Every answer should be "a". The truth differs from that check on rows 0 and 9.
ROWS = [
    {"id": str(n), "n": n, "output": "a" if n < 8 else "b", "expected": "a", "truth": 0 < n < 8 or n == 9}
    for n in range(10)
]
MAPPING = {"inputMapping": {"pathMapping": {"actual": "output"}}}


@pytest.fixture
def dataset(api):
    api.attach("Builtin", made := api.dataset(rows=ROWS), **MAPPING)
    return made


def finished(api, dataset, **given):
    api.finish(run := api.start(dataset, **given))
    return run["id"]


def test_a_task_that_regresses_is_compared_and_gated(api, dataset):
    base = finished(api, dataset)
    task = {"sourceCode": "def answer(n):\n    return 'a' if n < 2 else 'b'\n", "function": "answer"}
    new = finished(api, dataset, task=task | {"outputField": "output"})
    assert api.node(base, "task { id }") == {"task": None}
    assert api.node(new, "task { kind summary { scored } }")["task"] == {"kind": "TASK", "summary": {"scored": 10}}
    asked = "task { summary { latency { median p95 } } results { edges { node { latency score } } } }"
    called = api.node(new, asked)["task"]
    calls = [edge["node"] for edge in called["results"]["edges"]]
    seconds = [call["latency"] for call in calls]
    assert len(calls) == 10 and seconds == [call["score"] for call in calls]
    assert called["summary"]["latency"]["median"] == pytest.approx(median(seconds), rel=0.005, abs=1e-6)
    fields = "difference p regressed verdict newExecution { name } regressions { datapointId }"
    found = api.node(new, f'compare(baseRunId: "{base}", first: 2) {{ base {{ id }} evaluators {{ {fields} }} }}')
    (one,) = found["compare"]["evaluators"]
    # McNemar's exact test, with six rows worse and none better.
    assert (one["difference"], one["p"], one["regressed"]) == (pytest.approx(-0.6), pytest.approx(2 / 2**6), 6)
    assert (found["compare"]["base"]["id"], one["verdict"], one["newExecution"]) == (base, "WORSE", {"name": "check"})
    assert one["regressions"] == [{"datapointId": "2"}, {"datapointId": "3"}]
    gates = (
        f'{{evaluator: "check", min: 0.1}}, {{evaluator: "check", baseline: "{base}", tolerance: 0, errors: IGNORE}}'
    )
    checks = api.node(new, f"gates(gates: [{gates}]) {{ outcome passed }}")["gates"]
    assert checks == [{"outcome": "PASS", "passed": True}, {"outcome": "FAIL", "passed": False}]


def test_a_comparison_and_a_gate_are_told_how_rows_correspond(api, dataset):
    base = finished(api, dataset)
    rows = [row | {"id": f"new {row['n']}", "expected": "b" if row["n"] == 9 else "a"} for row in ROWS]
    api.dataset(rows=rows)
    new = finished(api, dataset)
    found = api.node(new, f'compare(baseRunId: "{base}", pairBy: ["n"]) {{ changed changes {{ datapointId fields }} }}')
    assert found["compare"] == {"changed": 1, "changes": [{"datapointId": "new 9", "fields": ["expected"]}]}
    gate = f'{{evaluator: "check", baseline: "{base}", tolerance: 0.9, pairBy: ["n"], minCoverage: 1}}'
    assert "covers 9 of 10 rows" in api.node(new, f"gates(gates: [{gate}]) {{ message }}")["gates"][0]["message"]


def test_a_report_has_each_slice_until_it_is_deleted(api, dataset):
    def create(name, **given):
        fields = "slice { id rule { operator value } members(first: 2) { totalCount edges { node { datapointId } } } }"
        return api.mutate("createSlice", fields, datasetId=dataset, name=name, **given)["slice"]

    late = create("late", rule={"path": "n", "operator": "GE", "value": 6})
    assert (late["rule"], late["members"]["totalCount"]) == ({"operator": "GE", "value": 6}, 4)
    assert late["members"]["edges"] == [{"node": {"datapointId": id_}} for id_ in "67"]
    create("chosen", datapointIds=["0", "1"])
    for given in ({"datapointIds": ["nobody"]}, {"rule": {"path": "n", "operator": "EQ", "value": []}}, {}):
        with pytest.raises(api.Refused, match="BAD_REQUEST"):
            create("refused", **given)
    groups = api.node(finished(api, dataset), "report { groups { kind name evaluators { mean } } }")["report"]["groups"]
    means = {each["name"]: each["evaluators"][0]["mean"] for each in groups if each["kind"] != "SPLIT"}
    assert means == {"all": 0.8, "late": 0.5, "chosen": 1}
    api.mutate("deleteSlice", "sliceId", sliceId=late["id"])
    assert api.node(dataset, "slices { edges { node { name } } }")["slices"]["edges"] == [{"node": {"name": "chosen"}}]


def test_a_labelled_sample_gives_the_agreement(api, dataset):
    run, which = finished(api, dataset), {"datasetId": dataset, "evaluator": "check"}
    drawn = api.mutate("drawSample", "sample { datapointId }", runId=run, evaluator="check", size=3)["sample"]
    labels = [each | {"label": ROWS[int(each["datapointId"])]["truth"]} for each in drawn]
    assert api.mutate("addLabels", "count", labels=labels, runId=run, **which) == {"count": 3}
    assert (
        api.node(dataset, f'labels(evaluator: "check", runId: "{run}") {{ totalCount }}')["labels"]["totalCount"] == 3
    )
    assert api.mutate("adoptLabels", "count", runId=run, evaluator="check") == {"count": 0}
    assert api.node(run, 'sample(evaluator: "check") { datapointId label }')["sample"] == labels
    assert api.mutate("addLabels", "count", field="truth", **which) == {"count": 10}
    page = api.node(dataset, 'labels(evaluator: "check", first: 9) { totalCount pageInfo { endCursor } }')["labels"]
    rest = f'labels(evaluator: "check", after: "{page["pageInfo"]["endCursor"]}") {{ edges {{ node {{ label }} }} }}'
    assert (page["totalCount"], api.node(dataset, rest)["labels"]["edges"]) == (10, [{"node": {"label": True}}])
    fields = "accuracy kappa confusion { counts } disputes { datapointId } corrected { drawn }"
    (found,) = api.node(run, f"agreement {{ {fields} }}")["agreement"]
    # Both say yes 8 times in 10, so they would agree by chance on 0.8² + 0.2² of the rows.
    assert (found["accuracy"], found["kappa"]) == pytest.approx((0.8, (0.8 - 0.68) / (1 - 0.68)))
    assert sorted(map(sorted, found["confusion"]["counts"])) == [[1, 1], [1, 7]]
    assert (found["disputes"], found["corrected"]) == ([{"datapointId": "0"}, {"datapointId": "9"}], {"drawn": 3})


def test_a_benchmark_shows_its_trend_and_moves_to_another_dataset(api, dataset):
    def trend(benchmark):
        api.finish(api.mutate("executeBenchmark", "run { id executions { id } }", benchmarkId=benchmark)["run"])
        criteria = api.node(benchmark, "criteria { name trend { summary { mean } } }")["criteria"]
        return {each["name"]: [point["summary"]["mean"] for point in each["trend"]] for each in criteria}

    benchmark = api.mutate("createBenchmark", "benchmark { id }", datasetId=dataset, name="b")["benchmark"]["id"]
    common = {"benchmarkId": benchmark, "labelMap": {"no": 0, "yes": 1}}
    api.mutate("createCriteria", "__typename", name="Exact", evaluator=api.new("Builtin") | MAPPING, **common)
    later = api.mutate("createCriteria", "criteria { id }", name="Is b", **common)["criteria"]["id"]
    assert trend(benchmark) == {"Exact": [0.8], "Is b": []}
    code = {"sourceCode": "def evaluate(output):\n    return int(output == 'b')\n"}
    api.mutate("createCriteriaEvaluator", "__typename", criteriaId=later, evaluator=code)
    wrong = [{"id": f"new{n}", "output": "b", "expected": "a"} for n in range(6)]
    api.mutate("addDatapoints", "__typename", datasetId=dataset, datapoints=wrong)
    assert trend(benchmark) == {"Exact": [0.8, 0.5], "Is b": [0.5]}

    api.mutate("addDatapoints", "__typename", datasetId=dataset, datapoints=[wrong[0] | {"id": "t"}], split="test")
    trend(benchmark)
    exact, _ = api.node(benchmark, "criteria { trend { partial } }")["criteria"]
    assert [point["partial"] for point in exact["trend"]] == [None, None, "only train"]

    config, other = api.node(benchmark, "config")["config"], api.dataset("other")
    copy = api.mutate("importBenchmark", "benchmark { id config }", datasetId=other, config=config)["benchmark"]
    assert (copy["config"], trend(copy["id"])) == (config, {"Exact": [0.5], "Is b": [0]})
    with pytest.raises(api.Refused, match=r"BAD_REQUEST.*exported config"):
        api.mutate("importBenchmark", "__typename", datasetId=other, config={"name": 1})
