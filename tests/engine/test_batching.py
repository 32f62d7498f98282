"""A frame function gives through Marksheet what it gives when it is called on the whole frame."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from frame_functions import LOCAL, WHOLE, source
from old_stores import restore
from scoring import code, column, finish, records, score, upload
from support import cli, cli_json, write_jsonl

import marksheet
from marksheet.client import scoring
from marksheet.engine.runs.batching import batching_of
from marksheet.evaluators.code.locality import allowed
from marksheet.evaluators.scorer import Plan
from marksheet.model.datasets import UID, Field
from marksheet.model.evaluators import Code, Module
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Application, Batching, RunRequest
from marksheet.service import Service

TEXTS = ["a", "b c", "The AAB c d e f", "[1, 2]", "", " A "]
ROWS = [
    {
        "id": f"r{n}",
        "parent": f"r{n * 7 % 130}",
        "n": 10_000 if n == 40 else n,
        "size": 3,
        "x": None if n % 9 == 0 else n / 7,
        "ok": n % 3 == 0,
        "maybe": None if 60 < n < 70 else n % 6,
        "response": TEXTS[n * n % 11 % 6],
        "gold": TEXTS[n % 2],
        "patchy": None if n > 80 else TEXTS[n % 6],
        "meta": {"k": n} if n % 4 else None,
    }
    for n in range(100)
]
NUMBERS = [{"n": n} for n in range(6)]


def as_frame(rows):
    frame = pd.DataFrame(rows).astype({"maybe": "Int64"})
    return frame.set_axis(pd.MultiIndex.from_arrays([frame.id], names=[UID]))


def plainly(series):
    return [None if value is pd.NA or value != value else value for value in series.tolist()]


def directly(text, frame):
    """Each row's score and rationale."""
    names = {"pd": pd, "np": np}
    exec(source(text), names)
    result = names["evaluate"](frame.copy())
    result = result.to_frame("score") if isinstance(result, pd.Series) else result
    notes = plainly(result["rationale"].astype("str")) if "rationale" in result else [None] * len(result)
    return list(zip(plainly(result["score"]), notes))


def decided(text, mapping=InputMapping(), **settings):
    kinds = {"n": "int", "x": "float gap", "ok": "bool", "maybe": "int gap", "patchy": "text gap", "meta": "object gap"}
    fields = {name: Field(frozenset(kinds.get(name, "text").split())) for name in ROWS[0]}
    return batching_of(Plan(Code(source(text), **settings), mapping, OutputConfig(), fields))


@pytest.mark.parametrize(("functions", "scope"), [(LOCAL, "rows"), (WHOLE, "whole")], ids=["local", "whole"])
def test_every_function_gives_what_a_direct_call_gives(local, monkeypatch, functions, scope):
    monkeypatch.setattr("marksheet.model.limits.BLOCK_BYTES", 4000)
    run, results = score(local, ROWS, *(code(source(text), name) for name, text in functions.items()))
    assert len(list(local.datasets.blocks("data"))) > 3
    assert {each.name: each.batching.scope for each in run.executions} == dict.fromkeys(functions, scope)
    for name, text in functions.items():
        found = [(each["score"], each["rationale"]) for each in results if each["evaluator"] == name]
        assert found == directly(text, as_frame(ROWS)), name
    assert not any(column(results, "error"))


