"""Starting a run, with an estimate of what its judges would cost."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.datasets import Selection
from marksheet.model.errors import Forbidden, InvalidInput
from marksheet.model.judges import Estimate, Spending
from marksheet.model.runs import RunRequest
from marksheet.server.web.pages import Visit, action, page, redirect

# An estimate renders every prompt, so for more rows it waits to be asked for.
_ESTIMATED_UNASKED = 20_000


class Choices(Struct):
    links: tuple[int, ...] = ()
    split: str | None = None
    rows: int | None = None
    name: str | None = None
    trial_of: str | None = None
    max_cost: float | None = None
    max_calls: int | None = None
    fresh: bool = False


def _request(visit: Visit, dataset_id: int) -> RunRequest:
    if not (form := visit.form(Choices)).links:
        raise InvalidInput("No evaluator is chosen. Tick one or more.")
    return RunRequest(
        dataset_id,
        link_ids=form.links,
        selection=Selection((form.split,) if form.split else None, form.rows),
        name=form.name,
        trial_of=form.trial_of,
        spending=Spending(not form.fresh, form.max_cost, form.max_calls),
    )


def choose(
    visit: Visit, dataset_id: int, estimates: list[Estimate] | None = None, problem: str | None = None
) -> Response:
    if not visit.may("member"):
        raise Forbidden("Starting a run takes the role member. Ask an administrator.")
    dataset, links = visit.service.datasets.get(dataset_id), visit.service.links.list(dataset_id)
    given = visit.sent or visit.request.query_params
    return visit.render(
        "start_run.html",
        dataset=dataset,
        links=links,
        given=given,
        chosen=[link.id for link in links if str(link.id) in given.getlist("links") or not given],
        unasked=bool(dataset.version and dataset.version.rows <= _ESTIMATED_UNASKED),
        estimates=estimates,
        problem=problem,
    )


def estimate(visit: Visit, dataset_id: int) -> Response:
    try:
        return choose(visit, dataset_id, visit.service.judges.estimate(_request(visit, dataset_id)))
    except InvalidInput as error:
        return choose(visit, dataset_id, problem=error.worded("page"))


def start(visit: Visit, dataset_id: int) -> Response:
    return redirect(f"/runs/{visit.service.runs.start(_request(visit, dataset_id)).id}")


ROUTES = [
    page("/datasets/{dataset_id}/run", choose),
    action("/datasets/{dataset_id}/run", start, refused=choose),
    action("/datasets/{dataset_id}/estimate", estimate),
]
