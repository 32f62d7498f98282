"""From a file on disk to stored scores, beside the fastest peer for each size."""

from benchmarks.bench import SIZES, Bench, say
from benchmarks.measure import Contender, race, require_equal_scores
from benchmarks.ours import Marksheet, evaluators
from benchmarks.peers import EVIDENTLY, PHOENIX_EVALS
from benchmarks.tables import table, verdict

WORKLOADS = {"builtins": "Four built-ins", "code": "Code evaluator"}
SPEED_TARGETS = {
    ("builtins", "100"): 1,
    ("builtins", "100k"): 4,
    ("builtins", "1m"): 3,
    ("code", "100k"): 3.5,
    ("code", "1m"): 2,
}
MEMORY_TARGETS = {"1m": 6}


def run(bench: Bench) -> str:
    speed, memory = [], []
    for workload, title in WORKLOADS.items():
        for size in bench.sizes or ["100", "100k", "1m"]:
            label, file = f"{title}, {SIZES[size]:,} rows", bench.workload(size)
            say(label)
            # Start-up decides a tiny run, and phoenix-evals, which stores nothing, starts fastest.
            peer = PHOENIX_EVALS if size == "100" else EVIDENTLY
            contenders: list[Contender] = [Marksheet(file, evaluators(workload)), peer.on(bench, workload, file)]
            ours, theirs = results = race(bench, contenders)
            require_equal_scores(contenders, results)
            faster = _ratio(theirs.seconds / ours.seconds, SPEED_TARGETS.get((workload, size)))
            smaller = _ratio(theirs.peak_mb / ours.peak_mb, MEMORY_TARGETS.get(size))
            speed.append([label, ours.timing, peer.name, theirs.timing, *faster, f"equal (`{ours.checksum}`)"])
            memory.append([label, f"{ours.peak_mb:,.0f} MB", peer.name, f"{theirs.peak_mb:,.0f} MB", *smaller])
    headers = ["Workload", "Marksheet", "Peer"]
    return "\n\n".join(
        [
            table("Time, whole process", [*headers, "Its time", "As fast", "Target", "Scores"], speed),
            table("Peak memory, all processes together", [*headers, "Its memory", "As small", "Target"], memory),
        ]
    )


def _ratio(ratio: float, target: float | None) -> tuple[str, str]:
    return f"{ratio:.2f}x", verdict(f"{target:g}x", ratio >= target) if target else ""
