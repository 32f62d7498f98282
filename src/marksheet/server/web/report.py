"""A run's report as one file, which has no script and loads nothing."""

import base64
import hashlib
from pathlib import Path

from markupsafe import Markup

from marksheet.datasets.outputs import replacing
from marksheet.model.browsing import Row, RowQuery
from marksheet.model.runs import Run, Series
from marksheet.server.web.rendering import render
from marksheet.service import Service

_WORST = 25
_ERRORS = 10


def _examples(service: Service, run: Run, series: Series) -> dict[str, list[Row]]:
    minimized, name = series.output.direction == "MINIMIZE", series.name
    worst = RowQuery(name, "scored", sort="highest" if minimized else "lowest")
    order = "First rows" if series.summary.mean is None else f"{worst.sort.capitalize()} scores"
    # The series of a step share its errors.
    step = run.execution_of(series)
    errors = service.browsing.page(run.id, RowQuery(name, "error"), 0, _ERRORS).rows if series == step.series[0] else []
    return {
        f"Errors of {step.name}": errors,
        f"{order} of {name}": service.browsing.page(run.id, worst, 0, _WORST).rows,
    }


def write(service: Service, run: Run, path: Path) -> None:
    """The scores, their breakdown by split and slice, and the worst rows of each series."""
    static = Path(__file__).parent / "static"
    style = "".join((static / name).read_text(encoding="utf-8") for name in ("app.css", "results.css"))
    with replacing(path, "report") as file:
        page = render(
            "report.html",
            visit=None,
            run=run,
            report=service.analysis.report(run.id),
            by=None,
            examples=[(each, _examples(service, run, each)) for each in run.series],
            style=Markup(style),
            digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        )
        file.write(page)
