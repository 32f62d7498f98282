"""The pages of comparisons."""

from starlette.routing import Route

ROUTES: list[Route] = []
