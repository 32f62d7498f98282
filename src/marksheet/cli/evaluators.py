"""`marksheet evaluator`."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

from typer import Argument, Option, Typer

from marksheet.cli import options, shapes
from marksheet.cli.output import tell, write_json
from marksheet.cli.startup import opened
from marksheet.client.drafts import link_specs
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.evaluators import Evaluator, Link

Named = TypeVar("Named", Evaluator, Link)
OfDataset = Annotated[
    str | None, Option("--dataset", metavar="NAME", help="Look at this dataset's evaluators, not at the built-ins.")
]

app = Typer(no_args_is_help=True, help="Look at built-ins, and attach evaluators to datasets.")


@app.command("list")
def list_(dataset: OfDataset = None, as_json: options.Json = False, url: options.Url = None) -> None:
    """List the built-ins, or a dataset's evaluators."""
    with opened(url) as service:
        builtins = [] if dataset else service.evaluators.builtins()
        links = service.links.list(dataset) if dataset else []
    if as_json:
        write_json([*map(shapes.evaluator, builtins), *map(shapes.link, links)])
        return
    from marksheet.cli.views import evaluators as view

    if dataset:
        view.links(links)
    else:
        view.builtins(builtins)


@app.command()
def show(
    name: Annotated[str, Argument(metavar="NAME", help="A built-in, or with --dataset an attached evaluator.")],
    dataset: OfDataset = None,
    as_json: options.Json = False,
    url: options.Url = None,
) -> None:
    """Show an evaluator's inputs, results and code."""
    with opened(url) as service:
        if dataset:
            link = _named(name, service.links.list(dataset), f"an evaluator of dataset {dataset!r}")
            evaluator, versions = link.evaluator, service.evaluators.versions(link.evaluator.id)
        else:
            evaluator = _named(name, service.evaluators.builtins(), "a built-in (for your own, add --dataset)")
            link, versions = None, []
    if as_json:
        shape = shapes.link(link) if link else shapes.evaluator(evaluator)
        write_json({**shape, "versions": list(map(shapes.evaluator_version, versions))})
    else:
        from marksheet.cli.views import evaluators as view

        view.details(evaluator, link, versions)


@app.command()
def attach(
    dataset: options.DatasetName,
    expressions: options.Expressions = None,
    config: options.Config = None,
    as_json: options.Json = False,
    url: options.Url = None,
) -> None:
    """Attach evaluators to a dataset, without running them."""
    drafts = options.drafts(expressions, config)
    if not drafts:
        raise InvalidInput("Name what to attach with -e or -c, as in: -e 'length text=@response'")
    links: list[Link] = []
    with opened(url) as service:
        try:
            for spec in link_specs(service, drafts):
                links.append(service.links.attach(dataset, spec))
        except InvalidInput:
            # A refusal stores nothing.
            service.links.detach([link.id for link in links])
            raise
    if as_json:
        write_json(list(map(shapes.link, links)))
    else:
        tell(f"Attached {', '.join(link.name for link in links)} to {dataset}.")


@app.command()
def detach(
    dataset: options.DatasetName,
    names: Annotated[list[str], Argument(metavar="NAME...", help="The attached evaluators' names.")],
    url: options.Url = None,
) -> None:
    """Detach evaluators from a dataset. Past runs stay readable."""
    with opened(url) as service:
        links = service.links.list(dataset)
        service.links.detach([_named(name, links, f"an evaluator of dataset {dataset!r}").id for name in names])
    tell(f"Detached {', '.join(names)} from {dataset}.")


def _named(name: str, among: Sequence[Named], what: str) -> Named:
    by_name = {one.name: one for one in among}
    if name not in by_name:
        raise NotFound(f"{shown(name)} is not {what}. {choices(name, by_name)}")
    return by_name[name]
