"""The pages of a run's rows."""

from starlette.routing import Route

ROUTES: list[Route] = []
