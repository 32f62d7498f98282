"""Several runs in one table."""

import time

import numpy as np
import pytest
from judges.provider import CALL_COST, PRICES, Says, providing
from scipy.stats import binomtest
from scoring import builtin, code, score
from support import cli, cli_json

import marksheet
from marksheet.client.standings import measures
from marksheet.model.analysis import Gate, Matching
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Message
from marksheet.model.generation import Generation
from marksheet.model.judges import Connection, Spending
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Application, Until
from marksheet.stats.ranking import Entrant, places

MATCH = builtin("exact_match", "check")
GRADE = code("def evaluate(actual, expected):\n    assert actual != 'crash'\n    return actual == expected")


def quiz(wrong=(), crash=(), count=60):
    return [
        {"id": f"q{n}", "question": f"What is number {n}?", "expected": str(n), "task": n // 10}
        | {"actual": "crash" if n in crash else "no idea" if n in wrong else str(n)}
        for n in range(count)
    ]


def run(service, rows, *specs, **options):
    return score(service, rows, *specs or [MATCH], **options)[0].id


def marks(found, name="check"):
    return [each.score(name) and each.score(name).rank for each in found.runs]


@pytest.mark.parametrize("kind", ["passes", "numbers", "trials"])
def test_equal_runs_are_told_apart_at_most_one_time_in_twenty(kind):
    """Allowing only for the five tests against the best tells these apart about one time in ten."""
    random, units = np.random.default_rng(0), np.arange(200) // 4 if kind == "trials" else None

    def apart():
        if kind == "numbers":
            scores = random.normal(size=(6, 200)) + random.normal(size=200)
        else:
            chance = random.beta(2, 2, 200) if units is None else random.beta(0.5, 0.5, (6, 50))[:, units]
            scores = (random.random((6, 200)) < chance).astype(float)
        found = places([Entrant(each, units) for each in scores], kind != "numbers", "MAXIMIZE")
        return any(each.rank == "behind" for each in found)

    assert sum(apart() for _ in range(1000)) <= 50


def test_runs_that_beat_one_another_in_a_ring_have_no_best():
    scores = (np.repeat(np.roll([1, 0, np.nan], turn), 30) for turn in range(3))
    assert [each.rank for each in places([*map(Entrant, scores)], True, "MAXIMIZE")] == [None] * 3


def test_the_best_is_marked_and_p_allows_for_every_pair(local):
    ids = [run(local, quiz(range(wrong))) for wrong in (30, 2, 8, 3)]
    found = local.analysis.standings(ids)
    assert marks(found) == ["behind", "best", "tied", "tied"]
    weak, _, near, _ = (each.scores[0] for each in found.runs)
    assert (weak.mean, weak.paired, weak.difference) == (0.5, 60, pytest.approx(-28 / 60))
    assert weak.ci == pytest.approx(tuple(binomtest(30, 60).proportion_ci(method="wilson")), abs=0.01)
    # Holm's steps over six pairs. Alone, six rows that all got worse are enough.
    assert (weak.p, near.p) == pytest.approx((6 * binomtest(0, 28).pvalue, 5 * binomtest(0, 6).pvalue))
    assert marks(local.analysis.standings(ids[1:3])) == ["best", "behind"]
    # The thirty rows that it gets wrong are three cases.
    trials = local.analysis.standings(ids, Matching(trial_of="task"))
    assert marks(trials) == ["tied", "best", "tied", "tied"] and trials.runs[0].scores[0].ci[0] < 0.2
    with pytest.raises(InvalidInput, match="given twice"):
        local.analysis.standings([ids[0], str(ids[0])])


def test_errors_and_easy_rows_do_not_make_a_run_the_best(local):
    steady, crashing = run(local, quiz(range(50, 60)), GRADE), run(local, quiz(crash=range(30, 60)), GRADE)
    easy = run(local, quiz([0]), GRADE, selection=Selection(rows=20))
    found = local.analysis.standings([easy, crashing, steady])
    assert [(each.scores[0].mean, each.errors) for each in found.runs] == [(0.95, 0), (1, 30), (50 / 60, 0)]
    assert marks(found) == ["tied", "behind", "best"]
    assert "worst possible score" in found.notes[0] and "as few as 20" in found.notes[1]
    case = local.analysis.side_by_side([easy, crashing, steady], 1, "check")
    assert (case.total, [row and row.datapoint["actual"] for row in case.rows]) == (31, [None, "crash", "30"])


def test_each_series_has_its_own_best_even_beside_one_that_failed(local):
    def length(name, direction):
        output = OutputConfig("continuous", direction=direction)
        return code("def evaluate(actual: str):\n    return len(actual)", name, output)

    broken = code("def evaluate(actual: str):\n    raise OSError", "broken")
    specs = MATCH, length("short", "MINIMIZE"), length("long", "MAXIMIZE"), length("any", "NONE"), broken
    ids = [run(local, quiz(), *specs), run(local, quiz(range(40)), *specs), run(local, quiz())]
    found = local.analysis.standings(ids)
    assert [marks(found, spec.name) for spec in specs] == [
        ["best", "behind", "best"],
        ["best", "behind", None],
        ["behind", "best", None],
        [None, None, None],
        [None, None, None],
    ]


def test_only_the_same_cases_count(local):
    first = run(local, quiz())
    rewritten = [row | {"expected": "new"} if n < 20 else row for n, row in enumerate(quiz())]
    found = local.analysis.standings([first, run(local, rewritten[::-1])])
    assert marks(found) == ["best", "best"] and found.runs[1].scores[0].paired == 40
    other = run(local, [row | {"id": f"other {row['id']}"} for row in quiz(range(20))])
    with pytest.raises(InvalidInput, match="share no id"):
        local.analysis.standings([first, other])
    unmarked = local.analysis.standings([first, other], must_pair=False)
    assert marks(unmarked) == [None, None] and "--pair-by" in unmarked.notes[0]
    assert marks(local.analysis.standings([first, other], Matching(("question",)))) == ["best", "behind"]


def test_runs_with_different_numbers_of_trials_count_each_case_once(local):
    def tried(wrong, rows=None, **options):
        task = Application(Code(f"def evaluate(expected: str):\n    return expected * (int(expected) >= {wrong})"))
        return run(local, rows, builtin("exact_match", "check", actual="output"), task=task, **options)

    # Four cases prove nothing, however often each is tried.
    ids = [tried(0, quiz(count=20), trials=5), tried(4, trials=5), tried(15)]
    assert marks(local.analysis.standings(ids)) == ["best", "tied", "behind"]


def test_the_cache_makes_no_variant_look_free_or_instant(local):
    def slowly(call):
        time.sleep(0.05)
        return Says("1")

    def started(rows=None, **options):
        task = Application(Generation("mock/m", (Message("user", "{question}"),)), output_field="actual")
        return run(local, rows, task=task, **options)

    with providing() as provider:
        local.judges.set_connection(Connection("mock", "openai", provider.url, **PRICES))
        provider.script = slowly
        ids = [started(quiz(count=4)), started(), run(local, None, selection=Selection(outputs_of=1))]
        stopped = started(spending=Spending(cache=False, max_calls=2))
    found = local.analysis.standings([*ids, stopped])
    assert marks(found) == ["best", "best", "best", None]
    assert [each.spent for each in found.runs] == pytest.approx([4 * CALL_COST, 0, 0, 2 * CALL_COST])
    assert [each.cost for each in found.runs] == pytest.approx([4 * CALL_COST] * 3 + [2 * CALL_COST])
    assert [each.cost_per_row for each in found.runs] == pytest.approx([CALL_COST] * 4)
    assert all(each.latency.median >= 0.05 for each in found.runs)


def test_the_command_and_the_sdk_show_the_table(local, tmp_path, monkeypatch):
    monkeypatch.setenv("MARKSHEET_URL", str(tmp_path / "local.db"))
    for name, wrong in (("weak", 30), ("a | b", 2), ("close", 3)):
        run(local, quiz(range(wrong)), builtin("exact_match"), name=name)
    for form in ((), ("--markdown",)):
        lines = cli("compare", "weak", 2, "close", *form).stdout.splitlines()
        for words in (("weak", "50.0%", "behind"), ("| b", "96.7%", "best"), ("close", "95.0%", "tied")):
            assert any(all(word in line for word in words) for line in lines)
    assert [each["name"] for each in cli_json("compare", 3, 1, "--table")["runs"]] == ["close", "weak"]
    assert any("weak" in line and "50.0%" in line for line in cli("runs").stdout.splitlines())
    with marksheet.connect(str(tmp_path / "local.db")):
        table = marksheet.compare([marksheet.Run.get(1), 2, "close"])
        assert table.summary().loc["exact_match", "rank"].to_dict() == {1: "behind", 2: "best", 3: "tied"}
        assert table.best().name == "a | b"


def test_no_run_is_best_while_one_that_stopped_early_leads(local):
    weak, fair, perfect = (run(local, quiz(range(wrong))) for wrong in (50, 30, 0))
    early = run(local, quiz(range(1)), until=Until([Gate("check", min=0.5)]))
    found = local.analysis.standings([weak, fair, early])
    assert marks(found) == ["behind", None, None] and f"run {early} scored better so far" in found.notes[-1]
    assert measures(found)["Rows"] == ["60", "60", f"{found.runs[2].scores[0].scored} of 60"]
    assert marks(local.analysis.standings([fair, early, perfect])) == ["behind", None, "best"]
