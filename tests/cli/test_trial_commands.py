from pathlib import Path

import pytest
from support import cli, cli_json, shared, write_jsonl

REWARD = "def evaluate(reward: float):\n    return reward\n"


@pytest.fixture(autouse=True)
def reward(own_folder):
    Path("reward.py").write_text(REWARD)


def agent(name, solved, *options):
    """50 tasks by 4 trials. The agent always solves some tasks, and never the others."""
    rows = [
        {"task": f"Task {task}", "trial": trial, "reward": int(task in solved)}
        for task in range(50)
        for trial in range(4)
    ]
    return cli_json("run", write_jsonl("agent.jsonl", rows), "-e", "reward.py", "--name", name, *options)


def test_tau_bench_has_its_standard_error_by_task():
    data = shared("data/tau-bench/gpt-4o-airline.json.gz")
    run = cli_json("run", data, "-e", "reward.py", "--trial-of", "task_id")
    (summary,), (reported,) = run["evaluators"], cli_json("report", 1)["groups"][0]["evaluators"]
    for found in (summary, reported):
        assert (found["mean"], round(found["standard_error"], 4), found["units"]) == (0.42, 0.0522, 50)
        # Student's t at 49 degrees of freedom is 2.0096.
        assert found["ci"] == pytest.approx([0.42 - 2.0096 * 0.0522, 0.42 + 2.0096 * 0.0522], abs=2e-4)
        assert [round(each, 4) for each in found["pass_all"]] == [0.42, 0.2733, 0.22, 0.2]
        assert [round(each, 4) for each in found["pass_any"]] == [0.42, 0.5667, 0.66, 0.72]
        # 36 tasks pass at least once, and 10 always.
        assert len(found["flaky"]) == found["flaky_count"] == 26
    shown = cli("show", 1).stdout
    assert "trials of task_id" in shown and "200 scored in 50 cases" in shown and "31.5% to 52.5%" in shown
    assert "2 56.7% 27.3% 50" in " ".join(shown.split()) and "26 flaky" in shown
    assert round(cli_json("trials", 1, "none")["evaluators"][0]["standard_error"], 4) == 0.0350


def test_a_config_declares_the_trials_and_the_flag_wins():
    Path("trials.toml").write_text('trial_of = "task"\n')
    assert agent("a", range(25), "-c", "trials.toml")["evaluators"][0]["units"] == 50
    assert agent("b", range(25), "-c", "trials.toml", "--trial-of", "none")["evaluators"][0]["units"] is None
    Path("trials.toml").write_text('trial_of = ["task"]\n')
    assert "must name one field" in cli("run", "agent", "-c", "trials.toml", status=2).stderr


def test_compare_and_gate_ask_for_a_unit_and_then_count_cases():
    # The new agent gains 12 tasks and loses 6, which chance often does. As 48 rows against 24, it would look certain.
    agent("base", range(20))
    agent("new", range(6, 32))
    gate = ["gate", "new", "--baseline", "base", "--tolerance", "0.01"]
    for command in (["compare", "base", "new"], gate):
        assert "--trial-of" in cli(*command, status=2).stderr

    def outcomes(*options, status=1):
        (compared,) = cli_json("compare", "base", "new", *options)["evaluators"]
        (check,) = cli_json(*gate, *options, status=status)["gates"]
        return compared["verdict"], check["outcome"]

    assert outcomes("--trial-of", "none", status=0) == ("better", "pass")
    assert outcomes("--trial-of", "task") == ("inconclusive", "inconclusive")
    cli("trials", "base", "task")
    assert outcomes() == ("inconclusive", "inconclusive")
