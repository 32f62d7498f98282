"""`marksheet user` and `key`."""

from typing import get_args

import click

from marksheet.cli import options
from marksheet.cli.output import tell, write, write_json
from marksheet.cli.startup import opened
from marksheet.client.connection import is_remote, store_url
from marksheet.model.accounts import Role

_ROLES = click.Choice(get_args(Role))

user = click.Group("user", help="Add users to a server, and change their roles.")
key = click.Group("key", help="Make and revoke a server's API keys.")


@user.command("add")
@click.argument("name")
@click.option("--role", type=_ROLES, default="member", help="Default: member.")
@options.url
def add_user(name: str, role: Role, url: str | None) -> None:
    """Add a user."""
    with opened(url) as service:
        service.accounts.add_user(name, role)
    tell(f"Added {name}, with the role {role}. Give them a key with: marksheet key create {name}")


@user.command("set")
@click.argument("name")
@click.option("--role", type=_ROLES)
@click.option("--disable/--enable", "disabled", default=None, help="A disabled user's keys do not work.")
@options.url
def set_user(name: str, role: Role | None, disabled: bool | None, url: str | None) -> None:
    """Change a user's role, or disable a user."""
    with opened(url) as service:
        changed = service.accounts.update_user(name, role, disabled)
    tell(f"{name} is disabled." if changed.disabled else f"{name} has the role {changed.role}.")


@user.command("list")
@options.as_json
@options.url
def list_users(as_json: bool, url: str | None) -> None:
    """List users."""
    with opened(url) as service:
        users = service.accounts.users()
    if as_json:
        return write_json(users)
    from marksheet.cli.views.screen import draw, table, when

    rows = [(each.name, "disabled" if each.disabled else each.role, when(each.created_at)) for each in users]
    return draw(table(["Name", "Role", "Added"], rows))


@key.command("create")
@click.argument("owner", metavar="USER")
@click.option("--name", metavar="NAME", default="key", help="What the key is for.")
@click.option("--link", is_flag=True, help="Make a sign-in link for a browser instead. It works once.")
@options.as_json
@options.url
def create_key(owner: str, name: str, link: bool, as_json: bool, url: str | None) -> None:
    """Make a key for a user, and print it. It cannot be seen again."""
    with opened(url) as service:
        new = service.accounts.create_key(owner, name, link)
    server = (store_url(url) or "").rstrip("/") if is_remote(store_url(url)) else ""
    secret = f"{server}/signin?token={new.secret}" if link else new.secret
    if link and not server:
        tell("Put the server's address in front of this path.")
    return write_json({"id": new.key.id, "key": secret}) if as_json else write(f"{secret}\n")


@key.command("list")
@options.as_json
@options.url
def list_keys(as_json: bool, url: str | None) -> None:
    """List the keys and sessions that are alive."""
    with opened(url) as service:
        keys, names = service.accounts.keys(), {each.id: each.name for each in service.accounts.users()}
    if as_json:
        return write_json(keys)
    from marksheet.cli.views.screen import draw, table, when

    rows = [(str(each.id), names[each.user_id], each.name, each.kind, when(each.created_at)) for each in keys]
    return draw(table([">Id", "User", "Name", "Kind", "Made"], rows))


@key.command()
@click.argument("key_id", metavar="ID", type=int)
@options.url
def revoke(key_id: int, url: str | None) -> None:
    """Revoke a key or a session."""
    with opened(url) as service:
        service.accounts.revoke_key(key_id)
    tell(f"Revoked key {key_id}.")
