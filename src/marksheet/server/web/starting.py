"""Starting a run, with an estimate of what its judges would cost."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Estimate, Spending
from marksheet.model.links import Link
from marksheet.model.queries import RowQuery
from marksheet.model.runs import RunRequest
from marksheet.server.web.pages import Visit, action, page, redirect

# An estimate renders every prompt, so for more rows it waits to be asked for.
ESTIMATED_UNASKED = 20_000


class Choices(Struct):
    links: tuple[int, ...] = ()
    version: int | None = None
    split: str | None = None
    failed: str | None = None
    where: str | None = None
    slice: str | None = None
    rows: int | None = None
    sample: int | None = None
    seed: int | None = None
    outputs_of: int | None = None
    name: str | None = None
    trial_of: str | None = None
    max_cost: float | None = None
    max_calls: int | None = None
    fresh: bool = False
    batch: bool = False


def _versions(visit: Visit, links: list[Link]) -> dict[str, str]:
    """The version that is asked for of each of these evaluators, by its name."""
    given = visit.sent or visit.request.query_params
    return {link.name: str(name) for link in links if (name := given.get(f"version.{link.id}"))}


def request(visit: Visit, dataset_id: int) -> RunRequest:
    if not (form := visit.form(Choices)).links:
        raise InvalidInput("No evaluator is chosen. Tick one or more.")
    ticked = [link for link in visit.service.links.list(dataset_id) if link.id in form.links]
    return RunRequest(
        dataset_id,
        link_ids=form.links,
        dataset_version=form.version,
        evaluator_versions=_versions(visit, ticked),
        selection=Selection(
            (form.split,) if form.split else None, form.rows, form.sample, form.seed or 0, outputs_of=form.outputs_of
        ),
        name=(form.name or "").strip() or None,
        trial_of=form.trial_of,
        only=RowQuery(failed=form.failed, where=form.where, slice=form.slice),
        spending=Spending(not form.fresh, form.max_cost, form.max_calls, form.batch),
    )


class Chosen(Struct):
    version: int | None = None
    outputs_of: int | None = None


def choose(
    visit: Visit, dataset_id: int, estimates: list[Estimate] | None = None, problem: str | None = None
) -> Response:
    visit.require("member", "Starting a run")
    service, given = visit.service, visit.sent or visit.request.query_params
    dataset, links = service.datasets.get(dataset_id), service.links.list(dataset_id)
    asked = visit.form(Chosen) if visit.sent else visit.query(Chosen)
    earlier = None if asked.outputs_of is None else service.runs.get(asked.outputs_of)
    number = earlier.version if earlier else asked.version
    versions = service.datasets.versions(dataset_id)
    ticked = (
        given.getlist("links")
        if visit.sent or "links" in given
        else [str(link.id) for link in links if not link.on_request]
    )
    return visit.render(
        "start_run.html",
        slices=service.slices.list(dataset_id),
        dataset=dataset,
        links=links,
        given=given,
        chosen=[link.id for link in links if str(link.id) in ticked],
        version=dataset.version and service.datasets.version(dataset_id, number),
        versions=versions,
        earlier=earlier,
        version_names={
            link.id: [each.name for each in service.evaluators.versions(link.evaluator.id)] for link in links
        },
        asked=_versions(visit, links),
        unasked=all(each.rows <= ESTIMATED_UNASKED for each in versions),
        estimates=estimates,
        problem=problem,
    )


def estimate(visit: Visit, dataset_id: int) -> Response:
    try:
        return choose(visit, dataset_id, visit.service.judges.estimate(request(visit, dataset_id)))
    except InvalidInput as error:
        return choose(visit, dataset_id, problem=error.worded("page"))


def start(visit: Visit, dataset_id: int) -> Response:
    return redirect(f"/runs/{visit.service.runs.start(request(visit, dataset_id)).id}")


ROUTES = [
    page("/datasets/{dataset_id}/run", choose),
    action("/datasets/{dataset_id}/run", start, refused=choose),
    action("/datasets/{dataset_id}/run/choices", choose),
    action("/datasets/{dataset_id}/estimate", estimate),
]
