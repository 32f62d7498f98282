"""The pages of runs."""

from starlette.responses import Response

from marksheet.server.web.pages import Visit, page


def listing(visit: Visit) -> Response:
    return visit.render("runs.html", runs=visit.service.runs.list())


ROUTES = [page("/", listing), page("/runs", listing)]
