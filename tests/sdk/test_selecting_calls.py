from pathlib import Path

import marksheet

CONFIG = """
trials = 3
[task]
use = "app.py:answer"
[[evaluator]]
use = "exact_match"
paths = { actual = "output" }
"""


def test_one_config_makes_trials_of_a_sample_and_then_scores_their_outputs_again(store):
    Path("app.py").write_text("def answer(n): return str(n)")
    Path("tried.toml").write_text(CONFIG)
    first = marksheet.run([{"n": n, "expected": str(n)} for n in range(20)], "tried.toml", sample=4, seed=7)
    again = marksheet.run(first, "tried.toml")
    assert first.to_pandas().score.tolist() == [1] * 12
    assert again.to_pandas().equals(first.to_pandas())
    assert (again.trial_of, again.summary().units.tolist()) == ("source row", [4])
