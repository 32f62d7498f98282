"""pass@k and pass^k, against counting every draw of k trials."""

from itertools import combinations
from statistics import mean

import pytest
from scoring import code, score

from marksheet.model.output_configs import OutputConfig
from marksheet.model.trials import FlakyCase

LONG = "Why " * 30
CASES = {"steady": [1, 1, 1, 1], LONG: [1, 0, 0, 1], "short": [0, 1], "crashes": [1, 1, 1, "error"], "lost": ["error"]}
CASES |= {LONG + "not?": [0, 0, 0], "unsure": [None, 1]}
SOURCE = "def evaluate(got, case):\n    assert got != 'error'\n    return got"


def drawn(passing, combine):
    trials = [[each == passing for each in own if each in (0, 1)] for own in CASES.values()]
    return [mean(mean(map(combine, combinations(own, k))) for own in trials if len(own) >= k) for k in range(1, 5)]


def test_uneven_cases_and_errors_in_a_summary_and_a_report(local):
    rows = [{"case": case, "got": got} for case, own in CASES.items() for got in own]
    specs = code(SOURCE, "high"), code(SOURCE, "low", OutputConfig(direction="MINIMIZE"))
    run, _ = score(local, rows, *specs, code("def evaluate(case: str): return len(case)", "size"), trial_of="case")
    whole, *groups = local.analysis.report(run.id, by="case").groups
    for high, low, size in ([each.summary for each in run.series], whole.evaluators):
        for found, passing in ((high, 1), (low, 0)):
            assert found.pass_any == pytest.approx(drawn(passing, any))
            assert found.pass_all == pytest.approx(drawn(passing, all))
            assert (found.pass_cases, found.flaky_count) == ([6, 5, 4, 2], 2)
            assert found.flaky == [FlakyCase(LONG[:64] + "…", 2, 4), FlakyCase("short", 1, 2)]
        # Three cases have four trials. One passed them all, and the one that crashed might have.
        assert high.pass_all_possible == pytest.approx((1 / 3, 2 / 3))
        assert size.pass_all is None
    by_name = {each.name: each.evaluators[0] for each in groups}
    assert (by_name["short"].pass_any, by_name["lost"].pass_any) == ([0.5, 1], None)
    assert local.runs.set_trial_of(run.id, "none").series[0].summary.pass_all is None
