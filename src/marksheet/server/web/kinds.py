"""The kinds of a run's failures, on the tab that explains them."""

from typing import Any

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.judges import Spending
from marksheet.model.kinds import KindsRequest
from marksheet.model.runs import Run
from marksheet.server.web.pages import Visit, redirect


class Asked(Struct):
    evaluator: str | None = None
    against: int | None = None
    model: str | None = None
    judge: str | None = None
    max_cost: float | None = None
    max_calls: int | None = None


def shown(visit: Visit, run: Run, evaluator: str, against: int | None) -> dict[str, Any]:
    """What `kinds.html` needs."""
    judges = [link for link in visit.service.links.list(run.dataset_id) if link.on_request]
    return {"found": visit.service.kinds.latest(run.id, evaluator, against), "judges": judges}


def start(visit: Visit, run_id: int) -> Response:
    form = visit.form(Asked)
    model, spending = None if form.judge else (form.model or "").strip() or None, Spending(True, form.max_cost, form.max_calls)
    started = visit.service.kinds.start(KindsRequest(run_id, form.evaluator, model, form.judge, form.against, (), spending))
    # A few failures are sorted by the time the page is shown.
    visit.service.runs.get(started.id, wait=2)
    return redirect(f"/runs/{run_id}/explain", evaluator=form.evaluator, against=form.against)
