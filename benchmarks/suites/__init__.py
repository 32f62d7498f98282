"""A suite is a module whose `run(bench)` measures something and returns Markdown."""

from benchmarks.suites import (
    agents,
    decisions,
    formats,
    interfaces,
    judges,
    pages,
    retrieval,
    scaling,
    scoring,
    sdk,
    server,
    shapes,
    traces,
    variants,
)

SUITES = {
    "scoring": scoring.run,
    "formats": formats.run,
    "shapes": shapes.run,
    "agents": agents.run,
    "retrieval": retrieval.run,
    "sdk": sdk.run,
    "decisions": decisions.run,
    "server": server.run,
    "pages": pages.run,
    "interfaces": interfaces.run,
    "judges": judges.run,
    "variants": variants.run,
    "traces": traces.run,
    "scaling": scaling.run,
}
