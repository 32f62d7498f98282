"""A label belongs to a question, to the values that were shown and to the labels on offer."""

import numpy as np
import pytest
from msgspec import structs
from scipy import stats
from scoring import builtin, code, counts, finish, publish, score

from marksheet.model.benchmarks import CriteriaSpec
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Judge, Message
from marksheet.model.links import InputMapping, LinkChange, LinkSpec
from marksheet.model.output_configs import PASS_FAIL, Choice, OutputConfig
from marksheet.model.runs import RunRequest
from marksheet.stats.agreement import carried_sample

ROWS = [{"id": f"r{n}", "gold": "a", "old": "a" if n < 16 else "b", "new": "a" if n < 2 else "c"} for n in range(20)]
TRUTH = {row["id"]: row["old"] == "a" for row in ROWS}
JUDGE = "def evaluate(old: object): return old == 'a'"
REVISED = "def evaluate(old: object): return old != 'c'"


def match(field, name="check"):
    return builtin("exact_match", name, actual=field, expected="gold")


def offering(**scores):
    return OutputConfig("categorical", values=tuple(Choice(*pair) for pair in scores.items()))


def ran(service, *specs, rows=None, name=None):
    return score(service, rows, *specs, name=name)[0].id


def labelled(service, *specs, rows=ROWS, truth=TRUTH, name=None):
    run = ran(service, *specs, rows=rows, name=name)
    drawn = service.analysis.sample(run, specs[0].name, len(rows))
    service.labels.add("data", specs[0].name, {row.id: truth[row.id] for row in drawn}, run=run)
    return run


def held(service, run, name="check"):
    return service.labels.get("data", name, run=run)


def measured(service, run):
    return service.analysis.agreement(run)[0]


def test_labels_of_one_field_are_not_those_of_another(service):
    old, new = labelled(service, match("old")), ran(service, match("new"))
    assert (held(service, old), held(service, new)) == (TRUTH, {"r0": True, "r1": True})
    assert (measured(service, old).corrected.rate, measured(service, new).corrected) == (pytest.approx(0.8), None)
    assert service.labels.adopt(new, "check") == 0
    with pytest.raises(InvalidInput, match=f"other values of these rows in run {old}"):
        service.labels.add("data", "check", TRUTH)
    drawn = service.analysis.sample(new, "check", 20)
    service.labels.add("data", "check", {row.id: False for row in drawn if row.label is None}, run=new)
    assert (measured(service, new).corrected.rate, held(service, old)) == (pytest.approx(0.1), TRUTH)


def test_what_a_revision_may_change(local):
    rows = [{"id": "r", "q": "?", "old": "a", "new": "b", "both": {"old": "a", "new": "b"}}]
    plain, pair = "def evaluate(old, q): return 1", "def evaluate(a, b): return 1"
    frame = "import pandas as pd\ndef evaluate(df: pd.DataFrame): return df{}.str.len()"
    word, setting = "def evaluate(old, word): return 1", "def evaluate(old, cut=1): return 1"
    whole = "import pandas as pd\n{}\ndef evaluate(df: pd.DataFrame): return {}".format
    cases = [
        *(
            (keeps, code(whole("KEY = 'old'", body)), code(whole(after, body)))
            for body in (
                "df[KEY].str.len()",
                "df.assign(score=lambda each: each.loc[:, KEY].str.len())",
                "df.apply(lambda row: len(row[KEY] + row.q), axis=1)",
                "[len(row.get(KEY)) for _, row in df.copy().iterrows()]",
                "[len(row[KEY]) for row in df.to_dict('records')]",
            )
            for keeps, after in [(True, "KEY = 'old'; CUT = 1"), (False, "KEY = 'new'; OTHER = 'old'")]
        ),
        *(
            (False, *(code(whole(f"N = {number}", body)) for number in (0, 1)))
            for body in (
                "df.q != df.iloc[:, 2 + N]",
                "df.q != df[['old', 'new'][N]]",
                "df.q != df.eval('old new'.split()[N])",
                "[row.q != row[3 + N] for row in df.itertuples()]",
            )
        ),
        (False, code(whole("", "df.q != df.old")), code(whole("", "df.q != df[['old', 'new'][1]]"))),
        (False, *(code(f"def evaluate(both: object): return len(both[['old', 'new'][{n}]])") for n in (0, 1))),
        (False, *(code("def evaluate(both, k=''): return len(both[k])", literals={"k": k}) for k in ("old", "new"))),
        (True, code(plain), code("def evaluate(old, q): return 0")),
        (True, code(plain), code("def evaluate(old: object): return 1")),
        (True, code("def evaluate(old: object): return 1"), code(plain)),
        (True, code(plain), code(pair, paths={"a": "$.old", "b": "q"})),
        (True, code(setting, literals={"cut": 2}), code(setting, literals={"cut": 3})),
        (True, code(frame.format("['old']")), code(frame.format(".old"))),
        (False, code(plain), code("def evaluate(new, q): return 1")),
        (False, code(pair, paths={"a": "old", "b": "new"}), code(pair, paths={"a": "new", "b": "old"})),
        (False, code(word, literals={"word": "sorry"}), code(word, literals={"word": "refund"})),
        (False, code(frame.format("['old']")), code(frame.format("['new']"))),
        (False, *(code(frame.format(f".iloc[:, {column}]")) for column in (2, 3))),
        (False, *(code(f"def evaluate(both: object): return len(both['{key}'])") for key in ("old", "new"))),
        (False, code(plain, output=offering(y=1, n=0)), code(plain, output=offering(y=1, maybe=0.5, n=0))),
    ]
    runs = [[structs.replace(spec, name=f"e{number}") for spec in specs] for number, (_, *specs) in enumerate(cases)]
    first = ran(local, *(before for before, _ in runs), rows=rows)
    for before, _ in runs:
        local.labels.add("data", before.name, {"r": 1}, run=first)
    second = ran(local, *(after for _, after in runs))
    assert [bool(held(local, second, after.name)) for _, after in runs] == [keeps for keeps, *_ in cases]


