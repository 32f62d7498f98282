"""A callable gives through `marksheet.run` what it gives when it is called."""

import asyncio
import contextvars
import decimal
import functools
import heapq
import importlib
import inspect
import itertools
import json
import math
import os
import random
import re
import sqlite3
import string
import sys
import textwrap
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import pandas as pd
import pytest
from servers import serving
from support import cli_json

import marksheet
from marksheet import CodeEvaluator, Dataset, JobFailedException, Run

TEXTS = ["Paris is big", "no", "a b c d 42", "no", "Paris, France!", "x", "one two three", "Paris is big"] * 5
ROWS = [{"output": text} for text in TEXTS]
CHILDREN, CALLER = "children", "caller"
CASES = {}
SCALE = contextvars.ContextVar("scale", default=1)

local_only = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def case(place):
    """Each case makes a fresh callable, so that the direct calls and Marksheet's start from the same state."""

    def register(make):
        CASES[make.__name__] = place, make
        return make

    return register


class Project:
    """Modules of the user's own, which are forgotten after the test."""

    def __init__(self, monkeypatch):
        self.patch = monkeypatch
        Path("lib").mkdir(exist_ok=True)
        monkeypatch.syspath_prepend(Path("lib").absolute())

    def module(self, name, source):
        Path("lib", f"{name}.py").write_text(textwrap.dedent(source))
        self.patch.setitem(sys.modules, name, None)
        del sys.modules[name]
        importlib.invalidate_caches()
        return importlib.import_module(name)


@pytest.fixture
def project(monkeypatch):
    return Project(monkeypatch)


class Threshold:
    def __init__(self, threshold=0.5):
        self.threshold = threshold

    def __call__(self, output: str):
        return len(output) / 20 > self.threshold

    def margin(self, output: str):
        return len(output) / 20 - self.threshold


def longer(output, limit, unit=1):
    return unit * (len(output) > limit)


@case(CHILDREN)
def a_lambda(project):
    return lambda output: len(output)


@case(CHILDREN)
def a_partial(project):
    return functools.partial(longer, limit=4, unit=3)


@case(CHILDREN)
def a_callable_object(project):
    return Threshold(0.3)


@case(CHILDREN)
def a_bound_method(project):
    return Threshold(0.1).margin


@case(CHILDREN)
def a_parameter_that_is_positional_only(project):
    def count(output: str, /):
        return output.count("i")

    return count


@case(CHILDREN)
def objects_changed_in_a_loop(project):
    scorers = {"a": Threshold(), "b": Threshold(0.9)}
    for scorer in scorers.values():
        scorer.threshold = 0.2
    return lambda output: sum(scorer(output) for scorer in scorers.values())


@case(CHILDREN)
def a_changed_setting_of_a_module(project):
    cfg = project.module("cfg", "SETTINGS = {'limit': 100}")
    cfg.SETTINGS["limit"] = 3

    def short(output: str):
        return len(output) <= cfg.SETTINGS["limit"]

    return short


@case(CHILDREN)
def a_function_of_a_module_whose_global_was_set(project):
    checks = project.module("checks", "LIMIT = 100\ndef short(output):\n    return len(output) <= LIMIT")
    checks.LIMIT = 3
    return checks.short


@case(CHILDREN)
def a_patched_helper(project):
    rules = project.module("rules", "def size(t):\n    return 0\ndef check(output):\n    return size(output)")
    project.patch.setattr(rules, "size", lambda text: 2 * len(text))
    return rules.check


@case(CHILDREN)
def a_changed_class_attribute(project):
    shapes = project.module(
        "shapes", "class Rule:\n    unit = 1\n    def of(self, t):\n        return self.unit * len(t)"
    )
    shapes.Rule.unit = 7
    return lambda output: shapes.Rule().of(output)


@case(CHILDREN)
def modules_that_import_each_other(project):
    Path("lib", "right.py").write_text("import left\ndef size(text):\n    return left.UNIT * len(text)")
    project.patch.setitem(sys.modules, "right", None)
    del sys.modules["right"]
    left = project.module("left", "import right\nUNIT = 1\ndef check(output):\n    return right.size(output)")
    left.UNIT = 5
    return left.check


