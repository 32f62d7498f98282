"""Several scores from one call, metadata, and the results of other libraries."""

import json
from pathlib import Path

import numpy as np
import pytest
from scoring import builtin, code, finish, score
from support import cli

import marksheet
from marksheet.datasets import arrays, pieces
from marksheet.engine.processes import replies
from marksheet.evaluators.results import Results
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Preview
from marksheet.service import Service
from marksheet.service.upkeep import copy_store
from marksheet.store import results as stored
from marksheet.store.tables import executions

NUMBERS = [{"n": n} for n in range(6)]


def figures(run):
    return {s.name: (s.summary.scored, s.summary.abstained, s.summary.errors, s.summary.mean) for s in run.series}


def read(service, run, name, part="score"):
    series = run.series_named(name)
    with service._context.db.read() as tx:
        found = stored.at(tx, series.execution_id, np.arange(run.rows), series.key)
    return [getattr(found[position], part) for position in range(run.rows)]


def test_a_dict_gives_a_series_for_each_number_also_one_first_seen_late(service, small_blocks):
    source = """
        def evaluate(n: int):
            if n == 1:
                raise ValueError("one")
            return {"even": n % 2 == 0, "pass@0.5": np.float32(n), "note": f"#{n}", "late": 7 if n == 199 else None,
                    "rationale": "why"}
    """
    run, _ = score(service, [{"n": n} for n in range(200)], code(source))
    assert figures(run) == {
        "check.even": (199, 0, 1, 100 / 199),
        "check.pass@0.5": (199, 0, 1, 19899 / 199),
        "check.late": (1, 198, 1, 7),
    }
    assert [each.summary.pass_rate for each in run.series] == [True, False, False]
    assert run.shortfall is None and run.executions[0].summary.scored == 199
    assert read(service, run, "check.even", "metadata")[:3] == [{"note": "#0"}, None, {"note": "#2"}]
    assert read(service, run, "check.even", "rationale")[0] == "why"
    assert "one" in read(service, run, "check.late", "error")[1]
    with pytest.raises(NotFound, match=r"check\.even, check\.pass@0\.5, check\.late"):
        run.series_named("check")
    assert service.upkeep.check().problems == []


def test_further_keys_beside_a_score_are_metadata_as_they_were_when_returned(local):
    source = """
        import datetime
        seen, loop = [], []
        loop.append(loop)
        def evaluate(n: int):
            seen.append(n)
            odd = [np.arange(2), datetime.date(2024, 1, 2), loop, "\\ud83d", "x" * 200_000, float("nan")]
            return {"score": n, "count": len(seen), "seen": seen, "metadata": {"odd": odd[n]}}
    """
    run, _ = score(local, NUMBERS, code(source))
    assert figures(run) == {"check": (6, 0, 0, 2.5)} and run.executions[0].has_metadata
    found = read(local, run, "check", "metadata")
    assert found[1] == {"count": 2, "seen": [0, 1], "odd": "2024-01-02"}
    assert [each.get("odd") for each in found] == [[0, 1], "2024-01-02", "[[...]]", "\\ud83d", None, None]
    assert found[4]["clipped"].startswith('{"count":5') and found[4]["length"] > 200_000


ROWS = [{"n": n, "text": f"T{n}", "label": "gold", "tags": [n], "gap": n or None} for n in range(4)]


@pytest.mark.parametrize("scope", ["rows", "whole"])
def test_a_frame_gives_series_or_metadata_from_its_new_columns_alone(local, scope):
    bodies = {
        "several": "pd.DataFrame({'big': df.n > 2, 'half': df.gap / 2, 'why': df.text + '!'})",
        "extended": "df.assign(double=df.n * 2)",
        "shuffled": "df.drop(columns='label').assign(double=df.n * 2).iloc[::-1]",
        "scored": "df.assign(score=df.n, extra=df.n + 1, text=df.text.replace('T1', 'new'))",
        "predicted": "df.assign(label=df.text.map(lambda _: 'gold'), sure=0.5)",
        "overwritten": "df[['n']].clip(0, 2).assign(one=1)",
    }
    specs = [code(f"def evaluate(df): return {body}", name, scope=scope) for name, body in bodies.items()]
    run, _ = score(local, ROWS, *specs)
    assert figures(run) == {
        "several.big": (4, 0, 0, 0.25),
        "several.half": (3, 1, 0, 1),
        "extended.double": (4, 0, 0, 3),
        "shuffled.double": (4, 0, 0, 3),
        "scored": (4, 0, 0, 1.5),
        "predicted": (4, 0, 0, None),
        "overwritten.one": (3, 0, 1, 1),
    }
    assert [each.has_metadata for each in run.executions] == [True, False, False, True, True, False]
    assert read(local, run, "several.half", "metadata")[0] == {"why": "T0!"}
    assert read(local, run, "shuffled.double") == [0, 2, 4, 6]
    assert read(local, run, "scored", "metadata")[:2] == [{"extra": 1}, {"extra": 2, "text": "new"}]
    assert read(local, run, "scored", "label") == [None] * 4
    assert "give it a new name" in read(local, run, "overwritten.one", "error")[3]


