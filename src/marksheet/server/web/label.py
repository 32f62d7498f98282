"""The pages on which a team labels a random sample, reads and changes its labels, and measures an evaluator by them."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.benchmarks import Label
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.labels import LabelledRow
from marksheet.model.runs import Run, Series
from marksheet.server.web import datapoints, rows
from marksheet.server.web.pages import Visit, action, page, redirect
from marksheet.server.web.runs import Offset

_PAGE = 25


class Asked(Struct):
    evaluator: str | None = None
    at: Offset | None = None
    second: bool = False
    truth: str | None = None
    disagreed: bool = False
    offset: Offset = 0


class Drawing(Struct):
    size: int


class Place(Struct):
    position: Offset


class Answer(Place):
    label: str
    seen: Offset | None = None
    settle: bool = False


def _asked(visit: Visit, run_id: int) -> tuple[Run, Series, Asked]:
    run, asked = visit.service.runs.get(run_id), visit.query(Asked)
    return run, run.series_named(asked.evaluator), asked


def _options(series: Series) -> list[str]:
    """The labels to choose from, in an order that is the same for every row. With none, one is typed."""
    declared = [choice.label for choice in series.output.values]
    return declared or (["true", "false"] if series.summary.pass_rate else [])


def _render(visit: Visit, template: str, run: Run, series: Series, /, **values: object) -> Response:
    options, asked = _options(series), visit.query(Asked)
    return visit.render(template, run=run, series=series, options=options, asked=asked, size=_PAGE, **values)


def _row(visit: Visit, series: Series, position: int) -> LabelledRow:
    if not (found := visit.service.labelling.at(series.run_id, series.name, [position])):
        raise NotFound(f"{series.name!r} has no result at position {position:,}. Open the row again.")
    return found[0]


def _store(visit: Visit, run_id: int) -> int:
    (run, series, _), given = _asked(visit, run_id), visit.form(Answer)
    if (options := _options(series)) and given.label not in options:
        raise InvalidInput(f"Choose one of the labels: {', '.join(options)}.")
    labels: dict[str, Label] = {_row(visit, series, given.position).id: given.label.strip()}
    visit.service.labels.add(run.dataset_id, series.name, labels, run=run.id, settle=given.settle, seen=given.seen)
    return given.position


def show(visit: Visit, run_id: int) -> Response:
    """A refused form names its row in the address, so it is that row which is shown again."""
    service, (run, series, asked) = visit.service, _asked(visit, run_id)
    turn = service.labelling.deal(run_id, series.name, asked.second, asked.at) if visit.may("member") else None
    position = turn.position if turn else None
    # The template gets the datapoint without its results, so that no verdict can reach the page.
    datapoint = {} if position is None else service.browsing.at(run_id, [position])[0].datapoint
    gist = datapoints.gist(series, datapoint)
    rest = {name: value for name, value in datapoint.items() if name not in gist}
    return _render(visit, "label.html", run, series, turn=turn, gist=gist, rest=rest)


def _onward(visit: Visit, run_id: int) -> Response:
    _, series, asked = _asked(visit, run_id)
    return redirect(f"/runs/{run_id}/label", evaluator=series.name, second="true" if asked.second else None)


def draw(visit: Visit, run_id: int) -> Response:
    visit.service.analysis.sample(run_id, _asked(visit, run_id)[1].name, visit.form(Drawing).size)
    return _onward(visit, run_id)


def answer(visit: Visit, run_id: int) -> Response:
    _store(visit, run_id)
    return _onward(visit, run_id)


def skip(visit: Visit, run_id: int) -> Response:
    series = _asked(visit, run_id)[1]
    visit.service.labelling.skip(run_id, series.name, _row(visit, series, visit.form(Place).position).id)
    return _onward(visit, run_id)


def listing(visit: Visit, run_id: int) -> Response:
    service, (run, series, asked) = visit.service, _asked(visit, run_id)
    found = service.labelling.rows(run_id, series.name, asked.disagreed, asked.offset, _PAGE)
    # Settling the last row of the last page leaves that page empty.
    if asked.offset and not found.rows and not visit.refusal:
        total = found.disagreed if asked.disagreed else found.labelled
        return redirect(visit.here(offset=max(total - 1, 0) // _PAGE * _PAGE or None))
    shown = service.browsing.at(run_id, [row.position for row in found.rows]) if found.rows else []
    return _render(visit, "labels.html", run, series, found=found, columns=datapoints.columns(series, shown))


def change(visit: Visit, run_id: int) -> Response:
    """From a table of labels, which is then shown again."""
    position = _store(visit, run_id)
    return redirect(f"{visit.here()}#row-{position}")


def of_row(visit: Visit, run_id: int, position: int) -> Response:
    run, series, _ = _asked(visit, run_id)
    found = visit.service.labelling.at(run_id, series.name, [position])
    return _render(visit, "row_labels.html", run, series, found=found)


def change_row(visit: Visit, run_id: int, position: int) -> Response:
    _store(visit, run_id)
    return redirect(visit.here(f"/runs/{run_id}/rows/{position}"))


def adopt(visit: Visit, run_id: int) -> Response:
    name = _asked(visit, run_id)[1].name
    visit.service.labels.adopt(run_id, name)
    return redirect(f"/runs/{run_id}/agreement", evaluator=name)


def new_question(visit: Visit, run_id: int) -> Response:
    name = _asked(visit, run_id)[1].name
    visit.service.labels.new_question(run_id, name)
    return redirect(f"/runs/{run_id}/agreement", evaluator=name)


def agreement(visit: Visit, run_id: int) -> Response:
    run, series, _ = _asked(visit, run_id)
    return _render(visit, "agreement.html", run, series)


def measured(visit: Visit, run_id: int) -> Response:
    service, (run, series, asked) = visit.service, _asked(visit, run_id)
    (found,) = service.analysis.agreement(run_id, asked.truth, series.name, _PAGE, asked.offset)
    if found.disputed and not found.disputes:
        return redirect(visit.here(offset=(found.disputed - 1) // _PAGE * _PAGE or None))
    positions = [] if asked.truth else [row.position for row in found.disputes]
    labelled = {row.position: row for row in service.labelling.at(run_id, series.name, positions)}
    return _render(visit, "agreement_result.html", run, series, found=found, labelled=labelled)


ROUTES = [
    page("/runs/{run_id}/label", show),
    action("/runs/{run_id}/label", answer, refused=show),
    action("/runs/{run_id}/skip", skip, refused=show),
    action("/runs/{run_id}/sample", draw, refused=show),
    page("/runs/{run_id}/labels", listing),
    action("/runs/{run_id}/labels", change, refused=listing),
    page("/runs/{run_id}/rows/{position}/labels", of_row),
    action("/runs/{run_id}/rows/{position}/labels", change_row, refused=rows.show),
    action("/runs/{run_id}/adopt", adopt, refused=agreement),
    action("/runs/{run_id}/new-question", new_question, refused=agreement),
    page("/runs/{run_id}/agreement", agreement),
    action("/runs/{run_id}/agreement", change, refused=agreement),
    page("/runs/{run_id}/agreement/result", measured),
]
