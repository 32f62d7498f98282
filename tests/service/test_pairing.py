"""Comparisons and gates pair the same cases, or refuse."""

import random

import pytest
from judges.provider import judge, providing, verdict
from scoring import builtin, code, finish, score, upload

from marksheet.model.analysis import Gate, Matching
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code
from marksheet.model.judges import Connection
from marksheet.model.runs import Application, RunRequest

MATCH = builtin("exact_match", "check", actual="said", expected="key")
GRADE = code("def evaluate(said, key):\n    assert said != 'crash'\n    return said == key")
NAMED = code(GRADE.definition.source.replace("key", "expected"), paths={"expected": "key"})
FRAME = code("def evaluate(df):\n    return df.said == df['key']")
EQUAL = Gate("check", baseline="main", tolerance=0.05)


def quiz(wrong=(), count=100, ids=True, ask="question", subject="sum"):
    return [
        ({"id": f"q{n}"} if ids else {})
        | {
            ask: f"What is {subject} number {n}?",
            "topic": f"t{n // 25}",
            "key": f"{subject}-{n}",
            "said": "no idea" if n in wrong else f"{subject}-{n}",
        }
        for n in range(count)
    ]


def edited(rows, numbers, **fields):
    return [
        row | {key: value.format(n=n) for key, value in fields.items()} if n in numbers else row
        for n, row in enumerate(rows)
    ]


def run(service, rows, spec=MATCH, name=None, **options):
    return score(service, rows, spec, name=name, **options)[0].id


def figures(service, base, new, **said):
    found = service.analysis.compare(base, new, matching=Matching(**said))
    (one,) = found.evaluators
    return one.paired, one.improved, one.regressed, found.changed, one.verdict


@pytest.mark.parametrize("spec", [MATCH, NAMED], ids=["built-in", "code"])
@pytest.mark.parametrize(("ids", "ask", "why"), [(True, "Frage", "reasoning"), (False, "question", "why")])
def test_other_outputs_and_fields_of_each_run_need_no_flag(local, small_blocks, spec, ids, ask, why):
    def logged(rows, day):
        return [
            row | {"wait": n * day / 7, "at": f"2026-01-0{day} 10:00:{n % 60:02} UTC", why: f"thought {day} on {n}"}
            for n, row in enumerate(rows)
        ]

    base = run(local, logged(quiz(ids=ids, ask=ask), 1), spec)
    # A field that follows the output differs on just the rows that regressed, and must not hide them.
    rows = [
        row | {"stop": "hit the limit" if n < 20 else "end"} for n, row in enumerate(quiz(range(20), 100, ids, ask))
    ]
    assert figures(local, base, run(local, logged(rows, 2), spec)) == (100, 0, 20, 0, "worse")


@pytest.mark.parametrize(
    "make",
    [
        lambda f: builtin("exact_match", "check", actual=f, expected="key"),
        lambda f: code(NAMED.definition.source, paths={"said": f, "expected": "key"}),
    ],
)
def test_one_file_with_two_outputs(local, make):
    rows = [row | {"later": other["said"]} for row, other in zip(quiz(range(20), ids=False), quiz())]
    assert figures(local, run(local, rows, make("said")), run(local, None, make("later"))) == (100, 20, 0, 0, "better")


def test_a_judge_may_read_the_output_under_any_name(local):
    spec = judge("Does {{said}} answer {{question}}?")
    with providing() as provider:
        local.judges.set_connection(Connection("mock", "openai", provider.url))
        provider.script = lambda call: verdict("fail" if "no idea" in str(call.body) else "pass")
        base, new = (run(local, quiz(wrong, 20), spec) for wrong in ((), range(8)))
    assert figures(local, base, new) == (20, 0, 8, 0, "worse")


def test_a_task_declares_its_output_so_all_else_is_the_case(local):
    def attempt(rows, source):
        return run(local, rows, GRADE, task=Application(Code(source, "answer"), output_field="said"))

    rows = [{"id": f"q{n}", "n": n, "key": str(n)} for n in range(40)]
    base = attempt(rows, "def answer(n: int):\n    return str(n)")
    worse = "def answer(n: int):\n    return str(min(n, 29))"
    assert figures(local, base, attempt(None, worse)) == (40, 0, 10, 0, "worse")
    assert figures(local, base, attempt(edited(rows, range(3), key="x{n}"), worse)) == (37, 0, 10, 3, "worse")