STEPS = """
{0}.str.len() | {0}.str.lower() | {0}.str.split() | {0}.str.contains('a') | {0}.str.isdigit() | {0}.str[:2]
| {0}.str.startswith('a', na=True) | {0}.str.count('a') | {0}.str.find('c') | {0}.str.findall('a')
| {0}.str.casefold() | {0}.str.replace('a', 'b', regex=True) | {0}.str.normalize('NFC') | {0}.str.fullmatch('a')
| {0}.str.split().str[1] | {0}.astype(str) | {0}.astype(int) | {0}.astype(float) | {0}.astype(bool) | {0}.isna()
| {0}.fillna(0) | {0}.fillna('x') | {0}.fillna(0.5) | {0}.abs() | {0}.round(1) | {0}.clip(1, 2.5)
| {0}.clip(upper=2) | {0}.where({1}) | {0}.where(df.ok, {1}) | {0}.mask(df.ok, 0.5) | {0}.where(df.ok)
| {0}.isin([1, 'a', None]) | {0}.between(1, 3) | ({0} > 1) | ({0} == 'a') | ({0} != {1}) | ({0} + {1})
| ({0} - {1}) | ({0} * {1}) | ({0} / {1}) | ({0} // {1}) | ({0} % 2) | ({0} * 2.0) | ({0} & {1}) | (~{0}) | (-{0})
| {0}.map(str) | {0}.map(len) | {0}.map(lambda v: v) | {0}.map(lambda v: v or None) | {0}.map(lambda v: not v)
| {0}.apply(lambda v: 1 if v else 0.5) | {0}.apply(lambda v: 'y' if v else None) | {0}.map({{1: 2, 'a': 3}})
| pd.Series([repr(v) for v in {0}], df.index) | pd.Series(np.where(df.ok, {0}, {1}), df.index)
| pd.Series(np.where({0}, 'y', None), df.index) | pd.Series({0}.tolist(), df.index)
| pd.Series({0}.values, df.index) | df.assign(z={0}).apply(lambda row: repr(row.z), axis=1)
| df[['n']].assign(z={0}).apply(lambda row: repr(row.n), axis=1) | {0}.where(df.ok, 0) | {0}.str.strip()
| {0}.str.match("a") | {0}.str.removeprefix("a") | {0}.str.title() | {0}.str.endswith("a") | {0}.str.islower()
| {0}.str.replace("(?=a)", "b", regex=True) | {0}.str.count("(?=a)") | {0}.str.contains("(?=a)")
"""


def test_whatever_is_proved_gives_each_row_the_same_alone_as_among_the_rest():
    """Each step is tried on each kind of column that steps can make, with pandas itself as the reference."""
    frame = as_frame([ROWS[n] for n in (0, 2, 63, 82, 90)])
    batches = [[0, 1, 2, 3, 4], [0], [1], [2], [3, 4]]
    frames = [frame.iloc[rows] for rows in batches]
    waiting = [f"df.{name}" for name in ("n", "x", "ok", "maybe", "response", "patchy", "meta")]
    seen, proved = set(), 0
    for first, step in ((first, step.strip()) for first in waiting for step in STEPS.split("|")):
        others = [first, "df.n", "df.x", "df.ok", "df.patchy", "df.patchy.str.len()"][: 6 if "{1}" in step else 1]
        for text in (step.format(first, other) for other in others):
            if decided(text).scope == "whole":
                continue
            compiled = compile(text, "", "eval")
            with warnings.catch_warnings(action="ignore"):
                try:
                    together = eval(compiled, {"pd": pd, "np": np, "df": frame})
                except (TypeError, ValueError):
                    continue
                apart = [eval(compiled, {"pd": pd, "np": np, "df": each}) for each in frames[1:]]
            printable = decided(f"df.assign(score=1, rationale={text})").scope == "rows"
            for rows, result in zip(batches[1:], apart):
                assert plainly(result) == plainly(together.iloc[rows]), text
                assert not printable or plainly(result.astype("str")) == plainly(together.astype("str").iloc[rows]), (
                    text
                )
            proved += 1
            if (kind := (printable, together.hasnans, *(repr(each.dtype) for each in (together, *apart)))) not in seen:
                seen.add(kind)
                waiting.append(text)
    assert proved > 500


def test_no_attribute_of_pandas_is_taken_for_a_field():
    assert not list(filter(allowed.is_field_attribute, dir(pd.DataFrame) + dir(pd.Series)))


def test_the_reason_names_what_could_not_be_proved():
    assert decided("df.n.rank() > 1") == Batching("whole", "`df.n.rank()` (line 2) is not known to keep rows apart")
    assert decided("df.n.rank()", scope="rows") == Batching("rows", "its scope is rows", declared=True)
    assert "your module re," in decided("df.n", modules={"re": Module("re.py", "")}).reason
    assert decided("df.n" + " + 1" * 1500).scope == "whole"
    assert batching_of(Plan(Code("def evaluate(n: int): ..."), InputMapping(), OutputConfig(), {})) is None


def test_mapped_inputs_take_part_in_the_proof():
    text = "def evaluate(df, limit=3): return df.text.str.len() > limit"
    assert decided(text, InputMapping({"limit": 5}, {"text": "response"})).scope == "rows"
    assert decided(text, InputMapping({"limit": [1, 2]}, {"text": "response"})).scope == "whole"
    assert decided(text, InputMapping({}, {"text": "meta.k"})).scope == "whole"


