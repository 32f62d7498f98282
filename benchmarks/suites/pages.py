"""How quickly the web app answers on a large run."""

from urllib.request import Request, urlopen

import marksheet
from benchmarks.bench import SIZES, Bench
from benchmarks.ours import evaluators
from benchmarks.suites.sdk import timed, timing_row
from benchmarks.suites.server import serving
from benchmarks.tables import table
from marksheet.service import Service

PAGE, FILTER, SEARCH, LATER = ("300 ms", 0.3), ("500 ms", 0.5), ("3 s", 3), ("", 0)


def run(bench: Bench) -> str:
    size = bench.sizes[-1] if bench.sizes else "1m"
    count, store = SIZES[size], bench.scratch / "pages.db"
    with marksheet.connect(store):
        for _ in range(2):
            marksheet.run(bench.workload(size), evaluators("builtin"))
    with Service.open(str(store)) as service:
        service.analysis.sample(2, "exact", 50)
    pages = {
        "Runs": ("/runs", PAGE),
        "A dataset": ("/datasets/1", PAGE),
        "A run": ("/runs/2", PAGE),
        "Rows": ("/runs/2/rows", PAGE),
        "Rows, the last page": (f"/runs/2/rows?offset={count - 50}", PAGE),
        "One row": (f"/runs/2/rows/{count // 2}", PAGE),
        "Label": ("/runs/2/label", PAGE),
        "Compare": ("/compare?base=1&new=2", PAGE),
        "Filter by score": ("/runs/2/rows?evaluator=levenshtein&min_score=10", FILTER),
        "Sort by score": ("/runs/2/rows?evaluator=levenshtein&sort=highest", FILTER),
        "Search": ("/runs/2/rows?text=refund", SEARCH),
        "Search that finds nothing": ("/runs/2/rows?text=xylophone", SEARCH),
        "A run's groups, which load after its page": ("/runs/2/groups", LATER),
        "A comparison, which loads after its page": ("/compare/result?base=1&new=2", LATER),
    }
    with serving(store) as (address, key):

        def fetch(path: str) -> None:
            with urlopen(Request(address + path, headers={"Authorization": f"Bearer {key}"})) as response:
                response.read()

        rows = [
            timing_row(label, [timed(fetch, path) for _ in range(bench.repeats)], *target)
            for label, (path, target) in pages.items()
        ]
    return table(f"Pages of a run of {count:,} rows and 4 evaluators, on SQLite", ["Page", "Time", "Target"], rows)