@case(CHILDREN)
def a_cached_function_of_a_changed_module(project):
    source = "import functools\nN = 1\n@functools.cache\ndef size(text):\n    return N * len(text)"
    sizes = project.module("sizes", source)
    sizes.N = 4
    return lambda output: sizes.size(output)


@case(CHILDREN)
def a_model_that_was_fitted_again(project):
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit([[0], [1]], [0, 1])
    model.fit([[0], [1]], [5, 8])
    return lambda output: float(model.predict([[len(output)]])[0])


@case(CHILDREN)
def an_array_changed_in_place(project):
    weights = np.ones(20)
    weights[2] = 9
    return lambda output: float(weights[len(output)])


@case(CHILDREN)
def a_table_to_look_up(project):
    table = pd.Series(range(20)) * 1.5
    return lambda output: float(table[len(output)])


@case(CHILDREN)
def a_dataclass_and_a_pattern(project):
    @dataclass
    class Words:
        pattern: re.Pattern

        def __call__(self, output: str):
            words = []
            for word in self.pattern.findall(output):
                words.append(word)
            return len(words)

    return Words(re.compile("[a-z]+"))


@case(CHILDREN)
def a_result_that_is_filled_from_a_table(project):
    weights = {"no": 3}

    def weighted(output: str):
        result = {"score": weights.get(output, 0)}
        result["score"] += 1
        return result["score"]

    return weighted


@case(CALLER)
def state_changed_through_a_new_list(project):
    seen = []

    def counted(output: str):
        holders = []
        holders.append(seen)
        holders[0].append(output)
        return len(seen)

    return counted


@case(CHILDREN)
def a_function_without_source(project):
    namespace = {"UNIT": 3}
    exec("def typed(output): return UNIT * len(output)", namespace)
    return namespace["typed"]


@case(CHILDREN)
def an_async_object(project):
    class Slow:
        async def __call__(self, output: str):
            await asyncio.sleep(0)
            return len(output)

    return Slow()


@case(CHILDREN)
def a_lambda_that_returns_a_coroutine(project):
    return lambda output: asyncio.sleep(0, len(output))


@case(CHILDREN)
def a_constant_of_a_library_that_was_set(project):
    project.patch.setattr(string, "punctuation", "aeiou")
    return lambda output: sum(letter in string.punctuation for letter in output)


@case(CHILDREN)
def a_variable_of_the_environment(project):
    project.patch.setenv("UNIT", "6")
    return lambda output: int(os.environ["UNIT"]) * len(output)


@case(CALLER)
def a_patched_library(project):
    project.patch.setattr(math, "erf", lambda value: -value)
    return lambda output: math.erf(len(output))


@case(CALLER)
def a_patched_method_of_a_library(project):
    project.patch.setattr(textwrap.TextWrapper, "wrap", lambda self, text: text.split())
    return lambda output: len(textwrap.wrap(output))


@case(CALLER)
def a_module_that_is_imported_in_the_call(project):
    project.module("late", "UNIT = 1").UNIT = 8

    def scaled(output: str):
        import late

        return late.UNIT * len(output)

    return scaled


@case(CALLER)
def a_client_that_was_used_once(project):
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=len(request.content))))
    client.post("http://127.0.0.1/", content="warm")
    return lambda output: client.post("http://127.0.0.1/", content=output).json()


@case(CALLER)
def a_connection_bound_to_its_thread(project):
    database = sqlite3.connect(":memory:")
    return lambda output: database.execute("select length(?)", [output]).fetchone()[0]


@case(CALLER)
def a_lock(project):
    lock = threading.Lock()

    def guarded(output: str):
        with lock:
            return len(output)

    return guarded


@case(CALLER)
def a_mock(project):
    judge = mock.Mock(side_effect=range(100))
    return lambda output: judge(output)


@case(CALLER)
def a_set_of_what_was_seen(project):
    seen = set()

    def repeated(output: str):
        found = output in seen
        seen.add(output)
        return found

    return repeated


