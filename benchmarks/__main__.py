"""Run the chosen suites, and print their tables as Markdown."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import psutil

from benchmarks.bench import SIZES, Bench
from benchmarks.peers import set_up
from benchmarks.suites import SUITES


def main() -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "marksheet-benchmarks"
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--setup", action="store_true", help="install every peer that is not yet installed, and measure nothing")
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES), help="default: all")
    add("--sizes", nargs="+", choices=SIZES, help="rows in a workload (default: each suite's own)")
    add("--repeats", type=int, default=3, help="timed runs of each command (default: 3)")
    add("--venvs", type=Path, default=cache / "venvs", help="holds an environment for each peer, made if absent")
    add("--data", type=Path, default=cache / "data", help="holds workloads such as w100k.jsonl, made if absent")
    add("--postgres", metavar="URL", help="a server on which to create, and then drop, empty databases")
    add("--promptfoo", metavar="PROGRAM", help="a promptfoo of your own (default: one is installed with npm)")
    given = parser.parse_args()
    if given.repeats < 1:
        parser.error("--repeats must be at least 1")
    # With this set, every timed process would compile its source afresh.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory(prefix="marksheet-benchmarks-") as scratch:
        venvs, data = given.venvs.resolve(), given.data.resolve()
        bench = Bench(venvs, data, Path(scratch), given.sizes, given.repeats, given.postgres, given.promptfoo)
        if given.setup:
            set_up(bench)
            return
        memory = psutil.virtual_memory().total / 2**30
        print(f"{os.cpu_count()} cores, {memory:.0f} GB, {platform.system()} {platform.machine()}, ", end="")
        print(f"Python {platform.python_version()}. Median of {given.repeats}, with the range in brackets.")
        for name in given.suites:
            print(f"\n{SUITES[name](bench)}", flush=True)


if __name__ == "__main__":
    main()
