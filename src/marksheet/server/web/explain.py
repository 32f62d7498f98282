"""The tab that shows where a run's failures gather."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.client.rules import parse_rule
from marksheet.model.analysis import Matching
from marksheet.server.web.pages import Visit, action, page, redirect


class Asked(Struct):
    evaluator: str | None = None
    against: str | None = None
    trial_of: str | None = None
    output_field: str | None = None


class NewSlice(Struct):
    name: str
    rule: str


def show(visit: Visit, run_id: int) -> Response:
    run, asked = visit.service.runs.get(run_id), visit.query(Asked)
    others = [each for each in visit.service.runs.list(50, run.dataset_id) if each.id != run.id]
    return visit.render("explain.html", run=run, asked=asked, series=run.series_named(asked.evaluator), others=others)


def groups(visit: Visit, run_id: int) -> Response:
    asked = visit.query(Asked)
    matching = Matching.of(None, None, asked.output_field or None, asked.trial_of or None)
    found = visit.service.analysis.explain(run_id, asked.evaluator, asked.against or None, matching)
    return visit.render("explain_groups.html", found=found)


def make_slice(visit: Visit, run_id: int) -> Response:
    form, run = visit.form(NewSlice), visit.service.runs.get(run_id)
    made = visit.service.slices.create(run.dataset_id, form.name, rule=parse_rule(form.rule))
    return redirect(f"/runs/{run_id}/rows", slice=made.name, evaluator=visit.query(Asked).evaluator)


ROUTES = [
    page("/runs/{run_id}/explain", show),
    page("/runs/{run_id}/explain/groups", groups),
    action("/runs/{run_id}/explain/slice", make_slice, refused=show),
]