@case(CALLER)
def state_changed_through_another_name(project):
    state = {"counts": Counter()}

    def bump(counts, key):
        counts[key] += 1
        return counts[key]

    return lambda output: bump(state["counts"], output)


@case(CALLER)
def a_heap(project):
    heap = []
    return lambda output: heapq.heappush(heap, len(output)) or heap[0]


@case(CALLER)
def an_object_that_counts(project):
    class Running:
        total = 0

        def __call__(self, output: str):
            self.total += len(output)
            return self.total

    return Running()


@case(CALLER)
def an_async_function_that_counts(project):
    calls = 0

    async def counted(output: str):
        nonlocal calls
        await asyncio.sleep(0.001 * (len(output) % 3))
        calls += 1
        return calls

    return counted


@case(CALLER)
def an_iterator(project):
    numbers = itertools.count(5)
    return lambda output: next(numbers)


@case(CALLER)
def a_vocabulary_that_grows(project):
    ids = defaultdict(lambda: len(ids))
    return lambda output: ids[output]


@case(CALLER)
def a_seeded_generator(project):
    generator = np.random.default_rng(1)
    return lambda output: generator.random()


@case(CALLER)
def the_seeded_random_module(project):
    random.seed(3)
    return lambda output: random.random()


@case(CALLER)
def a_cached_value_that_was_changed(project):
    @functools.cache
    def settings():
        return {"unit": 1}

    settings()["unit"] = 4
    return lambda output: settings()["unit"] * len(output)


@case(CALLER)
def a_decimal_context(project):
    project.patch.setattr(decimal.getcontext(), "prec", 2)
    return lambda output: float(decimal.Decimal(len(output)) / 7)


@case(CALLER)
def a_context_variable(project):
    SCALE.set(3)

    async def scaled(output: str):
        return SCALE.get() * len(output)

    return scaled


@case(CALLER)
def a_method_of_a_set_under_its_own_name(project):
    seen = set()
    remember = seen.add
    return lambda output: remember(output) or len(seen)


@case(CALLER)
def a_method_that_is_passed_on(project):
    words = []
    return lambda output: len(list(map(words.append, output.split()))) + len(words)


@case(CALLER)
def a_method_called_through_its_class(project):
    seen = []
    return lambda output: list.append(seen, output) or len(seen)


@case(CALLER)
def a_bucket_by_hash(project):
    return lambda output: hash(output) % 1000


def directly(function):
    outcomes = [function(text) for text in TEXTS]
    return [asyncio.run(each) if inspect.iscoroutine(each) else each for each in outcomes]


def place_of(run, name):
    return CALLER if any("process that started" in text for text in run.caveats.get(name, [])) else CHILDREN


@local_only
@pytest.mark.parametrize("name", CASES)
def test_a_callable_scores_as_a_direct_call_does(store, project, name):
    place, make = CASES[name]
    expected = directly(make(project))
    run = marksheet.run(ROWS, {"use": make(project), "name": "it"})
    results = run.to_pandas().astype({"id": int}).sort_values("id")
    assert results["error"].dropna().tolist() == []
    assert results["score"].tolist() == expected
    assert place_of(run, "it") == place, run.caveats


@local_only
@pytest.mark.parametrize(
    "make",
    [
        *(a_partial, a_changed_setting_of_a_module, a_client_that_was_used_once, a_connection_bound_to_its_thread),
        *(an_object_that_counts, an_async_object, a_context_variable),
    ],
)
def test_a_task_gives_what_a_direct_call_does(store, project, make):
    expected = directly(make(project))
    marksheet.run(ROWS, lambda *, made: float(made), task=make(project), output_field="made")
    assert Dataset.get("dataframe").get_dataframe(max_rows=None)["made"].tolist() == expected


@local_only
def test_a_frame_callable_gets_the_whole_selection(store):
    lock = threading.Lock()
    sent, kept = (lambda df: df["output"].duplicated()), (lambda df: lock and df["output"].duplicated())
    results = marksheet.run(ROWS, [sent, kept]).to_pandas()
    assert results["score"].tolist() == pd.Series(TEXTS).duplicated().tolist() * 2


