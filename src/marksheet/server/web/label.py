"""The pages on which a random sample is labelled, and an evaluator is measured against the labels."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.analysis import Drawn
from marksheet.model.errors import Conflict, InvalidInput, NotFound
from marksheet.model.runs import Series
from marksheet.server.web import datapoints
from marksheet.server.web.pages import Visit, action, page, redirect
from marksheet.server.web.runs import Offset


class Asked(Struct):
    evaluator: str | None = None
    at: Offset | None = None
    truth: str | None = None


class Drawing(Struct):
    size: int


class Answer(Struct):
    at: Offset
    label: str
    position: Offset | None = None


def _options(series: Series) -> list[str]:
    """The labels to choose from, in an order that is the same for every row. With none, a score is typed."""
    declared = [choice.label for choice in series.output.values]
    return declared or (["true", "false"] if series.summary.pass_rate else [])


def _drawn(sample: list[Drawn], at: int) -> Drawn:
    if at >= len(sample):
        raise NotFound(f"The sample has {len(sample):,} rows only. Draw more to go on.")
    return sample[at]


def show(visit: Visit, run_id: int) -> Response:
    service, asked = visit.service, visit.query(Asked)
    run = service.runs.get(run_id)
    series = run.series_named(asked.evaluator)
    sample = service.analysis.sample(run_id, series.name)
    waiting = [index for index, each in enumerate(sample) if each.label is None]
    at = next(iter(waiting), None) if asked.at is None else asked.at
    # The template gets the datapoint without its results, so that no verdict can reach the page.
    datapoint = {} if at is None else service.browsing.at(run_id, [_drawn(sample, at).position])[0].datapoint
    gist = datapoints.gist(series, datapoint)
    return visit.render(
        "label.html",
        run=run,
        series=series,
        sample=sample,
        labelled=len(sample) - len(waiting),
        at=at,
        gist=gist,
        rest={name: value for name, value in datapoint.items() if name not in gist},
        options=_options(series),
    )


def draw(visit: Visit, run_id: int) -> Response:
    name = visit.service.runs.get(run_id).series_named(visit.query(Asked).evaluator).name
    visit.service.analysis.sample(run_id, name, visit.form(Drawing).size)
    return redirect(f"/runs/{run_id}/label", evaluator=name)


def answer(visit: Visit, run_id: int) -> Response:
    service, given = visit.service, visit.form(Answer)
    run = service.runs.get(run_id)
    series = run.series_named(visit.query(Asked).evaluator)
    if (options := _options(series)) and given.label not in options:
        raise InvalidInput(f"Choose one of the labels: {', '.join(options)}.")
    drawn = _drawn(service.analysis.sample(run_id, series.name), given.at)
    if given.position not in (None, drawn.position):
        raise Conflict("The sample changed while this row was open, so the label was not stored. Label the row below.")
    service.labels.add(run.dataset_id, series.name, {drawn.id: given.label}, run=run.id)
    return redirect(f"/runs/{run_id}/label", evaluator=series.name)


def adopt(visit: Visit, run_id: int) -> Response:
    name = visit.service.runs.get(run_id).series_named(visit.query(Asked).evaluator).name
    visit.service.labels.adopt(run_id, name)
    return redirect(f"/runs/{run_id}/agreement", evaluator=name)


def new_question(visit: Visit, run_id: int) -> Response:
    name = visit.service.runs.get(run_id).series_named(visit.query(Asked).evaluator).name
    visit.service.labels.new_question(run_id, name)
    return redirect(f"/runs/{run_id}/agreement", evaluator=name)


def agreement(visit: Visit, run_id: int) -> Response:
    run, asked = visit.service.runs.get(run_id), visit.query(Asked)
    return visit.render("agreement.html", run=run, series=run.series_named(asked.evaluator), truth=asked.truth)


def measured(visit: Visit, run_id: int) -> Response:
    service, asked = visit.service, visit.query(Asked)
    run = service.runs.get(run_id)
    name = run.series_named(asked.evaluator).name
    found = service.analysis.agreement(run_id, asked.truth or None, name)[0]
    return visit.render("agreement_result.html", run=run, name=name, found=found, truth=asked.truth)


ROUTES = [
    page("/runs/{run_id}/label", show),
    action("/runs/{run_id}/label", answer, refused=show),
    action("/runs/{run_id}/sample", draw, refused=show),
    action("/runs/{run_id}/adopt", adopt, refused=agreement),
    action("/runs/{run_id}/new-question", new_question, refused=agreement),
    page("/runs/{run_id}/agreement", agreement),
    page("/runs/{run_id}/agreement/result", measured),
]
