"""`marksheet slice`."""

import click

from marksheet.cli import json_output, options, selecting
from marksheet.cli.output import tell, write_json
from marksheet.cli.startup import opened
from marksheet.model.benchmarks import Slice, SliceSize
from marksheet.model.errors import InvalidInput, counted
from marksheet.model.queries import RowQuery

group = click.Group("slice", help="Name subsets of a dataset, for reports and comparisons.")
slice_name = click.argument("slice_name", metavar="NAME")


def _shape(found: Slice, size: SliceSize) -> json_output.Shape:
    return json_output.slice_(found, None if found.rule else size.rows) | {"rows": size.rows, "note": size.note}


@group.command()
@options.dataset_name
@slice_name
@click.argument("ids", nargs=-1)
@click.option("--from", "--run", "run", metavar="RUN", help="Select among this run's rows, by its results too.")
@selecting.only
@click.option("--description", metavar="TEXT", default="", help="What its rows have in common.")
@options.as_json
@options.url
def create(
    name: str,
    slice_name: str,
    ids: tuple[str, ...],
    run: str | None,
    only: RowQuery,
    description: str,
    as_json: bool,
    url: str | None,
) -> None:
    """Make a slice of the rows that are selected, or of those with the given ids.

    \b
    marksheet slice create answers billing --where 'topic == billing'
    marksheet slice create answers escalated q03 q17
    marksheet slice create answers wrong --from nightly --failed correct
    """
    from marksheet.client import slices

    if bool(ids) == (run is not None or only != RowQuery()):
        raise InvalidInput("Give either the rows' ids or a rule, as in --where 'topic == billing'.")
    with opened(url) as service:
        if ids:
            made = service.slices.create(name, slice_name, description, None, list(ids))
        else:
            made = slices.create(service, name, slice_name, description, only, run)
        size = service.slices.size(made.id)
    if as_json:
        write_json(_shape(made, size))
    else:
        rows = counted(size.rows or 0, "row")
        tell(f"Made slice {made.name} of {name}, with {rows}. {size.note or 'Reports and comparisons now show it.'}")


@group.command("list")
@options.dataset_name
@options.as_json
@options.url
def list_(name: str, as_json: bool, url: str | None) -> None:
    """List a dataset's slices."""
    with opened(url) as service:
        found = [(one, service.slices.size(one.id)) for one in service.slices.list(name)]
    if as_json:
        write_json([_shape(*pair) for pair in found])
    else:
        from marksheet.cli.views import datasets as view

        view.slices(found)


@group.command()
@options.dataset_name
@slice_name
@options.url
def delete(name: str, slice_name: str, url: str | None) -> None:
    """Delete a slice. Its rows stay in the dataset."""
    with opened(url) as service:
        service.slices.delete(name, slice_name)
    tell(f"Deleted slice {slice_name} of {name}.")
