"""From a file on disk to stored scores, beside the fastest peer for each size."""

from benchmarks.bench import SIZES, Bench, say
from benchmarks.measure import Contender, race, require_equal_scores
from benchmarks.ours import Marksheet, evaluators
from benchmarks.peers import EVIDENTLY, PHOENIX_EVALS
from benchmarks.tables import table

WORKLOADS = {"builtins": "Four built-ins", "code": "Code evaluator", "whole": "The same, all rows in one call"}


def run(bench: Bench) -> str:
    speed, memory = [], []
    for workload, title in WORKLOADS.items():
        sizes = bench.sizes or ["100", "100k", "1m"]
        for size in sizes[-1:] if workload == "whole" else sizes:
            label, file = f"{title}, {SIZES[size]:,} rows", bench.workload(size)
            say(label)
            # Start-up decides a tiny run, and phoenix-evals, which stores nothing, starts fastest.
            peer = PHOENIX_EVALS if size == "100" else EVIDENTLY
            job = "code" if workload == "whole" else workload
            contenders: list[Contender] = [Marksheet(file, evaluators(workload)), peer.on(bench, job, file)]
            ours, theirs = results = race(bench, contenders)
            require_equal_scores(contenders, results)
            faster, smaller = f"{theirs.seconds / ours.seconds:.2f}x", f"{theirs.peak_mb / ours.peak_mb:.2f}x"
            speed.append([label, ours.timing, peer.name, theirs.timing, faster, f"equal (`{ours.checksum}`)"])
            memory.append([label, f"{ours.peak_mb:,.0f} MB", peer.name, f"{theirs.peak_mb:,.0f} MB", smaller])
    headers = ["Workload", "Marksheet", "Peer"]
    return "\n\n".join(
        [
            table("Time, whole process", [*headers, "Its time", "As fast", "Scores"], speed),
            table("Peak memory, all processes together", [*headers, "Its memory", "As small"], memory),
        ]
    )
