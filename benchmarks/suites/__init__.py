"""A suite is a module whose `run(bench)` measures something and returns Markdown."""

from benchmarks.suites import formats, scoring, sdk, server

SUITES = {"scoring": scoring.run, "formats": formats.run, "sdk": sdk.run, "server": server.run}
