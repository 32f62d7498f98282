"""How quickly the web app answers on a large run."""

from urllib.request import Request, urlopen

import marksheet
from benchmarks.bench import SIZES, Bench
from benchmarks.ours import evaluators
from benchmarks.suites.sdk import timed, timing_row
from benchmarks.suites.server import serving
from benchmarks.tables import table
from marksheet.service import Service


def run(bench: Bench) -> str:
    size = bench.sizes[-1] if bench.sizes else "1m"
    count, store = SIZES[size], bench.scratch / "pages.db"
    with marksheet.connect(store):
        for _ in range(2):
            marksheet.run(bench.workload(size), evaluators("builtins"))
    with Service.open(str(store)) as service:
        service.analysis.sample(2, "exact", 50)
    pages = {
        "Runs": "/runs",
        "A dataset": "/datasets/1",
        "A run": "/runs/2",
        "Rows": "/runs/2/rows",
        "Rows, the last page": f"/runs/2/rows?offset={count - 50}",
        "One row": f"/runs/2/rows/{count // 2}",
        "Label": "/runs/2/label",
        "Compare": "/compare?base=1&new=2",
        "Filter by score": "/runs/2/rows?evaluator=levenshtein&min_score=10",
        "Sort by score": "/runs/2/rows?evaluator=levenshtein&sort=highest",
        "Search": "/runs/2/rows?text=refund",
        "Search that finds nothing": "/runs/2/rows?text=xylophone",
        "A run's groups, which load after its page": "/runs/2/groups",
        "A comparison, which loads after its page": "/compare/result?base=1&new=2",
    }
    with serving(store) as (address, key):

        def fetch(path: str) -> None:
            with urlopen(Request(address + path, headers={"Authorization": f"Bearer {key}"})) as response:
                response.read()

        rows = [timing_row(label, [timed(fetch, path) for _ in range(bench.repeats)]) for label, path in pages.items()]
    return table(f"Pages of a run of {count:,} rows and 4 evaluators, on SQLite", ["Page", "Time"], rows)
