"""`marksheet evaluator`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from marksheet.cli import json_output, options
from marksheet.cli.output import tell, write_json
from marksheet.cli.startup import opened
from marksheet.client import judges
from marksheet.client.drafts import link_specs
from marksheet.evaluators.judge.ready import READY
from marksheet.evaluators.kinds import kind_of
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.evaluators import Evaluator, Grants
from marksheet.model.links import Link

Named = TypeVar("Named", Evaluator, Link)
of_dataset = click.option("--dataset", metavar="NAME", help="Look at this dataset's evaluators, not at the built-ins.")

group = click.Group("evaluator", help="Look at built-ins, and attach evaluators to datasets.")


@group.command("list")
@of_dataset
@options.as_json
@options.url
def list_(dataset: str | None, as_json: bool, url: str | None) -> None:
    """List the built-ins, or a dataset's evaluators."""
    with opened(url) as service:
        builtins = [] if dataset else service.evaluators.builtins()
        links = service.links.list(dataset) if dataset else []
    if as_json:
        write_json([*map(json_output.evaluator, builtins), *map(json_output.link, links)])
        return
    from marksheet.cli.views import evaluators as view

    if dataset:
        view.links(links)
    else:
        view.builtins(builtins)
        view.ready_judges()


@group.command()
@click.argument("name")
@of_dataset
@options.as_json
@options.url
def show(name: str, dataset: str | None, as_json: bool, url: str | None) -> None:
    """Show an evaluator's inputs, results, and code or prompt."""
    if name in READY and not dataset:
        _show_ready(name, as_json)
        return
    with opened(url) as service:
        if dataset:
            link = _named(name, service.links.list(dataset), f"an evaluator of dataset {dataset!r}")
            evaluator, versions = link.evaluator, service.evaluators.versions(link.evaluator.id)
        else:
            evaluator = _named(name, service.evaluators.builtins(), "a built-in (for your own, add --dataset)", READY)
            link, versions = None, []
    if as_json:
        shape = json_output.link(link) if link else json_output.evaluator(evaluator)
        write_json({**shape, "versions": list(map(json_output.evaluator_version, versions))})
    else:
        from marksheet.cli.views import evaluators as view

        view.details(evaluator, link, versions)


def _show_ready(name: str, as_json: bool) -> None:
    kind, output = kind_of(judges.ready_made(name)), judges.output(name)
    assert output
    description, schema = READY[name].description, kind.input_schema()
    if as_json:
        shape = {"name": name, "kind": kind.name, "description": description, "input_schema": schema, "output": output}
        write_json({**shape, "versions": [], "messages": kind.definition.messages})
    else:
        from marksheet.cli.views import evaluators as view

        view.ready_judge(name, output, schema, kind.texts())


@group.command()
@click.argument("dataset")
@options.evaluators
@options.as_json
@options.url
def attach(dataset: str, expressions: tuple[str, ...], config: Path | None, as_json: bool, url: str | None) -> None:
    """Attach evaluators to a dataset, without running them. One whose name is there already is updated."""
    drafts = options.configured(expressions, config).drafts
    if not drafts:
        raise InvalidInput("Name what to attach with -e or -c, as in: -e 'length text=@response'")
    with opened(url) as service:
        specs = list(link_specs(service, drafts))
        known = {link.name for link in service.links.list(dataset)}
        links = service.links.declare(dataset, specs)
    if as_json:
        write_json(list(map(json_output.link, links)))
        return
    if new := [link.name for link in links if link.name not in known]:
        tell(f"Attached {', '.join(new)} to {dataset}.")
    if kept := [link.name for link in links if link.name in known]:
        tell(f"Updated {', '.join(kept)} on {dataset}. Earlier results stay.")


@group.command()
@click.argument("dataset")
@click.argument("names", nargs=-1, required=True)
@click.option("--delete-prompts", is_flag=True, help="Also delete the prompts that nothing else uses.")
@click.option("--force", is_flag=True, help="Delete their results from a watch too.")
@options.url
def detach(dataset: str, names: tuple[str, ...], delete_prompts: bool, force: bool, url: str | None) -> None:
    """Detach evaluators from a dataset. Past runs stay readable."""
    with opened(url) as service:
        links = service.links.list(dataset)
        ids = [_named(name, links, f"an evaluator of dataset {dataset!r}").id for name in names]
        service.links.detach(ids, delete_prompts, force)
    tell(f"Detached {', '.join(names)} from {dataset}.")


@group.command()
@click.argument("dataset")
@click.argument("name")
@click.option("--version", metavar="NAME", help="The version. Default: the latest.")
@click.option("--network", is_flag=True, help="Let it use the network.")
@click.option("--read", metavar="PATH", multiple=True, help="Let it read a file or folder. Repeatable.")
@click.option("--write", metavar="PATH", multiple=True, help="Let it write a file or folder. Repeatable.")
@click.option("--variable", "variables", metavar="NAME", multiple=True, help="Give it a variable. Repeatable.")
@options.url
def grant(dataset: str, name: str, version: str | None, url: str | None, **grants: Any) -> None:
    """Set what a version of a code evaluator may use on a server. This replaces its earlier grants."""
    with opened(url) as service:
        link = _named(name, service.links.list(dataset), f"an evaluator of dataset {dataset!r}")
        granted = service.evaluators.grant(link.evaluator.id, Grants(**grants), version)
    tell(f"Set the grants of {name}, version {granted.name}.")


def _named(name: str, among: Sequence[Named], what: str, others: Iterable[str] = ()) -> Named:
    by_name: dict[str, Named] = {one.name: one for one in among}
    if name not in by_name:
        raise NotFound(f"{shown(name)} is not {what}. {choices(name, [*by_name, *others])}")
    return by_name[name]
