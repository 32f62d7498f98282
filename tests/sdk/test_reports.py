"""Runs as pytest and notebooks show them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import marksheet

TESTS = """
import marksheet

def scored(right, name):
    rows = [{"id": str(n), "actual": "a" if n < right else "b", "expected": "a"} for n in range(20)]
    return marksheet.run([*rows, {"id": "\\x1b[2J", "actual": None, "expected": "a"}], "exact_match", name=name)

def test_gate():
    with marksheet.connect("store.db"):
        scored(20, "main")
        scored(5, "new").assert_passes(baseline="main", tolerance=0.1)

def test_option():
    with marksheet.connect("other.db"):
        scored(10, "old")
        scored(15, "old")
"""


def pytest_says(tests, *arguments):
    Path("test_own.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", "-p", "marksheet.pytest_plugin", "--tb=no", "-rN", *arguments]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return re.sub(" +", " ", subprocess.run(command, capture_output=True, text=True, env=environment).stdout)


def test_workers_report_each_run_once_with_its_change():
    said = pytest_says(TESTS, "-p", "xdist.plugin", "-n", "1", "--marksheet-baseline", "old")
    assert "1 failed, 1 passed" in said
    assert said.count("on dataframe: completed") == 4
    assert "exact_match 25.0% 11.2% to 46.9% 20 0 1" in said
    assert said.count("exact_match 100.0% 25.0% -75.0 points") == 1
    assert "old (run 2) against old (run 1)" in said and "exact_match 50.0% 75.0% +25.0 points" in said
    assert "old (run 1) was not compared" in said
    assert "\x1b" not in said and "as in row \\x1b[2J" in said


def test_a_session_without_runs_imports_and_prints_nothing_more():
    said = pytest_says("""
import sys

def test_imports():
    own = {name for name in sys.modules if name.startswith(("marksheet.", "pandas", "msgspec"))}
    assert own == {"marksheet.pytest_plugin", "marksheet.model", "marksheet.model.observers"}
""")
    assert "1 passed" in said and "Marksheet" not in said


def test_a_notebook_shows_tables_in_which_text_stays_text():
    def scored(actual):
        rows = [{"id": "<i>", "actual": actual, "expected": "a"}, {"id": "<u>", "actual": None, "expected": "a"}]
        return marksheet.run(rows, "exact_match", name=f"<b>{actual}")

    base, new = scored("a"), scored("b")
    run, comparison = base._repr_html_(), new.compare(base)._repr_html_()
    assert ">100.0%</td>" in run and "&lt;b&gt;a" in run and "&lt;u&gt;" in run
    assert ">-100.0 points</td>" in comparison and ">&lt;i&gt;</td>" in comparison
    assert not re.search("<[biu]>", run + comparison)
    assert all(html.startswith('<div class="tex2jax_ignore mathjax_ignore">') for html in (run, comparison))