@local_only
def test_a_task_in_the_caller_runs_many_calls_at_once(store):
    barrier = threading.Barrier(4, timeout=30)
    run = marksheet.run(ROWS[:4], "length text=@made", task=lambda output: str(barrier.wait()), output_field="made")
    assert run.calls()["error"].isna().all()


@local_only
def test_a_call_in_the_caller_that_hangs_or_raises_costs_its_row(store):
    seen = []

    def fragile(output: str):
        seen.append(output)
        time.sleep(60 * (output == "x"))
        return 1 / (len(output) - 2)

    errors = marksheet.run(ROWS[:8], {"use": fragile, "timeout": 0.5}).to_pandas()["error"]
    assert seen == TEXTS[:8] and errors.notna().tolist() == [text in ("x", "no") for text in seen]
    assert "time limit" in errors[5] and "ZeroDivisionError" in errors[1] and "in fragile" in errors[1]


@local_only
def test_an_interrupt_reaches_the_caller_and_the_run_can_go_on(store):
    interrupts, seen = [KeyboardInterrupt], []

    def once(output: str):
        if output == "x" and interrupts:
            raise interrupts.pop()
        seen.append(output)
        return len(seen)

    with pytest.raises(KeyboardInterrupt):
        marksheet.run(ROWS, once)
    [run] = Run.list()
    with pytest.raises(JobFailedException, match="interrupted"):
        run.wait()
    assert run.resume().to_pandas()["score"].tolist() == list(range(1, 41)) and seen == TEXTS


@local_only
def test_code_that_is_not_stored_runs_again_only_where_it_is_held(store):
    scorer = Threshold(None)
    run = marksheet.run(ROWS, {"use": lambda output: output != "x" or scorer(output), "name": "it"}, dataset="texts")
    assert "Its code is not stored" in run.caveats["it"][0]
    assert cli_json("show", str(run.uid))["caveats"] == run.caveats
    for again in (lambda: marksheet.run("texts"), lambda: run.resume(retry_errors=True, sync=False)):
        with pytest.raises(ValueError, match="'it' ran live"):
            again()
    with marksheet.connect(store), pytest.raises(ValueError, match="Resume it from that program"):
        Run.get(run.uid).resume(retry_errors=True)
    assert run.resume(retry_errors=True).summary()["errors"].tolist() == [5]
    assert Run.list() == [run]


@local_only
def test_code_that_is_all_source_runs_again_as_it_was(store, project):
    function = a_changed_setting_of_a_module(project)
    first = marksheet.run(ROWS, function, dataset="texts")
    sys.modules["cfg"].SETTINGS["limit"] = 50
    assert first.caveats == {}
    assert marksheet.run("texts").summary()["mean"].tolist() == [15 / 40]
    assert marksheet.run("texts", function).summary()["mean"].tolist() == [1]


@local_only
def test_a_preview_takes_any_callable(dataset):
    lock = threading.Lock()
    for function in (lambda *, response: len(response), lambda *, response: lock and len(response)):
        assert dataset.preview(function, "train")["score"].tolist() == [21, 3, 23]


@pytest.mark.parametrize(("store", "remedy"), [("sqlite", "sync=False"), ("server", "local store")], indirect=["store"])
def test_work_elsewhere_refuses_what_cannot_be_stored(store, remedy):
    scorer, seen = Threshold(), set()

    def judged(output: str):
        return scorer(output)

    def repeated(output: str):
        return seen.add(output) or len(seen)

    def aliased(output: str):
        known = seen
        return known.add(output) or len(known)

    for function, name in [(judged, "scorer"), (repeated, "seen"), (aliased, "seen")]:
        with pytest.raises(ValueError, match=f"`{name}` cannot be stored.*{remedy}"):
            marksheet.run(ROWS, function, sync=store.startswith("http"))
    assert Run.list() == []


