"""The pages of datasets."""

from starlette.routing import Route

ROUTES: list[Route] = []