def test_tasks_on_one_version_have_the_same_rows_however_alike_those_are(local):
    def attempt(rows, answer):
        task = Application(Code(f"def answer(key):\n    return {answer}", "answer"), output_field="said")
        return run(local, rows, GRADE, task=task)

    assert figures(local, attempt([{"key": "a"}] * 10, "key"), attempt(None, "'b'")) == (10, 0, 10, 0, "worse")


def test_corrected_references_stay_out_of_the_verdict(service, small_blocks):
    base = run(service, edited(quiz(), range(30), key="typo {n}"), name="main")
    new = run(service, edited(quiz(range(90, 100)), [40], question="Reworded?"))
    assert figures(service, base, new) == (69, 0, 10, 31, "worse")
    listed = service.analysis.compare(base, new, regressions=100).changes
    assert [(row.id, row.fields) for row in listed] == [*((f"q{n}", ["key"]) for n in range(30)), ("q40", ["question"])]
    (check,) = service.analysis.gates(new, [EQUAL])
    assert not check.passed and "31 with another question or reference" in check.message


def test_a_reference_that_is_read_from_another_field_has_changed_where_they_differ(local):
    rows = [row | {"first": "typo" if n < 30 else row["key"]} for n, row in enumerate(quiz())]
    base = run(local, rows, builtin("exact_match", "check", actual="said", expected="first"))
    assert figures(local, base, run(local, None)) == (70, 0, 0, 30, "inconclusive")


@pytest.mark.parametrize("spec", [GRADE, FRAME], ids=["row", "frame"])
def test_code_that_does_not_show_which_input_is_the_reference_is_asked(local, spec):
    base = run(local, edited(quiz(), range(30), key="typo {n}"), spec, "main")
    new = run(local, quiz(range(90, 100)), spec)
    with pytest.raises(InvalidInput, match=r"'key' differs in 30 of 100.*`case_fields"):
        figures(local, base, new)
    with pytest.raises(InvalidInput, match="`case_fields"):
        local.analysis.gates(new, [EQUAL])
    assert figures(local, base, new, case_fields=("key",)) == (70, 0, 10, 30, "worse")


@pytest.mark.parametrize(
    "spec",
    [
        GRADE,
        FRAME,
        code("def evaluate(row):\n    return row['said'] == row['key']", paths={"row": "$"}),
        code(
            "def evaluate(predicted, actual):\n    return predicted == actual",
            paths={"predicted": "said", "actual": "key"},
        ),
    ],
    ids=["row", "frame", "whole row", "actual as truth"],
)
def test_correcting_only_the_references_is_no_gain(local, spec):
    base, new = run(local, edited(quiz(), range(30), key="typo {n}"), spec, "main"), run(local, quiz(), spec)
    with pytest.raises(InvalidInput, match=r"case_fields=.'key'"):
        figures(local, base, new)
    with pytest.raises(InvalidInput, match=r"case_fields=.'key'"):
        local.analysis.gates(new, [EQUAL])
    assert figures(local, base, new, case_fields=("key",)) == (70, 0, 0, 30, "inconclusive")
    worse = run(local, quiz(range(20)), spec)
    assert figures(local, new, worse, case_fields=("key",)) == (100, 0, 20, 0, "worse")
    assert figures(local, new, worse, output_fields=("said",)) == (100, 0, 20, 0, "worse")


@pytest.mark.parametrize("text", ["An easier one, {n}?", "{n}+0"])
@pytest.mark.parametrize("count", [80, 100])
def test_an_unnamed_question_that_was_rewritten_on_most_rows_is_asked_about(local, text, count):
    rows = edited(quiz(range(20), ask="Frage"), range(100), Frage=text.replace("{n}", "1*{n}"))
    base, new = run(local, rows), run(local, edited(edited(rows, range(count), Frage=text), range(20), said="sum-{n}"))
    with pytest.raises(InvalidInput, match=f"'Frage' differs in {count} of 100.*output_fields=.'Frage'"):
        figures(local, base, new)
    assert figures(local, base, new, output_fields=("Frage",)) == (100, 20, 0, 0, "better")


@pytest.mark.parametrize("nested", [False, True])
def test_a_field_that_only_rows_in_the_middle_have_is_checked(local, small_blocks, nested):
    def rows(wrong, text):
        more = [{"passage": f"{text} text {n}"} if 40 <= n < 60 else {} for n in range(100)]
        return [
            row | {"log": {"out": row["said"]} | (own if nested else {})} | ({} if nested else own)
            for row, own in zip(quiz(wrong), more)
        ]

    spec = builtin("exact_match", "check", actual="log.out", expected="key")
    base, new = run(local, rows(range(40, 60), "A hard"), spec), run(local, rows((), "An easy"), spec)
    with pytest.raises(InvalidInput, match="passage' differs in 20 of 100"):
        figures(local, base, new, output_fields=("said",))


