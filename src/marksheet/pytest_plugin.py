"""Adds the figures of each run, and its change from the baseline, to pytest's terminal report.

Pytest loads this wherever Marksheet is installed, so the rest of the package is imported only once a test makes a run.
"""

import os
from collections.abc import Generator
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pytest

from marksheet.model import observers

if TYPE_CHECKING:
    from marksheet.sdk.runs import BaseRun


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("marksheet").addoption(
        "--marksheet-baseline", metavar="RUN", help="Show each Marksheet run's change from the run of this name."
    )


def pytest_configure(config: pytest.Config) -> None:
    report = RunReport(config.getoption("marksheet_baseline"))
    config.pluginmanager.register(report)
    observers.listeners.append(report.hear)
    config.add_cleanup(lambda: observers.listeners.remove(report.hear))


class RunReport:
    """The text is made at once, while the run's store is open. It travels on a test's report, as xdist requires."""

    def __init__(self, baseline: str | None) -> None:
        self._baseline = baseline
        # A run's number means something only in its own store.
        self._stores: WeakKeyDictionary[object, str] = WeakKeyDictionary()
        self._unsent: list[tuple[str, str, list[str]]] = []
        self._runs: dict[str, tuple[str, dict[str, list[str]]]] = {}

    def hear(self, run: "BaseRun", **what: Any) -> None:
        from marksheet.sdk.digests import digest

        key = f"{self._stores.setdefault(run._connection, os.urandom(8).hex())} {run.uid}"
        try:
            self._unsent.extend((key, part, lines) for part, lines in digest(run, self._baseline, **what))
        except Exception as error:
            # A report must never decide a test.
            self._unsent.append((key, "failure", [f"Run {run.uid} could not be shown. {error}"]))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if self._unsent and not outcome.excinfo:
            outcome.get_result().marksheet_runs, self._unsent = self._unsent, []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for key, part, lines in getattr(report, "marksheet_runs", ()):
            self._runs.setdefault(key, (report.nodeid, {}))[1][part] = lines

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._runs:
            return
        from marksheet.cli.output import printable

        terminalreporter.section("Marksheet")
        for test, parts in sorted(self._runs.values(), key=lambda each: each[0]):
            terminalreporter.line(printable(test), bold=True)
            for lines in parts.values():
                for line in lines:
                    # On one line, so that users' text cannot start a line, where CI would take it for a command.
                    terminalreporter.line("| " + printable(line).replace("\n", " "))
            terminalreporter.line("")