@pytest.mark.parametrize("scope", ["rows", "whole"])
def test_fields_named_as_a_results_parts_count_only_where_the_function_wrote_them(local, scope):
    rows = [{"n": n, "score": 9, "label": n % 2, "rationale": "gold", "text": "t"} for n in range(4)]
    own = "pd.DataFrame({'x': df.n})"
    passing = {
        "copied": "df = df.copy(); df['x'] = df.n",
        "sorted": "df = df.assign(x=df.n).sort_values('n', ascending=False)",
        "narrowed": "df = df.drop(columns='text').copy(); df.loc[:, 'x'] = df.n",
        "joined": f"df = df.copy().join({own}.iloc[::-1])",
        "stacked": "df = df.assign(x=df.n); df = pd.concat([df[df.n > 1], df[df.n <= 1]])",
        "applied": "df = df.assign(x=df.apply(lambda row: row.n, axis=1)).iloc[::-1].copy()",
    }
    # Each of these writes labels that equal the field's.
    writing = {
        "assigned": "df = df.assign(label=df.n % 2, x=1).sort_values('n', ascending=False)",
        "located": "df = df.assign(x=1).copy(); df.loc[df.n == 1, 'label'] = 1",
        "renamed": "df = df.drop(columns='label').assign(p=df.n % 2, x=1).rename(columns={'p': 'label'})",
    }
    others = {
        "scored": "df = df.copy(); df['score'] = df.n",
        "replaced": "df = df.assign(x=1).replace({'score': {9: 2}})",
        "picked": "df = df.copy()[['score', 'label']]",
    }
    bodies = passing | writing | others
    specs = [code(f"def evaluate(df): {body}; return df", name, scope=scope) for name, body in bodies.items()]
    run, _ = score(local, rows, *specs)
    means = (
        {f"{name}.x": 1.5 for name in passing} | dict.fromkeys(writing) | {"scored": 1.5, "replaced": 2, "picked": 9}
    )
    assert figures(run) == {name: (4, 0, 0, mean) for name, mean in means.items()}
    for name in means:
        assert read(local, run, name, "label") == (list("0101") if name in (*writing, "picked") else [None] * 4)
        assert read(local, run, name, "rationale") == [None] * 4


def test_a_direction_that_the_user_chose_holds_over_a_results_own():
    Path("size.py").write_text(
        "from types import SimpleNamespace\ndef evaluate(n: int): return SimpleNamespace(score=n, direction='minimize')"
    )
    entries = [{"use": "size.py", "name": "own", "threshold": 1}]
    entries.append(entries[0] | {"name": "chosen", "direction": "maximize"})
    marksheet.run(NUMBERS, entries)
    with Service.open(".marksheet/marksheet.db") as service:
        found = {each.name: each for each in service.runs.get(1).series}
    assert [found[name].output.direction for name in ("own", "chosen")] == ["MINIMIZE", "MAXIMIZE"]
    assert [found[f"{name}.passed"].summary.mean for name in ("own", "chosen")] == [2 / 6, 5 / 6]
    assert "at most 1" in found["own.passed"].output.description


def test_a_run_begun_before_thresholds_were_applied_gets_no_pass_rate_of_some_rows(service, tmp_path):
    source = f"""
        import os
        def evaluate(n: int):
            assert n < 4 or os.path.exists({str(tmp_path / "mended")!r})
            return n
    """
    run, _ = score(service, NUMBERS, code(source))
    with service._context.db.append() as tx:
        tx.execute(executions.update().values(output=OutputConfig(threshold=4)))
    (tmp_path / "mended").touch()
    assert figures(finish(service, service.runs.resume(run.id, retry_errors=True))) == {"check": (6, 0, 0, 2.5)}