def test_all_that_a_task_reads_through_the_whole_row_is_the_case(local):
    def attempt(levels):
        rows = [
            {"id": f"q{n}", "question": f"What is {n}?", "level": level, "key": "a"} for n, level in enumerate(levels)
        ]
        task = Application(Code("def answer(row):\n    return 'ab'[row['level']]", "answer"), output_field="said")
        return run(local, rows, GRADE, task=task)

    assert figures(local, attempt([1] * 10 + [0] * 30), attempt([0] * 40)) == (30, 0, 0, 10, "inconclusive")


def test_an_unnamed_question_that_changed_where_it_matters_is_asked_about(local):
    base = run(local, quiz(range(20), ask="Frage"))
    new = run(local, edited(quiz(ask="Frage"), range(20), Frage="An easier one, {n}?"))
    with pytest.raises(InvalidInput, match="'Frage' differs in 20 of 100"):
        figures(local, base, new)
    assert figures(local, base, new, case_fields=("Frage",)) == (80, 0, 0, 20, "inconclusive")
    assert figures(local, base, new, output_fields=("Frage",)) == (100, 20, 0, 0, "better")


@pytest.mark.parametrize("spec", [MATCH, GRADE], ids=["built-in", "code"])
@pytest.mark.parametrize("ask", ["question", "Frage"])
def test_other_questions_under_the_same_ids_are_refused(local, spec, ask):
    def choices(subject):
        draw = random.Random(subject)
        return [row | {"key": draw.choice("AB"), "said": draw.choice("AB")} for row in quiz(ask=ask, subject=subject)]

    base, new = (run(local, choices(subject), spec, "main") for subject in ("sum", "law"))
    with pytest.raises(InvalidInput, match="not of the same cases"):
        figures(local, base, new)
    with pytest.raises(InvalidInput, match="not of the same cases"):
        local.analysis.gates(new, [EQUAL])


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("padding", ["", " Think." * 20], ids=["narrow", "wide"])
def test_reordered_rows_are_refused_until_the_key_is_named(local, small_blocks, ids, padding):
    rows = [row | {"Frage": row["Frage"] + padding} for row in quiz(range(0, 100, 2), ids=False, ask="Frage")]
    swapped = edited([rows[n - n % 25 + (n + 1) % 25] for n in range(100)], [7], Frage="A typo, fixed")
    base, new = (
        run(local, [{"id": f"q{n}"} | row for n, row in enumerate(each)] if ids else each) for each in (rows, swapped)
    )
    with pytest.raises(InvalidInput, match=r"reordered.*`pair_by"):
        figures(local, base, new)
    assert figures(local, base, new, pair_by=("Frage",)) == (99, 0, 0, 0, "inconclusive")
    assert figures(local, base, new, pair_by=("topic", "key"))[:3] == (100, 0, 0)
    with pytest.raises(InvalidInput, match="have the same 'topic'"):
        figures(local, base, new, pair_by=("topic",))


def test_values_are_the_same_whatever_their_type_and_nesting(local):
    def rows(kind, wrong, asked="Is it {}?"):
        return [
            {"log": {"question": asked.format(n), "out": -1 if n < wrong else n}, "key": kind(n)} for n in range(40)
        ]

    spec = code(
        "def evaluate(output, reference):\n    return output == float(reference)",
        paths={"output": "log.out", "reference": "key"},
    )
    base = run(local, rows(int, 0), spec)
    for kind in (float, str):
        assert figures(local, base, run(local, rows(kind, 10), spec)) == (40, 0, 10, 0, "worse")
    with pytest.raises(InvalidInput, match=r"'log\.question' differs in 40 of 40"):
        figures(local, base, run(local, rows(int, 10, "Was it {}?"), spec))


@pytest.mark.parametrize("dataset", ["test", "other"])
def test_a_baselines_name_passes_over_runs_of_other_cases(service, dataset):
    def named(rows, dataset, name):
        return finish(
            service, service.runs.start(RunRequest(dataset, upload(service, rows).id, (MATCH,), name=name))
        ).id

    math = named(quiz(range(5)), "test", "main")
    named(quiz(range(40), subject="law"), dataset, "main")
    new = named(quiz(range(25)), dataset, None)
    assert service.analysis.gates(new, [EQUAL])[0].outcome == "fail"
    assert service.analysis.compare("main", new).base == math


