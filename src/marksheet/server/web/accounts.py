"""The pages of users and keys."""

from starlette.routing import Route

ROUTES: list[Route] = []
