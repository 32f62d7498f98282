"""`marksheet dataset`."""

from pathlib import Path
from typing import Annotated

from msgspec import structs
from typer import Argument, Option, Typer

from marksheet.cli import options, shapes
from marksheet.cli.output import counted, tell, write_json
from marksheet.cli.progress import Bars
from marksheet.cli.startup import opened
from marksheet.client import scoring
from marksheet.engine import forkserver

app = Typer(no_args_is_help=True, help="Import, export and look at datasets.")


@app.command("import")
def import_(
    file: Annotated[str, Argument(metavar="FILE", help="A file, or - for standard input.")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The dataset. Default: by the file's name.")
    ] = None,
    append: Annotated[bool, Option("--append", help="Add to the current rows instead of replacing them.")] = False,
    split: Annotated[str | None, Option("--split", metavar="NAME", help="Put every row in this split.")] = None,
    id_field: options.IdField = None,
    file_format: options.FileFormat = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    sheet: options.Sheet = None,
    header_row: options.HeaderRow = None,
    types: options.Types = None,
    as_json: options.Json = False,
    url: options.Url = None,
) -> None:
    """Store a file as a dataset's current version."""
    forkserver.warm(pandas=False)
    source = options.import_options(file, id_field, file_format, encoding, delimiter, sheet, header_row, types)
    with opened(url) as service, Bars() as bars:
        staged = scoring.upload(service, structs.replace(source, split=split), bars)
        dataset = service.datasets.publish(staged.id, name or scoring.dataset_name(file), append=append)
    shape = shapes.dataset(dataset)
    if as_json:
        write_json(shape)
    else:
        tell(f"Dataset {dataset.name} is at version {shape['version']}, with {counted(shape['rows'], 'row')}.")


@app.command()
def export(
    name: options.DatasetName,
    file: Annotated[Path, Argument(metavar="FILE", help="Where to write. The extension gives the format.")],
    version: Annotated[
        int | None, Option("--version", metavar="N", min=1, help="The version. Default: the current one.")
    ] = None,
    splits: options.Splits = None,
    rows: options.RowLimit = None,
    url: options.Url = None,
) -> None:
    """Write a dataset's rows to a file."""
    with opened(url) as service:
        from marksheet.datasets.selection import selected
        from marksheet.datasets.writers import check_target, write_datapoints

        check_target(file, datapoints=True)
        selection = options.selection(splits, rows)
        if version is None and (current := service.datasets.get(name).version):
            version = current.number
        blocks = service.datasets.blocks(name, version, selection)
        [chosen] = (one for one in service.datasets.versions(name) if one.number == version)
        write_datapoints(selected(blocks, selection), chosen.fields, file)
    tell(f"Wrote version {chosen.number} of {name} to {file}.")


@app.command("list")
def list_(as_json: options.Json = False, url: options.Url = None) -> None:
    """List datasets."""
    with opened(url) as service:
        found = service.datasets.list()
    if as_json:
        write_json([shapes.dataset(dataset) for dataset in found])
    else:
        from marksheet.cli.views import datasets as view

        view.listing(found)


@app.command()
def show(name: options.DatasetName, as_json: options.Json = False, url: options.Url = None) -> None:
    """Show a dataset's fields, splits, versions and evaluators."""
    with opened(url) as service:
        dataset, versions, links = service.datasets.get(name), service.datasets.versions(name), service.links.list(name)
    if as_json:
        history = [shapes.dataset_version(version) for version in versions]
        write_json({**shapes.dataset(dataset), "versions": history, "evaluators": list(map(shapes.link, links))})
    else:
        from marksheet.cli.views import datasets as view

        view.details(dataset, versions, links)


@app.command()
def delete(
    name: options.DatasetName,
    force: Annotated[bool, Option("--force", help="Delete its runs and their results too.")] = False,
    url: options.Url = None,
) -> None:
    """Delete a dataset and all its versions."""
    with opened(url) as service:
        service.datasets.delete(name, force=force)
    tell(f"Deleted dataset {name}.")
