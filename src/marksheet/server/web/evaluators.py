"""The pages of evaluator set-up."""

from starlette.routing import Route

ROUTES: list[Route] = []
