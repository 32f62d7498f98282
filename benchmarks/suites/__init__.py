"""A suite is a module whose `run(bench)` measures something and returns Markdown."""

from benchmarks.suites import formats, scoring, sdk

SUITES = {"scoring": scoring.run, "formats": formats.run, "sdk": sdk.run}
