"""Saying how two runs' rows correspond, through the command and a config."""

from pathlib import Path

from support import cli, cli_json, write_jsonl


def test_a_key_reaches_compare_and_gate_and_changed_cases_are_listed():
    rows = [{"ask": f"What is {n}?", "expected": str(n), "actual": str(n)} for n in range(40)]
    cli("run", write_jsonl("a.jsonl", rows), "-e", "exact_match", "--name", "main")
    rows[0]["expected"], rows[1]["actual"] = "zero", None
    cli("run", write_jsonl("a.jsonl", rows[::-1]), "-e", "exact_match")
    assert "--pair-by 'ask'" in cli("compare", "main", 2, status=2).stderr

    found = cli_json("compare", "main", 2, "--pair-by", "ask")
    assert found["changes"] == [{"id": "39", "fields": ["expected"], "base_position": 0, "new_position": 39}]
    for form in ((), ("--markdown",)):
        lines = cli("compare", "main", 2, "--pair-by", "ask", *form).stdout.splitlines()
        for words in (("38", "pass", "error"), ("39", "expected"), ("reference changed: 1",)):
            assert any(all(word in line for word in words) for line in lines)

    gate = '[[gate]]\nevaluator = "exact_match"\nbaseline = "main"\ntolerance = 0.2\n'
    Path("plain.toml").write_text(gate)
    Path("keyed.toml").write_text(f'{gate}pair_by = "ask"\nmin_coverage = 1\n')
    cli("gate", 2, "-c", "plain.toml", "--pair-by", "ask")
    assert "covers 39 of 40 rows" in cli("gate", 2, "-c", "keyed.toml", status=1).stdout
