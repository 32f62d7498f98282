"""Where failures gather: planted causes are found, noise gives nothing, and a group's rule gives its rows."""

import random

import numpy as np
import pytest
from scipy.stats import fisher_exact
from scoring import builtin, code, score

from marksheet.datasets.rows import Rows
from marksheet.evaluators.rules import Matcher
from marksheet.model.analysis import Matching
from marksheet.model.errors import InvalidInput
from marksheet.model.rules import parse_rule
from marksheet.service.explaining.groups import Search
from marksheet.service.views import VersionView
from marksheet.stats.exact import fisher
from marksheet.stats.gathering import Evidence

WORDS = [f"w{number}" for number in range(60)]
MATCH = builtin("exact_match")
CAUSES = {
    'topic == "tax"': lambda row: row["topic"] == "tax",
    'meta.user["a plan"] == json"say \\"pro\\""': lambda row: row["meta"]["user"]["a plan"] == 'say "pro"',
    "turns >= 7": lambda row: row["turns"] >= 7,
    'question mentions "refund"': lambda row: "Refund" in row["question"],
    "length(files) >= 3": lambda row: len(row["files"]) >= 3,
    'calls[*].name == "find"': lambda row: {"name": "find"} in row["calls"],
    'lang == "de" and paid == true': lambda row: row["lang"] == "de" and row["paid"],
}


def rows_of(count, seed=0):
    draw = random.Random(seed)
    return [
        {
            "id": f"r{number}",
            "topic": draw.choice(["tax", "law", "art", "sport"]),
            "lang": draw.choice(["de", "en"]),
            "paid": draw.random() < 0.5,
            "turns": draw.randint(1, 8),
            "weight": draw.random(),
            "files": [0] * draw.randint(0, 3),
            "calls": [{"name": name} for name in ("find", "send") if draw.random() < 0.25],
            "meta": {"user": {"a plan": draw.choice(['say "pro"', "a", "b", "c"])}},
            "question": " ".join(
                [*draw.sample(WORDS, draw.randint(3, 9)), draw.choice(["Refund?", "refunded", "", "x"])]
            ),
            "expected": "yes",
        }
        for number in range(count)
    ]


def answered(rows, cause, seed=1):
    draw = random.Random(seed)
    return [row | {"actual": "no" if draw.random() < (0.5 if cause(row) else 0.1) else "yes"} for row in rows]


def test_each_kind_of_cause_comes_first_and_its_rule_gives_its_rows(local):
    rows = rows_of(2000)
    for number, cause in enumerate(CAUSES.values()):
        for row, one in zip(rows, answered(rows, cause, number)):
            row.setdefault("out", {})[f"a{number}"] = one["actual"]
    rows[0]["out"] = {}
    specs = [builtin("exact_match", f"e{number}", actual=f"out.a{number}") for number in range(len(CAUSES))]
    run, _ = score(local, rows, *specs)
    for number, (rule, cause) in enumerate(CAUSES.items()):
        found = local.analysis.explain(run.id, f"e{number}")
        first, members = found.groups[0], [row for row in rows if cause(row)]
        assert set(first.rule.split(" and ")) == set(rule.split(" and "))
        assert (first.rows, first.failed) == (len(members), [r["out"].get(f"a{number}") for r in members].count("no"))
        assert (found.counted, found.left_out) == (1999, [f"out.a{number}"])
        assert all(cause(rows[each.position]) for each in first.examples)
        made = local.slices.create("data", f"s{number}", rule=parse_rule(first.rule))
        assert local.slices.ids(made.id) == [row["id"] for row in members]


class InMemory(VersionView):
    """Rows that many sets of results can be tried on, without a run for each."""

    def __init__(self, rows):
        self.rows = Rows.of_objects(rows)
        self.version = type("Version", (), {"fields": dict.fromkeys(rows[0])})

    def batches(self, names):
        return [self.rows]

    def rules(self, failed, units=None):
        search = Search(self, np.arange(len(failed)), Evidence(failed, units), (), ())
        search._rows = self.rows.take
        return [rule.text for rule, _ in search.groups()]


def test_a_planted_cause_is_first_in_95_percent_of_seeds_and_noise_gives_a_group_in_5():
    rows = [{name: row[name] for name in ("topic", "lang", "turns", "weight", "question")} for row in rows_of(2000)]
    view, rates = InMemory(rows), np.array([0.5 if row["topic"] == "tax" else 0.1 for row in rows])
    draws = np.random.default_rng(0).random((40, 2000))
    assert sum(view.rules(each < rates) == ['topic == "tax"'] for each in draws[:20]) >= 19
    assert sum(bool(view.rules(each < 0.2)) for each in draws) <= 2