@local_only
def test_no_credential_reaches_the_store(store, criteria, benchmark):
    word = "".join(reversed("2retnuh"))
    Path("config.json").write_text(json.dumps({"limit": 3, "db": {"login": word}}))
    config = json.loads(Path("config.json").read_text())

    def evaluate(response: str):
        return len(response) > config["limit"]

    evaluator = CodeEvaluator.create(criteria.uid, evaluate)
    assert evaluator.preview("train")["score"].tolist() == [1, 0, 1]
    benchmark.export_config("exported.json")

    def evaluate(response: str):
        return len(response) > len(config)

    with pytest.raises(ValueError, match=r"`config` cannot be stored.*credential") as refusal:
        evaluator.update("whole", evaluate)

    def login(output: str):
        return len(config["db"]["login"])

    assert marksheet.run(ROWS, login).summary()["mean"].tolist() == [7]
    files = [Path("exported.json"), *Path(store).parent.iterdir()]
    assert not any(word.encode() in file.read_bytes() for file in files) and word not in str(refusal.value)


@local_only
@pytest.mark.parametrize("entry", ["db", "pin"])
def test_a_credential_that_the_function_reads_is_refused(criteria, entry):
    Path("config.json").write_text(json.dumps({"db": "".join(reversed("2retnuh")), "pin": 4711}))
    config = json.loads(Path("config.json").read_text())

    def evaluate(response: str):
        return httpx.BasicAuth("me", config["db"]) is None

    if entry == "pin":

        def evaluate(response: str):
            return str(config["pin"]) in response

    with pytest.raises(ValueError, match=rf"`config_{entry}` cannot be stored.*credential"):
        CodeEvaluator.create(criteria.uid, evaluate)


@pytest.mark.parametrize("store", ["sqlite", "server"], indirect=True)
def test_a_table_that_is_only_read_is_stored_beside_helpers_that_change_their_arguments(store):
    stop = {"no", "is"}

    def tidy(words):
        words.sort()
        return [word.partition(",")[0] for word in words]

    def kept(output: str):
        return sum(word not in stop for word in tidy(output.split()))

    run = marksheet.run(ROWS[:2], kept, sync=False).wait()
    assert run.to_pandas()["score"].tolist() == [2, 0]


@local_only
def test_the_time_zone_is_the_callers(store):
    marksheet.run(ROWS[:1], lambda output: 1)
    try:
        with mock.patch.dict(os.environ, TZ="JST-9"):
            time.tzset()
            assert marksheet.run(ROWS[:1], lambda output: time.localtime(0).tm_hour).to_pandas()["score"][0] == 9
    finally:
        time.tzset()


@pytest.mark.parametrize("store", ["sqlite", "postgresql"], indirect=True)
def test_the_page_and_graphql_say_what_was_given_up(store, project, tmp_path):
    run = marksheet.run(ROWS, a_set_of_what_was_seen(project))
    assert run.summary()["mean"].tolist() == [34 / 40]
    with serving(store, tmp_path) as server, server.http() as http:
        page = http.get(f"/runs/{run.uid}").text
        query = "{ runs { edges { node { executions { caveats } } } } }"
        [edge] = http.post("/graphql", json={"query": query}).json()["data"]["runs"]["edges"]
    assert "may change `seen`" in page and "Its code is not stored" in page
    assert edge["node"]["executions"] == [{"caveats": run.caveats["repeated"]}]


@local_only
def test_a_helper_found_through_sys_path_is_part_of_the_version(store):
    Path("checks").mkdir()
    Path("shared").mkdir()
    Path("shared/sizes_helper.py").write_text("UNIT = 2")
    Path("checks/size.py").write_text(
        "import pathlib, sys\nROOT = pathlib.Path(__file__).resolve().parents[1]\n"
        "sys.path.insert(0, str(ROOT / 'shared'))\nimport sizes_helper\n"
        "def evaluate(output):\n    return sizes_helper.UNIT"
    )
    marksheet.run(ROWS[:1], "checks/size.py", dataset="texts")
    Path("shared/sizes_helper.py").write_text("UNIT = 300")
    assert marksheet.run("texts").summary()["mean"].tolist() == [2]
    assert marksheet.run("texts", "checks/size.py").summary()["mean"].tolist() == [300]
    assert Dataset.get("texts").list_evaluators()[0].get_versions() == ["v1", "v2"]