def test_a_prompt_keeps_labels_while_it_shows_the_same_output(local):
    def judge(text):
        return Judge((Message("user", text),), "openai/model")

    publish(local, ROWS)
    link = local.links.attach("data", LinkSpec("check", judge("Is {{old}} right?"), output=PASS_FAIL))
    local.labels.add("data", "check", TRUTH)
    for text, expected in [("Is {{old}} the same as {{gold}}?", TRUTH), ("Is {{new}} right?", {})]:
        local.links.update(link.id, LinkChange(definition=judge(text)))
        assert local.labels.get("data", "check") == expected


def test_a_field_that_was_not_shown_is_not_labelled(local):
    labelled(local, code(JUDGE))
    assert held(local, ran(local, code(JUDGE), rows=[row | {"later": 1} for row in ROWS])) == TRUTH
    assert held(local, ran(local, code("def evaluate(old, later): return 1"))) == {}


def test_two_questions_about_the_same_values_share_nothing(local):
    both = labelled(local, match("old", "polite"), match("old", "correct"))
    assert (held(local, both, "polite"), held(local, both, "correct")) == (TRUTH, {})
    other = ran(local, code(JUDGE, "brief", PASS_FAIL))
    assert held(local, other, "brief") == {}
    stamps = local.labels.stamps(both, "polite", ["r0"])
    with pytest.raises(InvalidInput, match="another evaluator"):
        local.labels.add("data", "correct", {"r0": True}, run=both, stamps=stamps)


def test_a_renamed_evaluator_keeps_its_labels_and_leaves_its_name_clean(service):
    first = labelled(service, code(JUDGE))
    link = service.links.update(service.links.list("data")[0].id, LinkChange(name="renamed"))
    second = finish(service, service.runs.start(RunRequest("data", link_ids=(link.id,)))).id
    assert held(service, first) == held(service, second, "renamed") == service.labels.get("data", "renamed") == TRUTH
    assert held(service, ran(service, code(REVISED))) == {}
    assert held(service, ran(service, code(JUDGE, "in_a_config")), "in_a_config") == TRUTH
    service.links.detach([link.id])
    assert held(service, ran(service, code("def evaluate(old: object): return 0", "renamed")), "renamed") == {}
    assert held(service, first) == held(service, second, "renamed") == TRUTH


def test_a_revised_judge_keeps_the_labels_and_the_corrected_rate(service):
    first, second = labelled(service, code(JUDGE)), ran(service, code(REVISED))
    found = measured(service, second)
    assert (found.accuracy, found.corrected.uncorrected, found.corrected.rate) == (0.8, 1, pytest.approx(0.8))
    assert "another version of the evaluator: 20" in found.notes[-1]
    assert service.analysis.sample(second, "check", 20) == service.analysis.sample(first, "check")


def test_a_new_question_leaves_the_labels_with_the_earlier_runs(service):
    first, second, third = labelled(service, code(JUDGE)), ran(service, code(REVISED)), ran(service, code(REVISED))
    service.labels.add("data", "check", {"r0": False}, run=second)
    stamps = service.labels.stamps(first, "check", ["r1"])
    assert measured(service, third).revised == 19
    assert [service.labels.new_question(third, "check") for _ in range(2)] == [19, 0]
    later = ran(service, code("def evaluate(old: object): return old == 'b'"))
    assert held(service, second) == held(service, third) == held(service, later) == {"r0": False}
    assert held(service, first) == TRUTH
    assert (measured(service, first).corrected.rate, measured(service, third).revised) == (pytest.approx(0.8), 0)
    with pytest.raises(InvalidInput, match="another evaluator"):
        service.labels.add("data", "check", {"r1": True}, run=third, stamps=stamps)