def test_trials_of_a_case_are_not_taken_for_confirmation():
    view, units = InMemory([row for row in rows_of(60) for _ in range(8)]), np.repeat(np.arange(60), 8)
    draws = [(each < 0.3)[units] for each in np.random.default_rng(0).random((20, 60))]
    assert sum(bool(view.rules(each, units)) for each in draws) <= 1
    assert all(view.rules(each) for each in draws[:3])
    one, other = Evidence(draws[0], units).halves()
    assert not set(units[one]) & set(units[other])


def test_undeclared_trials_are_refused(local):
    cases = answered(rows_of(400), lambda row: row["topic"] == "tax")
    rows = [row | {"id": f"{row['id']}-{n}", "case": row["id"], "trial": n} for row in cases for n in range(2)]
    run, _ = score(local, rows, MATCH)
    with pytest.raises(InvalidInput, match="repeated trials"):
        local.analysis.explain(run.id)
    (group,) = local.analysis.explain(run.id, matching=Matching(trial_of="case")).groups
    assert (group.rule, group.cases) == ('topic == "tax"', sum(row["topic"] == "tax" for row in cases))


def test_regressions_are_counted_among_the_rows_that_had_passed(local):
    rows = rows_of(1500)
    before = [row | {"actual": "no" if row["topic"] == "law" else "yes"} for row in rows]
    after = [
        old if old["actual"] == "no" else new for old, new in zip(before, answered(rows, lambda r: r["turns"] >= 7))
    ]
    base, new = score(local, before, MATCH)[0], score(local, after[::-1], MATCH)[0]
    found = local.analysis.explain(new.id, against=base.id)
    assert [each.rule for each in found.groups] == ["turns >= 7"]
    assert found.groups[0].failed == sum(r["turns"] >= 7 and r["actual"] == "no" and r["topic"] != "law" for r in after)
    assert found.failed == local.analysis.compare(base.id, new.id).evaluators[0].regressed
    assert local.analysis.explain(base.id).groups[0].rule == 'topic == "law"'


def test_lengths_that_go_together_are_one_group_and_the_baselines_output_is_none(local):
    draw, rows = random.Random(0), []
    for _ in range(2500):
        size, notes = draw.random(), draw.randrange(100)
        row = {name: "x" * int(200 * size + 120 * draw.random()) for name in ("question", "context")}
        fails = draw.random() < 0.6 * size + 0.35 * (notes >= 70)
        old = draw.choice(["yes", "YES"]) if fails else "yes"
        rows.append(row | {"notes": "n" * notes, "expected": "yes", "old": old, "new": "no" if fails else "yes"})
    source = "def evaluate(said, expected): return said.lower() == expected"
    base, new = (score(local, rows, code(source, paths={"said": field}))[0] for field in ("old", "new"))
    found = local.analysis.explain(new.id, against=base.id)
    about = {each.rule.split()[0] for each in found.groups}
    assert sorted(found.left_out) == ["new", "old"]
    assert about in ({"length(question)", "length(notes)"}, {"length(context)", "length(notes)"})


def test_outputs_and_recorded_results_are_not_causes(local):
    rows = [row | {"is_correct": row["actual"] == "yes"} for row in answered(rows_of(600), lambda row: False)]
    run, _ = score(local, rows, code("def evaluate(said, expected): return said == expected", paths={"said": "actual"}))
    found = local.analysis.explain(run.id)
    assert (found.groups, found.left_out) == ([], ["actual"])
    assert "is_correct" in found.notes[0]
    wanted = local.analysis.explain(run.id, matching=Matching(case_fields=("is_correct",)))
    assert [each.rule for each in wanted.groups] == ["is_correct == false"]


@pytest.mark.parametrize(
    "cells",
    [
        (9, 1, 20, 70),
        (0, 5, 5, 5),
        (5, 0, 0, 5),
        (300, 700, 2500, 7500),
        (1, 9000, 9000, 1),
        (2, 8, 3, 7),
        (3, 7, 4, 0),
    ],
)
def test_the_exact_test_agrees_with_scipy(cells):
    assert fisher(*cells) == pytest.approx(fisher_exact(np.reshape(cells, (2, 2)), "greater").pvalue)


def test_many_rows_meet_a_rule_as_a_few_do():
    texts = ["Art!", "party", "art_x", "éart", "É art", "", "a\nART", "arté"]
    rows = [{"text": text, "n": n, "real": n / 2, "huge": 2**53 + n} for n, text in enumerate(texts)]
    expected = {
        "text mentions art": [0, 4, 6],
        "length(text) >= 5": [1, 2, 4, 6],
        "n < 1.5": [0, 1],
        "real >= 3": [6, 7],
        f"huge <= {float(2**53)}": [0],
    }
    for rule, met in expected.items():
        for times in (1, 200):
            mask = Matcher(parse_rule(rule), rows[0]).mask(Rows.of_objects(rows * times), {})
            assert mask.tolist() == [n in met for n in range(8)] * times, rule
