"""The page on which a judge with new examples is compared with the judge as it was, and adopted."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.examples import USUAL_EXAMPLES
from marksheet.model.judges import Spending
from marksheet.server.web import label
from marksheet.server.web.pages import Visit, action, page, redirect


class Wanted(Struct):
    examples: int = USUAL_EXAMPLES
    max_cost: float | None = None


def start(visit: Visit, run_id: int) -> Response:
    asked, form = visit.query(label.Asked), visit.form(Wanted)
    name = visit.service.runs.get(run_id).series_named(asked.evaluator).name
    spending = Spending(max_cost=form.max_cost)
    trial = visit.service.judges.improve(run_id, name, asked.truth, form.examples, spending=spending)
    return redirect(f"/runs/{trial.id}/improvement")


def show(visit: Visit, run_id: int) -> Response:
    return visit.render("improvement.html", run=visit.service.runs.get(run_id))


def result(visit: Visit, run_id: int) -> Response:
    run = visit.service.runs.get(run_id, wait=20.0)
    return visit.render("improvement_result.html", run=run, found=visit.service.judges.improvement(run_id))


def adopt(visit: Visit, run_id: int) -> Response:
    visit.service.judges.adopt(run_id)
    return redirect(f"/runs/{run_id}/improvement")


ROUTES = [
    action("/runs/{run_id}/improve", start, refused=label.agreement),
    page("/runs/{run_id}/improvement", show),
    page("/runs/{run_id}/improvement/result", result),
    action("/runs/{run_id}/improvement", adopt, refused=show),
]
