"""Administration: users, their keys, and connections to providers."""

from typing import get_args

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.accounts import NewKey, Role
from marksheet.model.errors import Forbidden
from marksheet.model.judges import Connection, Protocol
from marksheet.server.web.pages import Visit, action, page, redirect


class NewUser(Struct):
    name: str
    role: Role


class UserChange(Struct):
    new_role: Role | None = None
    disabled: bool | None = None


class KeyRequest(Struct):
    user: int
    name: str = "key"
    link: bool = False


class Chosen(Struct):
    connection: str = ""


def _tab(visit: Visit, template: str, **values: object) -> Response:
    if not visit.may("admin"):
        raise Forbidden("This page is for administrators. Ask one of them for what you need.")
    return visit.render(template, **values)


def users(visit: Visit) -> Response:
    return _tab(visit, "admin_users.html", users=visit.service.accounts.users(), roles=get_args(Role))


def add_user(visit: Visit) -> Response:
    form = visit.form(NewUser)
    visit.service.accounts.add_user(form.name, form.role)
    return redirect("/admin")


def change_user(visit: Visit, user_id: int) -> Response:
    form = visit.form(UserChange)
    changed = visit.service.accounts.update_user(user_id, form.new_role, form.disabled)
    stepped_down = user_id == visit.user.id and (changed.role != "admin" or changed.disabled)
    return redirect("/" if stepped_down else "/admin")


def keys(visit: Visit, new: NewKey | None = None) -> Response:
    accounts = visit.service.accounts
    secret = new and new.secret
    if new and new.key.kind == "link":
        secret = str(visit.request.url.replace(path="/signin", query=f"token={new.secret}"))
    known = {each.id: each for each in accounts.users()}
    return _tab(visit, "admin_keys.html", keys=accounts.keys(), users=known, new=new, secret=secret)


def create_key(visit: Visit) -> Response:
    form = visit.form(KeyRequest)
    return keys(visit, visit.service.accounts.create_key(form.user, form.name, form.link))


def revoke_key(visit: Visit, key_id: int) -> Response:
    visit.service.accounts.revoke_key(key_id)
    return redirect("/admin/keys")


def connections(visit: Visit) -> Response:
    every, name = visit.service.judges.connections(), visit.query(Chosen).connection
    edited = next((each for each in every if each.name == name), Connection(""))
    return _tab(visit, "admin_connections.html", connections=every, edited=edited, protocols=get_args(Protocol))


def set_connection(visit: Visit) -> Response:
    form = visit.form(Connection)
    visit.service.judges.set_connection(form, replace=form.name == visit.query(Chosen).connection)
    return redirect("/admin/connections")


def delete_connection(visit: Visit, name: str) -> Response:
    visit.service.judges.delete_connection(name)
    return redirect("/admin/connections")


ROUTES = [
    page("/admin", users),
    action("/admin", add_user, refused=users),
    action("/admin/users/{user_id}", change_user, refused=users),
    page("/admin/keys", keys),
    action("/admin/keys", create_key, refused=keys),
    action("/admin/keys/{key_id}/revoke", revoke_key, refused=keys),
    page("/admin/connections", connections),
    action("/admin/connections", set_connection, refused=connections),
    action("/admin/connections/{name}/delete", delete_connection, refused=connections),
]