def test_the_results_of_autoevals_and_phoenix_evals(local):
    one = """
        from autoevals import Levenshtein
        def evaluate(output, expected): return Levenshtein()(output, expected)
    """
    several = """
        from autoevals import ExactMatch, Levenshtein, Score
        async def evaluate(output, expected):
            found = [await scorer().eval_async(output, expected) for scorer in (Levenshtein, ExactMatch)]
            return [*found, Score("own", None if output == "same" else 0.5, metadata={"of": output})]
    """
    phoenix = """
        from phoenix.evals import create_evaluator
        from phoenix.evals.metrics import MatchesRegex, exact_match

        @create_evaluator(name="size", direction="minimize")
        def size(output): return len(output)

        def evaluate(output, expected):
            row = {"output": output, "expected": expected}
            return [s for each in (exact_match, MatchesRegex("k.t", name="kit"), size) for s in each.evaluate(row)]
    """
    rows = [{"output": "kitten", "expected": "sitting"}, {"output": "same", "expected": "same"}]
    run, _ = score(local, rows, code(one, "one"), code(several, "auto"), code(phoenix, "px"))
    assert {each.name: read(local, run, each.name) for each in run.series} == {
        "one": [pytest.approx(4 / 7), 1],
        "auto.Levenshtein": [pytest.approx(4 / 7), 1],
        "auto.ExactMatch": [0, 1],
        "auto.own": [0.5, None],
        "px.exact_match": [0, 1],
        "px.kit": [1, 0],
        "px.size": [6, 4],
    }
    assert read(local, run, "auto.own", "metadata") == [{"of": "kitten"}, {"of": "same"}]
    assert "k.t" in read(local, run, "px.kit", "rationale")[0]
    assert [each.output.direction for each in run.series[-2:]] == ["MAXIMIZE", "MINIMIZE"]


def test_results_that_cannot_be_series_are_errors_of_their_rows(local):
    source = """
        from types import SimpleNamespace as S
        def evaluate(n: int):
            return [
                [{"name": "a", "score": 1}], [S(name="a", score=1)] * 2, [S(score=1)] * 2, {"a\\n": 1},
                dict.fromkeys(range(101), 1), S(score=None, error=ValueError("down")), [], {"a": float("inf")},
            ][n]
    """
    run, _ = score(local, [{"n": n} for n in range(8)], code(source))
    assert figures(run) == {"check.a": (1, 1, 6, 1)}
    errors = filter(None, read(local, run, "check.a", "error"))
    told = ["two scores named 'a'", "a `name`", "cannot name a score", "more than 100", "down", "a: The score inf"]
    assert all(part in error for part, error in zip(told, errors, strict=True))


def test_keys_that_differ_in_every_row_stop_the_evaluator(local, small_blocks):
    run, _ = score(local, [{"n": n} for n in range(400)], code("def evaluate(n: int): return {f'k{n}': 1}"))
    assert run.status == "failed" and "more than 100" in run.executions[0].reason and len(run.series) <= 100


def test_a_dict_without_numbers_is_no_basis_for_a_decision(local):
    run, _ = score(local, NUMBERS, code("def evaluate(n: int): return {'verdict': 'good'}"))
    assert "check scored no row" in run.shortfall


