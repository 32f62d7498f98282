"""The routes of a server, and running it."""

import signal
import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from marksheet.model.errors import InvalidInput, MarksheetError
from marksheet.server import graphql, logs, metrics, otlp, web
from marksheet.server.http import openapi, routes
from marksheet.server.requests import as_json, caller, failure, fault
from marksheet.service import Service

_GRACE_SECONDS = 10
# Longer than clients and proxies keep an idle connection, so that none sends a request down one that is closing.
_IDLE_SECONDS = 75


async def _health(request: Request) -> Response:
    return as_json({"status": "ok"})


async def _spec(request: Request) -> Response:
    await caller(request, browser=True)
    return as_json(openapi.spec())


async def _docs(request: Request) -> Response:
    await caller(request, browser=True)
    return HTMLResponse(openapi.page(), headers={"Content-Security-Policy": "default-src 'none'"})


def create_app(service: Service) -> Starlette:
    app = Starlette(
        routes=[
            Route("/healthz", _health),
            Route("/metrics", metrics.endpoint),
            Route("/docs", _docs),
            Route("/openapi.json", _spec),
            Route("/graphql", graphql.endpoint, methods=["POST"]),
            Route("/v1/traces", otlp.endpoint, methods=["POST"]),
            Route("/v1/logs", otlp.endpoint, methods=["POST"]),
            *routes.routes(),
            *web.routes(),
        ],
        middleware=[Middleware(logs.RequestLog)],
        exception_handlers={404: web.nowhere, MarksheetError: failure, Exception: fault},
    )
    app.state.service = service
    return app


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.begin_closing()
        await super().shutdown(sockets)


def serve(service: Service, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve and work until a signal. Requests in progress finish, and unfinished runs are then handed back."""
    logs.configure()
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InvalidInput(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = _Server(config, service)
        # uvicorn handles signals only while it runs, and then raises them again. Work must be handed back even so.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        threading.Thread(
            target=service.work, kwargs={"served_only": True}, name="marksheet-claims", daemon=True
        ).start()
        threading.Thread(target=service.assemble, name="marksheet-traffic", daemon=True).start()
        server.run([listener])
