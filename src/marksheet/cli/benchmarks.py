"""`marksheet benchmark`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from marksheet.cli import json_output, options
from marksheet.cli.following import following
from marksheet.cli.output import tell, write_json
from marksheet.cli.startup import opened
from marksheet.client import scoring
from marksheet.client.benchmarks import read_benchmark, write_benchmark
from marksheet.model.benchmarks import Benchmark
from marksheet.model.errors import InvalidInput, NotFound, choices, shown

if TYPE_CHECKING:
    from marksheet.service import Service

group = click.Group("benchmark", help="Run benchmarks, follow their trend, and move them between stores.")
benchmark = click.argument("ref", metavar="BENCHMARK")


def _find(service: "Service", ref: str) -> Benchmark:
    every = service.benchmarks.list(include_archived=True)
    found = [one for one in every if str(one.id) == ref] or [one for one in every if one.name == ref]
    if not found:
        raise NotFound(f"There is no benchmark {shown(ref)}. {choices(ref, [one.name for one in every])}")
    if len(found) > 1:
        numbers = ", ".join(str(one.id) for one in found)
        raise InvalidInput(f"Several datasets have a benchmark named {shown(ref)}. Give its number: {numbers}.")
    return found[0]


def _shape(service: "Service", one: Benchmark) -> json_output.Shape:
    return json_output.benchmark(one, service.datasets.get(one.dataset_id), service.criteria.list(one.id))


@group.command("list")
@options.as_json
@options.url
def list_(as_json: bool, url: str | None) -> None:
    """List benchmarks."""
    with opened(url) as service:
        found = [_shape(service, one) for one in service.benchmarks.list()]
    if as_json:
        return write_json(found)
    from marksheet.cli.views import benchmarks as view

    return view.listing(found)


@group.command()
@benchmark
@options.as_json
@options.url
def show(ref: str, as_json: bool, url: str | None) -> None:
    """Show each criteria's trend over the runs of a benchmark, given by its number or name."""
    with opened(url) as service:
        found = _find(service, ref)
        shape, runs = _shape(service, found), service.benchmarks.runs(found.id)
    if as_json:
        return write_json({**shape, "runs": [json_output.run(one) for one in runs]})
    from marksheet.cli.views import benchmarks as view

    return view.trend(shape, runs)


@group.command()
@benchmark
@click.option("--name", metavar="NAME", help="A name for the run.")
@click.option("--split", "splits", metavar="NAME", multiple=True, help="Repeatable. Default: train and valid.")
@options.trial_of
@options.as_json
@options.url
def run(
    ref: str, name: str | None, splits: tuple[str, ...], trial_of: str | None, as_json: bool, url: str | None
) -> None:
    """Score the dataset's current version on every criteria."""
    with following(url, as_json) as (service, bars):
        started = service.benchmarks.execute(_find(service, ref).id, list(splits) or None, name=name, trial_of=trial_of)
        scoring.follow(service, [started], bars)


@group.command()
@benchmark
@click.argument("file", type=Path)
@options.url
def export(ref: str, file: Path, url: str | None) -> None:
    """Write a benchmark's criteria, with their mappings and latest code, as JSON."""
    with opened(url) as service:
        config = service.benchmarks.config(_find(service, ref).id)
    write_benchmark(config, file)
    tell(f"Wrote benchmark {config.name} to {file}.")


@group.command("import")
@click.argument("file", type=Path)
@click.option("--dataset", metavar="NAME", required=True, help="The stored dataset that it is to score.")
@click.option("--name", metavar="NAME", help="Default: the name in the file.")
@options.as_json
@options.url
def import_(file: Path, dataset: str, name: str | None, as_json: bool, url: str | None) -> None:
    """Make a benchmark from an exported file. The file holds code, so import only what you trust."""
    config = read_benchmark(file, name)
    with opened(url) as service:
        shape = _shape(service, service.benchmarks.restore(config, dataset))
    if as_json:
        write_json(shape)
    else:
        tell(f"Made benchmark {config.name} on {dataset}. To run it: marksheet benchmark run {shape['benchmark']}")