def test_each_series_has_its_spread_among_trials_through_retries_and_a_copy(local, tmp_path):
    source = f"""
        import os
        def evaluate(n: int):
            assert n != 5 or os.path.exists({str(tmp_path / "mended")!r})
            return {{"case": n // 2 * 2, "row": n % 2 + 2}}
    """
    run, _ = score(local, [{"n": n, "case": n // 2} for n in range(6)], code(source), trial_of="case")
    assert figures(run) == {"check.case": (5, 0, 1, 1.6), "check.row": (5, 0, 1, 2.4)}
    (tmp_path / "mended").touch()
    run = finish(local, local.runs.resume(run.id, retry_errors=True))
    assert figures(run) == {"check.case": (6, 0, 0, 2), "check.row": (6, 0, 0, 2.5)}

    def spread(run):
        summary = run.series_named("check.case").summary
        return summary.units, pytest.approx(summary.standard_error)

    # The cases' means are 0, 2 and 4.
    assert spread(run) == (3, 2 / 3**0.5)
    assert spread(local.runs.set_trial_of(run.id, "none")) == (None, (16 / 5 / 6) ** 0.5)
    run = local.runs.set_trial_of(run.id, "case")
    assert spread(run) == (3, 2 / 3**0.5)
    copy_store(local._context.db, url := str(tmp_path / "copy.db"))
    with Service.open(url) as copy:
        assert copy.runs.get(run.id).series == run.series and copy.upkeep.check().problems == []


def test_a_links_config_holds_for_each_series_that_has_none_of_its_own(local):
    output = OutputConfig("continuous", lower=0, upper=4, series={"ms": OutputConfig(direction="MINIMIZE")})
    run, _ = score(local, NUMBERS, code("def evaluate(n: int): return {'n': n, 'ms': 100}", output=output))
    assert figures(run) == {"check.ms": (5, 0, 1, 100), "check.n": (5, 0, 1, 2)}
    assert [(each.output.direction, each.output.upper) for each in run.series] == [("MINIMIZE", None), ("MAXIMIZE", 4)]
    assert read(local, run, "check.ms", "error")[5] == "n: The score 5 is outside the bounds 0 to 4."
    with pytest.raises(InvalidInput, match="lower bound"):
        score(
            local, None, code("def evaluate(n): ...", output=OutputConfig(series={"a": OutputConfig(lower=2, upper=1)}))
        )


def test_a_threshold_adds_a_pass_rate_and_leaves_the_scores(local):
    specs = [
        code("def evaluate(n: int): return n or None", "up", OutputConfig(threshold=4)),
        code("def evaluate(n: int): return {'ms': n}", "down", OutputConfig(direction="MINIMIZE", threshold=2)),
        builtin("length", output=OutputConfig(direction="NONE", threshold=1), text="n"),
    ]
    run, _ = score(local, NUMBERS, *specs)
    assert figures(run) == {
        "up": (5, 1, 0, 3),
        "up.passed": (5, 1, 0, 0.4),
        "down.ms": (6, 0, 0, 2.5),
        "down.ms.passed": (6, 0, 0, 0.5),
        "length": (6, 0, 0, 1),
        "length.passed": (6, 0, 0, 1),
    }
    passed = run.series_named("down.ms.passed")
    assert passed.summary.pass_rate and passed.output.direction == "MAXIMIZE"
    assert run.series_named("up.passed").output != run.series_named("length.passed").output


def test_a_preview_gives_each_rows_result_in_each_series(local):
    spec = code("def evaluate(n: int): return {'a': n, 'b': {'score': 1, 'rationale': 'so'}, 'c': 'x'}")
    found = local.runs.preview(Preview(spec, objects=({"n": 3},)))
    assert [(each.key, each.score, each.rationale, each.metadata) for each in found] == [
        ("a", 3, None, {"c": "x"}),
        ("b", 1, "so", {"c": "x"}),
    ]


def test_a_plugin_declares_series_and_a_config_changes_one(monkeypatch):
    Path("sizes.py").write_text(
        "from marksheet.evaluators.builtin import builtin\n"
        "from marksheet.model.output_configs import PASS_FAIL, OutputConfig\n"
        "@builtin(series={'short': PASS_FAIL, 'never': PASS_FAIL, 'size': OutputConfig('continuous', 'MINIMIZE')})\n"
        "def sizes(text: str): return {'size': len(text), 'short': len(text) < 2, text[0]: 2, 'rationale': text}"
    )
    Path("sizes-1.dist-info").mkdir()
    Path("sizes-1.dist-info/METADATA").write_text("Name: sizes\nVersion: 1\n")
    Path("sizes-1.dist-info/entry_points.txt").write_text("[marksheet.builtins]\nsizes = sizes\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    Path("rows.csv").write_text("text\na\nabc\nabcde\nab\n")
    Path("c.toml").write_text('[[evaluator]]\nuse = "sizes"\nseries.size = { threshold = 3 }\n')
    cli("run", "rows.csv", "-c", "c.toml", "--url", "s.db")
    with Service.open("s.db") as service:
        run = service.runs.get(1)
        assert read(service, run, "sizes.short", "label") == ["true", "false", "false", "false"]
    assert {each.key: (each.summary.mean, each.summary.pass_rate, each.output.direction) for each in run.series} == {
        "short": (0.25, True, "MAXIMIZE"),
        "never": (None, False, "MAXIMIZE"),
        "size": (2.75, False, "MINIMIZE"),
        "size.passed": (0.75, True, "MAXIMIZE"),
        "a": (2, False, "MAXIMIZE"),
    }


def test_a_confined_childs_further_columns_are_checked():
    positions, ids, results = np.arange(1), arrays.texts(["a"]), Results(1)
    results.put(positions, [{"a": 1, "note": "x"}])
    table = results.table(positions, ids)
    assert replies.validated(pieces.dump(table, None), positions, ids)["score:a"].to_pylist() == [1]
    deep = json.dumps({"a": json.loads("[" * 300 + "]" * 300)})
    for name, column in [
        ("score:b", arrays.from_numpy(np.array([np.inf]))),
        ("score:b", arrays.texts(["1"])),
        ("score:\n", arrays.from_numpy(np.ones(1))),
        ("error:a", arrays.texts(["x"])),
        ("label:a", arrays.texts(["x" * 10_000])),
        ("direction:a", arrays.texts(["UP"])),
        *(("metadata:a", arrays.texts([text])) for text in ("{", "[]", deep)),
    ]:
        bad = table.drop_columns([name] if name in table.column_names else []).append_column(name, column)
        assert replies.validated(pieces.dump(bad, None), positions, ids) is None, name
