"""Logs as one JSON object on each line of standard error."""

import json
import logging
import time
from datetime import UTC, datetime

from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger("marksheet.requests")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        return json.dumps(entry | ({"traceback": self.formatException(record.exc_info)} if record.exc_info else {}))


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("marksheet").setLevel(logging.INFO)


class RequestLog:
    """Logs each request. The query string is left out, since a sign-in link's holds a secret."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.monotonic(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            user = scope.get("marksheet.user")
            fields = {
                "method": scope["method"],
                "path": scope["path"][:200],
                "status": status,
                "user": user and user.name,
            }
            log.info("request", extra={"fields": fields | {"ms": round(1000 * (time.monotonic() - started), 1)}})
