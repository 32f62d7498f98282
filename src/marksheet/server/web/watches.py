"""The tab on which a dataset's watch is switched on and off."""

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.watches import WatchSettings
from marksheet.server.web.pages import Visit, action, page, redirect


class Switch(Struct):
    sample_rate: float = 1.0
    daily_cost: float | None = None
    daily_calls: int | None = None


def show(visit: Visit, dataset_id: int) -> Response:
    service = visit.service
    return visit.render(
        "dataset_watch.html", dataset=service.datasets.get(dataset_id), watch=service.watches.get(dataset_id)
    )


def start(visit: Visit, dataset_id: int) -> Response:
    form = visit.form(Switch)
    visit.service.watches.start(dataset_id, WatchSettings(form.sample_rate, form.daily_cost, form.daily_calls))
    return redirect(f"/datasets/{dataset_id}/watch")


def stop(visit: Visit, dataset_id: int) -> Response:
    visit.service.watches.stop(dataset_id)
    return redirect(f"/datasets/{dataset_id}/watch")


ROUTES = [
    page("/datasets/{dataset_id}/watch", show),
    action("/datasets/{dataset_id}/watch", start, refused=show),
    action("/datasets/{dataset_id}/watch/stop", stop),
]
