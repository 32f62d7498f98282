"""`marksheet serve`."""

import os

import click

from marksheet.cli import options
from marksheet.cli.cluster import cluster_option
from marksheet.cli.output import write
from marksheet.cli.startup import opened
from marksheet.client.connection import is_remote, store_url
from marksheet.engine.processes import forkserver
from marksheet.model.errors import InvalidInput
from marksheet.model.work import WorkOptions

_SHORTEST_PUBLIC_KEY = 20


@click.command()
@click.option("--host", metavar="HOST", default="127.0.0.1", help="The address to listen on. Default: loopback.")
@click.option("--port", metavar="PORT", type=click.IntRange(0, 65535), default=8640, help="Default: 8640.")
@click.option("--allow-unconfined", is_flag=True, help="Run users' code even where it cannot be confined.")
@click.option("--no-worker", is_flag=True, help="Leave all runs to `marksheet worker` processes.")
@cluster_option
@options.url
def serve(host: str, port: int, allow_unconfined: bool, no_worker: bool, cluster: str | None, url: str | None) -> None:
    """Serve the HTTP and GraphQL APIs, and work on the runs that they start."""
    admin_key = os.environ.pop("MARKSHEET_ADMIN_KEY", "").strip() or None
    if is_remote(store_url(url)):
        raise InvalidInput("A server needs the database itself. Give --url a file's path or a postgresql:// URL.")
    if admin_key and len(admin_key) < _SHORTEST_PUBLIC_KEY and host not in ("127.0.0.1", "::1", "localhost"):
        raise InvalidInput(
            f"Beyond loopback, MARKSHEET_ADMIN_KEY needs {_SHORTEST_PUBLIC_KEY} random characters or more."
        )
    forkserver.warm(pandas=True)
    with opened(url, "marksheet.server.app", WorkOptions(cluster, allow_unconfined)) as service:
        from marksheet.server import app

        def announce(address: str) -> None:
            lines = [f"Marksheet is at {address}"]
            if first := service.bootstrap(admin_key):
                lines.append(
                    f"Sign in as the administrator, once, within a day: {address}/signin?token={first[0].secret}"
                )
                lines.append(f"The administrator's API key, which is shown only now: {first[1].secret}")
            write("".join(f"{line}\n" for line in lines))

        if no_worker:
            service.leave_work_to_others()
        app.serve(service, host, port, announce)
