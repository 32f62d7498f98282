"""Each module here does a suite's job with one peer, in that peer's environment, and prints a line of JSON.

Importing this package turns the peers' telemetry off, which must happen before they are imported.
"""

import os
import socket
from typing import Any

os.environ.update(
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING_V2="false",
    PHOENIX_TELEMETRY_ENABLED="false",
    PHOENIX_ALLOW_EXTERNAL_RESOURCES="false",
    TQDM_DISABLE="1",
)
_getaddrinfo = socket.getaddrinfo


def _loopback_only(host: Any, *args: Any, **kwargs: Any) -> Any:
    """A backstop to the switches above: no name other than loopback resolves."""
    if host not in (None, "127.0.0.1", b"127.0.0.1", "localhost"):
        raise OSError(f"The benchmarks allow loopback only, not {host!r}.")
    return _getaddrinfo(host, *args, **kwargs)


socket.getaddrinfo = _loopback_only
