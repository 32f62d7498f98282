"""The web app. Pages are rendered here, and call only the service."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from marksheet.model.errors import NotFound
from marksheet.server.requests import failure
from marksheet.server.web import (
    accounts,
    compare,
    datasets,
    evaluators,
    explain,
    improving,
    label,
    monitoring,
    rows,
    runs,
    sessions,
    standings,
    watches,
)
from marksheet.server.web.pages import Visit, answer

_FOLDER = Path(__file__).parent / "static"
_FILES = StaticFiles(directory=_FOLDER)


def _missing(visit: Visit) -> Response:
    raise NotFound("There is no page at this address. Check it, or start again from the runs.")


async def nowhere(request: Request, error: Exception) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return await answer(request, _missing)
    return failure(request, NotFound("There is nothing at this address. /docs lists the calls."))


async def _static(request: Request) -> Response:
    """Styles and scripts are public, since the sign-in page needs them."""
    if (name := request.path_params["name"]) not in {file.name for file in _FOLDER.iterdir()}:
        return await answer(request, _missing)
    response = await _FILES.get_response(name, request.scope)
    response.headers.update({"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"})
    return response


def routes() -> list[Route]:
    modules = (sessions, datasets, evaluators, accounts, runs, rows, compare, standings, explain, label, improving)
    own = (route for module in (*modules, watches, monitoring) for route in module.ROUTES)
    return [Route("/static/{name}", _static), *own]
