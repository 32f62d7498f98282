"""The option that moves scoring to a cluster."""

import os

import click


def _use(context: click.Context, parameter: click.Parameter, address: str | None) -> None:
    if address:
        os.environ["MARKSHEET_CLUSTER"] = address


option = click.option(
    "--cluster",
    metavar="ADDRESS",
    callback=_use,
    expose_value=False,
    help="A Dask scheduler, such as tcp://host:8786, for the work of this process. Default: $MARKSHEET_CLUSTER.",
)
