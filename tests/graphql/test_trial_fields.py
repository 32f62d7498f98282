import pytest

ROWS = [{"case": n // 5, "output": "a" if n < 10 else "b", "expected": "a"} for n in range(20)]
FIELDS = "trialOf executions { summary { units standardError } }"


def test_a_run_declares_its_trials_and_can_take_that_back(api):
    api.attach("Code", dataset := api.dataset(rows=ROWS))
    api.finish(run := api.start(dataset, trialOf="case"))
    found = api.node(run["id"], FIELDS)
    # The four cases score 1, 1, 0 and 0.
    expected = {"units": 4, "standardError": pytest.approx((1 / 3 / 4) ** 0.5)}
    assert (found["trialOf"], found["executions"][0]["summary"]) == ("case", expected)
    found = api.mutate("setRunTrialOf", f"run {{ {FIELDS} }}", runId=run["id"], trialOf="none")["run"]
    assert (found["trialOf"], found["executions"][0]["summary"]["units"]) == ("none", None)