@pytest.mark.parametrize("file", ["benchmarks/length_check.py:evaluate", "examples/checks.py:concise"])
def test_the_shipped_functions_get_batches(file):
    path, function = file.split(":")
    text = (Path(__file__).parents[2] / path).read_text().replace('"response"', '"patchy"')
    assert decided(text, function=function).scope == "rows"


def test_a_proved_function_gets_batches_and_a_bad_row_costs_one_row(local, small_blocks):
    rows = [{"n": n} for n in range(300)]
    _, results = score(local, rows, code("def evaluate(df): return df.n.map(lambda n: 1 / (n - 120))"))
    assert column(results, "score") == [None if n == 120 else 1 / (n - 120) for n in range(300)]


def test_a_long_whole_call_says_once_what_gives_progress(local, monkeypatch):
    monkeypatch.setattr(scoring, "LONG_CALL_SECONDS", 0.1)
    text = "import os, time\ndef evaluate(df):\n    while not os.path.exists('said'): time.sleep(0.01)\n    return df.n"
    progress, notes = scoring.Progress(), []
    progress.seconds, progress.noted = 0.05, lambda note: (notes.append(note), Path("said").touch())
    specs = code(text, "auto", timeout=5), code(text, "declared", scope="whole")
    scoring.follow(local, scoring.start(local, RunRequest("data", upload(local, NUMBERS).id, specs)), progress)
    (note,) = notes
    assert note.startswith("auto: All rows in one call") and "set scope=rows for progress and flat memory" in note


def test_the_command_shows_which_way_was_taken():
    Path("own.py").write_text(source("df.n > 2"))
    Path("ranked.py").write_text(source("df.n.rank()"))
    shown = cli("run", write_jsonl("rows.jsonl", NUMBERS), "-e", "own.py", "-e", "ranked.py").stdout
    assert "Rows in batches: its source" in shown and "All rows in one call: `df.n.rank()` (line 2)" in shown
    assert [each["batching"]["scope"] for each in cli_json("show", 1)["evaluators"]] == ["rows", "whole"]


def test_the_sdk_proves_a_captured_function_and_gives_a_live_one_all_rows():
    def length(df: pd.DataFrame) -> pd.DataFrame:
        results = pd.DataFrame(index=df.index)
        results["score"] = df["response"].str.len() > 10
        return results

    class Ranks:
        def __call__(self, df):
            return df.n.rank()

    run = marksheet.run(ROWS, [length, Ranks()])
    assert run.summary()["scope"].tolist() == ["rows", "whole"]
    assert run.summary()["mean"].tolist() == [sum(len(row["response"]) > 10 for row in ROWS) / 100, 50.5]


def test_rows_whose_task_failed_are_left_out_and_a_retry_scores_all_afresh(local):
    task = "import os\ndef task(n):\n    assert n != 2 or os.path.exists('mended')\n    return 'x' * n"
    ranks = code("def evaluate(df): return df.output.map(len).rank()")
    run, results = score(local, NUMBERS, ranks, task=Application(Code(task, "task")))
    assert column(results, "score") == [1, 2, None, 3, 4, 5] and "The task failed" in results[2]["error"]
    Path("mended").touch()
    run = finish(local, local.runs.resume(run.id, retry_errors=True))
    assert column(records(local, run), "score") == [1, 2, 3, 4, 5, 6]
    assert (run.executions[0].summary.scored, run.executions[0].summary.mean) == (6, 3.5)


def test_resuming_a_run_of_format_1_replaces_the_scores_that_batches_got_wrong(url):
    """The release of format 1 wrote this store, and was killed while it scored 2,000 rows in batches.

    Row n has the id `rN` and the parent `r(N + 1001)`. `known` is `df.parent.isin(df.id)`, and `even` is proved.
    """
    restore("0001", url, packed=Path(__file__).with_name("format_1_frames.db.gz"))
    with Service.open(url) as service:
        before = records(service, run := service.runs.get(1))
        assert all(0 < each.summary.done < 2000 for each in run.executions)
        assert {each["score"] for each in before if each["evaluator"] == "known"} == {0}
        run = finish(service, service.runs.resume(run.id))
        assert column(records(service, run), "score") == [n < 999 for n in range(2000)] + [1, 0] * 1000
        found = [(each.batching.scope, each.summary.scored, each.summary.mean) for each in run.executions]
        assert found == [("whole", 2000, pytest.approx(0.4995)), ("rows", 2000, pytest.approx(0.5))]
