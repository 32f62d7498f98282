"""A suite is a module whose `run(bench)` measures something and returns Markdown."""

from benchmarks.suites import (
    agents,
    commands,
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
    "judges": judges.run,
    "variants": variants.run,
    "retrieval": retrieval.run,
    "agents": agents.run,
    "traces": traces.run,
    "decisions": decisions.run,
    "commands": commands.run,
    "sdk": sdk.run,
    "server": server.run,
    "pages": pages.run,
    "interfaces": interfaces.run,
    "shapes": shapes.run,
    "scaling": scaling.run,
}