def test_a_baseline_must_cover_the_run(local):
    rows = quiz(count=400)
    new = run(local, rows, NAMED)

    def check(base_rows, **more):
        gate = Gate("check", baseline=run(local, base_rows, NAMED), tolerance=0.9, inconclusive="pass", **more)
        return local.analysis.gates(new, [gate])[0]

    few, broken = check(rows[:2]), check(edited(rows, range(240), said="crash"))
    assert not few.passed and "covers 2 of 400 rows: 398 not in it" in few.message
    assert not broken.passed and "240 with no score there" in broken.message
    assert [check(rows[:360]).passed, check(rows[:359]).passed, check(rows[:200], min_coverage=0.5).passed] == [
        True,
        False,
        True,
    ]


def test_rows_that_passed_and_now_crash_are_regressions(local):
    base = run(local, quiz(range(10)), NAMED)
    new = run(local, edited(quiz(), [0, *range(60, 100)], said="crash"), NAMED)
    (one,) = local.analysis.compare(base, new, by="topic").evaluators
    assert (one.improved, one.regressed, one.new_errors, one.difference, one.verdict) == (9, 40, 41, -0.31, "worse")
    assert (one.regressions[0].id, one.regressions[0].base, one.regressions[0].new) == ("q60", 1, None)
    assert [group.regressed for group in one.groups] == [0, 0, 15, 25]


def test_errors_that_strike_both_runs_alike_make_neither_worse(local):
    base, new = (run(local, edited(quiz(), each, said="crash"), NAMED) for each in (range(15), range(15, 30)))
    assert figures(local, base, new) == (85, 0, 15, 0, "inconclusive")


def test_a_run_is_not_better_while_its_errors_could_have_any_score(local):
    spec = code("def evaluate(said: str):\n    return float(said)")
    base = run(local, edited(quiz(), range(100), said="1{n}"), spec)
    new = run(local, edited(edited(quiz(), range(100), said="2{n}"), range(5), said="crash"), spec)
    assert figures(local, base, new) == (95, 95, 5, 0, "inconclusive")


def test_unrelated_evaluators_get_no_verdict(local):
    base = run(local, quiz(), name="main")
    for spec in (builtin("length", text="said"), builtin("length", "check", text="said"), GRADE):
        with pytest.raises(InvalidInput, match="share no evaluator"):
            figures(local, base, new := run(local, None, spec))
    with pytest.raises(InvalidInput, match="different evaluators: exact_match, then code"):
        local.analysis.gates(new, [EQUAL])
    renamed = run(local, None, builtin("exact_match", "renamed", actual="said", expected="key"))
    assert figures(local, base, renamed)[0] == 100


def test_trials_need_a_unit(local):
    def trials(wrong):
        return [row | {"id": f"{row['id']}-{n}", "epoch": n} for row in quiz(wrong, 30) for n in range(4)]

    base, new = run(local, trials(range(3)), name="main"), run(local, trials(()))
    with pytest.raises(InvalidInput, match="`trial_of`"):
        figures(local, base, new)
    with pytest.raises(InvalidInput, match="`trial_of`"):
        local.analysis.gates(new, [EQUAL])
    assert [figures(local, base, new, trial_of=each)[-1] for each in ("none", "question")] == ["better", "inconclusive"]
    declared = run(local, None, trial_of="question")
    assert (
        local.analysis.compare(declared, base).trial_of == local.analysis.compare(base, declared).trial_of == "question"
    )
    assert "(30 cases)" in local.analysis.gates(declared, [EQUAL])[0].message
    with pytest.raises(InvalidInput, match="group the rows differently"):
        figures(local, declared, run(local, None, trial_of="topic"))


@pytest.mark.parametrize("number", [lambda n: {"trial_id": n}, lambda n: {"metadata": {"epoch": n}}])
def test_a_task_and_its_trial_together_show_that_numbered_rows_correspond(local, number):
    def attempts(solved):
        rows = [{"task": task, "won": task < solved} | number(n) for task in range(30) for n in range(4)]
        return run(local, rows, code("def evaluate(won: bool):\n    return won"))

    base, new = attempts(10), attempts(25)
    with pytest.raises(InvalidInput, match="`trial_of`"):
        figures(local, base, new)
    assert figures(local, base, new, trial_of="task") == (120, 60, 0, 0, "better")


def test_a_refusal_of_several_baselines_is_worded_for_the_caller(local):
    for subject in ("law", "art"):
        run(local, quiz(count=10, subject=subject), name="main")
    with pytest.raises(InvalidInput) as refusal:
        local.analysis.gates(run(local, quiz(count=10)), [EQUAL])
    assert "None of the 2 runs" in refusal.value.message
    assert "--pair-by" in refusal.value.worded("command")
