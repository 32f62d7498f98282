"""The pages of labelling."""

from starlette.routing import Route

ROUTES: list[Route] = []
