"""`marksheet dataset`."""

from pathlib import Path
from typing import Any

import click
from msgspec import structs

from marksheet.cli import curating, json_output, options
from marksheet.cli.output import tell, write_json
from marksheet.cli.progress import Bars
from marksheet.cli.startup import opened
from marksheet.client import exports, scoring
from marksheet.engine.processes import forkserver
from marksheet.model.datasets import Dataset, Edited
from marksheet.model.errors import counted

group = click.Group(
    "dataset", help="Import, correct, export and look at datasets.", commands=[curating.add, curating.diff]
)


@group.command("import")
@click.argument("file")
@click.option("--name", metavar="NAME", help="The dataset. Default: by the file's name.")
@click.option("--append", is_flag=True, help="Add to the current rows instead of replacing them.")
@click.option("--update", is_flag=True, help="Change the given fields of the rows with these ids, and add the others.")
@click.option("--split", metavar="NAME", help="Put every row in this split.")
@options.file
@options.as_json
@options.url
def import_(
    file: str,
    name: str | None,
    append: bool,
    update: bool,
    split: str | None,
    as_json: bool,
    url: str | None,
    **reading: Any,
) -> None:
    """Store a file, or - for standard input, as a dataset's current version."""
    if append and update:
        raise click.UsageError("Give --append or --update, not both. --update adds new rows too.")
    forkserver.warm(pandas=False)
    source = options.import_options(file, **reading)
    with opened(url) as service, Bars() as bars:
        staged = scoring.upload(service, structs.replace(source, split=split), bars)
        name = name or scoring.dataset_name(file)
        if update:
            edited = service.datasets.upsert(staged.id, name)
            dataset = service.datasets.get(name)
        else:
            edited, dataset = None, service.datasets.publish(staged.id, name, append=append)
    _present(dataset, as_json, edited)


@group.command()
@options.dataset_name
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@options.as_json
@options.url
def remove(name: str, ids: tuple[str, ...], as_json: bool, url: str | None) -> None:
    """Drop the rows with these ids, as a new version."""
    with opened(url) as service:
        edited = service.datasets.remove(name, list(ids))
        dataset = service.datasets.get(name)
    _present(dataset, as_json, edited)


@group.command()
@options.dataset_name
@click.argument("version", type=click.IntRange(1))
@options.as_json
@options.url
def restore(name: str, version: int, as_json: bool, url: str | None) -> None:
    """Make an earlier version the current one."""
    with opened(url) as service:
        dataset = service.datasets.restore(name, version)
    _present(dataset, as_json)


@group.command()
@options.dataset_name
@click.argument("file")
@options.file
@options.as_json
@options.url
def join(name: str, file: str, as_json: bool, url: str | None, **reading: Any) -> None:
    """Add a file's fields to the rows with the same ids, as a new version."""
    forkserver.warm(pandas=False)
    source = options.import_options(file, **reading)
    with opened(url) as service, Bars() as bars:
        dataset_id = service.datasets.get(name).id
        dataset = service.datasets.join(scoring.upload(service, source, bars).id, dataset_id)
    _present(dataset, as_json)


def _present(dataset: Dataset, as_json: bool, edited: Edited | None = None) -> None:
    shape = json_output.dataset(structs.replace(dataset, version=edited.version) if edited else dataset)
    counts = {"changed": edited.changed, "added": edited.added, "removed": edited.removed} if edited else {}
    if as_json:
        write_json({**shape, **counts, **({"outdated": edited.outdated, "kept": edited.kept} if edited else {})})
    else:
        if edited:
            done = ", ".join(f"{verb} {counted(count, 'row')}" for verb, count in counts.items() if count)
            tell(f"{done.capitalize() or 'No row changed'}.")
            if edited.outdated:
                tell(
                    f"Took the task's output from {counted(edited.outdated, 'row')}, since a field that it read has "
                    "changed. Earlier versions keep it. Run the task again for new outputs."
                )
            if edited.kept:
                tell(f"The file has an earlier run's output for {counted(edited.kept, 'row')}, which was left out.")
        tell(f"Dataset {dataset.name} is at version {shape['version']}, with {counted(shape['rows'], 'row')}.")


@group.command()
@options.dataset_name
@click.argument("file", type=Path)
@click.option("--version", metavar="N", type=click.IntRange(1), help="The version. Default: the current one.")
@options.rows
@options.url
def export(
    name: str, file: Path, version: int | None, splits: tuple[str, ...], rows: int | None, url: str | None
) -> None:
    """Write a dataset's rows to a file, in the format of its extension."""
    with opened(url) as service:
        chosen = service.datasets.version(name, version)
        exports.write_dataset(service, chosen, options.selection(splits, rows), file)
    tell(f"Wrote version {chosen.number} of {name} to {file}.")


@group.command("list")
@options.as_json
@options.url
def list_(as_json: bool, url: str | None) -> None:
    """List datasets."""
    with opened(url) as service:
        found = service.datasets.list()
    if as_json:
        write_json([json_output.dataset(dataset) for dataset in found])
    else:
        from marksheet.cli.views import datasets as view

        view.listing(found)


@group.command()
@options.dataset_name
@options.as_json
@options.url
def show(name: str, as_json: bool, url: str | None) -> None:
    """Show a dataset's fields, splits, versions and evaluators."""
    with opened(url) as service:
        dataset, versions, links = service.datasets.get(name), service.datasets.versions(name), service.links.list(name)
    if as_json:
        history = [json_output.dataset_version(version) for version in versions]
        write_json(
            {**json_output.dataset(dataset), "versions": history, "evaluators": list(map(json_output.link, links))}
        )
    else:
        from marksheet.cli.views import datasets as view

        view.details(dataset, versions, links)


@group.command()
@options.dataset_name
@click.option("--force", is_flag=True, help="Delete its runs, their results and those of its watch too.")
@options.url
def delete(name: str, force: bool, url: str | None) -> None:
    """Delete a dataset and all its versions."""
    with opened(url) as service:
        service.datasets.delete(name, force=force)
    tell(f"Deleted dataset {name}.")
