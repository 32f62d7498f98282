"""The option that moves scoring to a cluster."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from marksheet.client.connection import is_remote, store_url
from marksheet.model.errors import InvalidInput

_HELP = "A Dask scheduler, such as tcp://host:8786, for the work of this process. Default: $MARKSHEET_CLUSTER."


def cluster_option(command: Callable[..., None]) -> Callable[..., None]:
    """Wraps the command, since an option's own callback may run before `--url` is known."""

    @wraps(command)
    def on_cluster(cluster: str | None, url: str | None, **others: Any) -> None:
        if cluster and is_remote(store_url(url)):
            raise InvalidInput(
                "--cluster has no effect with a server's URL, since the server does the work. "
                "Give it to `marksheet serve` or `marksheet worker` instead."
            )
        command(cluster=cluster, url=url, **others)

    return click.option("--cluster", metavar="ADDRESS", help=_HELP)(on_cluster)
