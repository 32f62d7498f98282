"""`marksheet connection` and `traces`."""

from typing import Any, get_args

import click

from marksheet.cli import options
from marksheet.cli.output import tell, write_json
from marksheet.cli.startup import opened
from marksheet.client.judges import usual_protocol
from marksheet.model.errors import counted
from marksheet.model.judges import Connection, Protocol, ReplyFormat

connection = click.Group("connection", help="Name the providers that generations and judges call.")


@connection.command("set")
@click.argument("name")
@click.option("--base-url", metavar="URL", help="Such as http://localhost:11434/v1.")
@click.option("--protocol", type=click.Choice(get_args(Protocol)), help="Default: openai.")
@click.option("--key-variable", metavar="NAME", help="The variable that holds the key. Default: no key.")
@click.option("--concurrency", metavar="N", type=int, help="The most calls at once. Default: found by trying.")
@click.option(
    "--token-parameter", type=click.Choice(["max_tokens", "max_completion_tokens"]), help="The token cap's name."
)
@click.option(
    "--reply-format",
    type=click.Choice(get_args(ReplyFormat)),
    default="schema",
    help="What the provider can hold a reply to: a JSON schema (the default), JSON mode, or neither.",
)
@click.option("--input-price", metavar="USD", type=float, help="For a million tokens. Default: the listed price.")
@click.option("--output-price", metavar="USD", type=float, help="For a million tokens.")
@options.url
def set_(url: str | None, name: str, protocol: Protocol | None, **settings: Any) -> None:
    """Add a connection, or replace one."""
    with opened(url) as service:
        stored = service.judges.set_connection(Connection(name, protocol or usual_protocol(name), **settings))
    tell(f"You can now use the models {stored.name}/MODEL.")


@connection.command("list")
@options.as_json
@options.url
def list_(as_json: bool, url: str | None) -> None:
    """List connections."""
    with opened(url) as service:
        found = service.judges.connections()
    if as_json:
        return write_json(found)
    from marksheet.cli.views.screen import draw, table

    rows = [(each.name, each.protocol, each.base_url or "the SDK's own", each.key_variable or "") for each in found]
    return draw(table(["Name", "Protocol", "URL", "Key's variable"], rows))


@connection.command()
@click.argument("name")
@options.url
def delete(name: str, url: str | None) -> None:
    """Delete a connection."""
    with opened(url) as service:
        service.judges.delete_connection(name)
    tell(f"Deleted connection {name}.")


@connection.command("clear-cache")
@options.url
def clear_cache(url: str | None) -> None:
    """Forget all that models and code have in the cache."""
    with opened(url) as service:
        tell(f"Forgot {counted(service.judges.clear_cache(), 'cached result')}.")


@click.command()
@options.run
@click.option("--id", "datapoint_id", metavar="ID", help="Only the calls about this datapoint.")
@click.option("--limit", metavar="N", type=click.IntRange(1, 1000), default=5, help="For each judge. Default: 5.")
@options.as_json
@options.url
def traces(ref: str, datapoint_id: str | None, limit: int, as_json: bool, url: str | None) -> None:
    """Show what a run's generation and judges were sent, and what they answered."""
    with opened(url) as service:
        judged = [each for each in service.runs.get(ref).everything if each.usage]
        found = {each.name: service.judges.traces(each.id, None, datapoint_id, limit) for each in judged}
    if as_json:
        return write_json(found)
    from marksheet.cli.views import judges as view

    return view.traces(found)