def test_rows_that_kept_their_labels_do_not_speak_for_a_run(local):
    rows = [{"id": f"r{n}", "old": "a"} for n in range(60)]
    labelled(local, code(REVISED), rows=rows, truth={row["id"]: True for row in rows})
    second = ran(local, code(REVISED), rows=rows[:30] + [row | {"old": "b"} for row in rows[30:]])
    assert ((found := measured(local, second)).n, found.ci) == (30, None)
    drawn = local.analysis.sample(second, "check", 20)
    local.labels.add("data", "check", {row.id: False for row in drawn if row.label is None}, run=second)
    found = measured(local, second)
    assert (found.n, found.agreed) == (20, sum(row.position < 30 for row in drawn)) and found.ci


def test_labels_that_carry_over_unchanged_rows_do_not_make_a_fair_sample(local):
    first = labelled(local, code(JUDGE))
    second = ran(local, code(JUDGE), rows=ROWS)
    last = local.analysis.sample(second, "check", 20)[-1].id
    third = ran(local, code(JUDGE), rows=[row | {"old": "z"} if row["id"] == last else row for row in ROWS])
    assert measured(local, third).corrected is None and measured(local, first).corrected.labelled == 20
    drawn = [row.id for row in local.analysis.sample(third, "check", 20)]
    assert (found := measured(local, third).corrected).rate is None and found.labelled == drawn.index(last)


def test_a_carried_sample_gives_each_row_the_same_chance():
    before, rows, chosen = np.arange(60), np.arange(10, 100), np.zeros(100)
    for seed in range(3000):
        sample = np.random.default_rng([seed, 1]).permutation(before)[:30]
        chosen[carried_sample(sample, before, rows, seed)[:9]] += 1
    assert not chosen[:10].any() and stats.chisquare(chosen[10:]).pvalue > 0.001


def test_changed_labels_leave_agreement_working(local):
    source, truth = "def evaluate(old: object): return 1", dict.fromkeys(TRUTH, 1)
    first = labelled(local, code(source, output=offering(good=1, bad=0)), truth=truth)
    other = measured(local, ran(local, code(source, output=offering(yes=1, no=0))))
    assert (other.n, other.adoptable, measured(local, first).accuracy) == (0, 0, 1)
    assert "another choice of labels: 20" in other.notes[-1]
    assert set(held(local, ran(local, code(source, output=offering(good=0, bad=1)))).values()) == {"good"}
    wider = ran(local, code(source, output=offering(good=1, fair=0.5, bad=0)))
    assert (measured(local, wider).n, local.labels.adopt(wider, "check"), measured(local, wider).n) == (0, 20, 20)


def test_a_sheet_fits_only_the_outputs_that_it_showed(local):
    first = ran(local, match("old"), rows=ROWS, name="nightly")
    stamps = local.labels.stamps(first, "check", [row.id for row in local.analysis.sample(first, "check", 20)])
    ran(local, match("old"), rows=[row | {"old": row["new"]} for row in ROWS], name="nightly")
    for given, message in [(stamps, f"drawn from run {first}"), (None, "both named"), ({"r0": "x"}, "Put back")]:
        with pytest.raises(InvalidInput, match=message):
            local.labels.add("data", "check", TRUTH, run="nightly", stamps=given)
    assert "labels" not in counts(local)
    assert local.labels.add("data", "check", TRUTH, run=first, stamps=stamps) == 20


def test_ground_truth_on_a_criteria_is_about_what_its_first_run_judges(local):
    publish(local, ROWS)
    benchmark = local.benchmarks.create("b", "data")
    criteria = local.criteria.create(benchmark.id, CriteriaSpec("check", {"no": 0, "yes": 1}))
    local.labels.add("data", "check", {id_: int(label) for id_, label in TRUTH.items()})
    link = local.criteria.attach(criteria.id, match("old"))
    runs = []
    for field in ("old", "new"):
        local.links.update(link.id, LinkChange(mapping=InputMapping({}, {"actual": field, "expected": "gold"})))
        runs.append(finish(local, local.runs.start(RunRequest("data"))).id)
    assert [measured(local, run).n for run in runs] == [20, 2]


@pytest.mark.parametrize("output", [OutputConfig("continuous", lower=0, upper=1), None])
def test_a_continuous_score_gets_a_correlation_and_an_error(local, output):
    scores, truth = [0.1, 0.45, 0.5, 0.95], [0.2, 0.4, 0.9, 1]
    run = ran(local, code("def evaluate(s: float): return s", output=output), rows=[{"s": s} for s in scores])
    local.labels.add("data", "check", {str(n): label for n, label in enumerate(truth)}, run=run)
    found = measured(local, run)
    assert (found.accuracy, found.kappa, found.confusion, found.spearman) == (None, None, None, pytest.approx(1))
    assert (found.pearson, found.mean_absolute_error) == pytest.approx((stats.pearsonr(scores, truth)[0], 0.15))
    assert [row.id for row in found.disputes[:2]] == ["2", "0"]
    for label, message in [
        ("fine", "gives numbers"),
        *[(7, "at least 0 and at most 1"), ("-1", "bounds")] * bool(output),
    ]:
        with pytest.raises(InvalidInput, match=message):
            local.labels.add("data", "check", {"0": label}, run=run)
