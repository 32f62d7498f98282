"""The tab that shows where a run's failures gather."""

from contextlib import suppress

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.analysis import Matching
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.judges import Spending
from marksheet.model.kinds import KindsRequest
from marksheet.model.rules import parse_rule
from marksheet.server.web.pages import Visit, action, page, redirect


class Asked(Struct):
    evaluator: str | None = None
    against: str | None = None
    trial_of: str | None = None
    output_field: str | None = None
    case_field: str | None = None
    pair_by: str | None = None

    @property
    def matching(self) -> Matching:
        return Matching.of(
            self.pair_by or None, self.case_field or None, self.output_field or None, self.trial_of or None
        )


class NewKinds(Struct):
    model: str | None = None
    judge: str | None = None
    max_cost: float | None = None
    max_calls: int | None = None


class NewSlice(Struct):
    name: str
    rule: str


def show(visit: Visit, run_id: int) -> Response:
    run, asked = visit.service.runs.get(run_id), visit.query(Asked)
    others = [each for each in visit.service.runs.list(50, run.dataset_id) if each.id != run.id]
    kinds = None
    # The groups, which load later, say why the failures cannot be told.
    with suppress(InvalidInput, NotFound):
        kinds = visit.service.kinds.latest(run.id, asked.evaluator, asked.against or None, asked.matching)
    judges = [link for link in visit.service.links.list(run.dataset_id) if link.on_request]
    series = run.series_named(asked.evaluator)
    return visit.render("explain.html", run=run, asked=asked, series=series, others=others, found=kinds, judges=judges)


def groups(visit: Visit, run_id: int) -> Response:
    asked = visit.query(Asked)
    found = visit.service.analysis.explain(run_id, asked.evaluator, asked.against or None, asked.matching)
    return visit.render("explain_groups.html", found=found)


def make_slice(visit: Visit, run_id: int) -> Response:
    form, run = visit.form(NewSlice), visit.service.runs.get(run_id)
    made = visit.service.slices.create(run.dataset_id, form.name, rule=parse_rule(form.rule))
    return redirect(f"/runs/{run_id}/rows", slice=made.name, evaluator=visit.query(Asked).evaluator)


def sort(visit: Visit, run_id: int) -> Response:
    asked, form = visit.query(Asked), visit.form(NewKinds)
    model = None if form.judge else (form.model or "").strip() or None
    spending = Spending(max_cost=form.max_cost, max_calls=form.max_calls)
    request = KindsRequest(
        run_id, asked.evaluator, model, form.judge, asked.against or None, (), spending, asked.matching
    )
    # A few failures are sorted by the time that the page is shown.
    visit.service.runs.get(visit.service.kinds.start(request).id, wait=2)
    return redirect(visit.here(f"/runs/{run_id}/explain") + "#kinds")


ROUTES = [
    page("/runs/{run_id}/explain", show),
    page("/runs/{run_id}/explain/groups", groups),
    action("/runs/{run_id}/explain/slice", make_slice, refused=show),
    action("/runs/{run_id}/explain/kinds", sort, refused=show),
]
