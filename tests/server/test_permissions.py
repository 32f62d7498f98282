"""A walk over the app's own routes, so that a new one is covered as soon as it exists."""

import json

import msgspec
from msgspec import inspect as types
from servers import WINDOW, furnish

from marksheet.model.analysis import Gate
from marksheet.server.app import create_app
from marksheet.service.operations import OPERATIONS

BY_PATH = {operation.path: operation for operation in OPERATIONS.values()}
ROUTES = [(method, route.path) for route in create_app(None).routes for method in sorted(route.methods)]
SIMPLEST = {types.StrType: "data", types.IntType: 1, types.FloatType: 1, types.BoolType: True, types.DictType: {}}


def sample(type_):
    """A valid value, which names what `furnish` stores."""
    match type_:
        case types.StructType() if type_.cls is Gate:
            return {"evaluator": "data", "min": 0}
        case types.StructType():
            tag = {type_.tag_field: type_.tag} if type_.tag else {}
            return tag | {field.encode_name: sample(field.type) for field in type_.fields if field.required}
        case types.UnionType():
            return sample(type_.types[0])
        case types.LiteralType():
            return type_.values[0]
        case types.CollectionType():
            return [sample(type_.item_type)]
    return SIMPLEST[type(type_)]


def send(http, method, path, **options):
    if (operation := BY_PATH.get(path)) is None:
        return http.request(method, path, json={"query": "{ __typename }"} if method == "POST" else None, **options)
    arguments = sample(types.type_info(operation.arguments))
    if operation.uploads:
        return http.post(path, params={"arguments": json.dumps(arguments)}, content=b'{"a": 1}', **options)
    return http.post(path, json=arguments, **options)


def test_without_a_valid_credential_only_the_health_check_answers(furnished, admin):
    admin.accounts.revoke_key((revoked := admin.accounts.create_key("admin")).key.id)
    disabled = furnished.key_for("gone", "admin")
    admin.accounts.update_user("gone", disabled=True)
    link = admin.accounts.create_key("admin", link=True).secret
    before = furnished.contents()
    assert {("POST", "/graphql"), *(("POST", path) for path in BY_PATH)} < set(ROUTES)
    for key in (None, "wrong", revoked.secret, disabled, link):
        with furnished.http(key) as http:
            for method, path in ROUTES:
                response = send(http, method, path)
                assert response.status_code == (200 if path == "/healthz" else 401), (key, method, path)
    assert furnished.contents() == before


def test_a_browsers_session_opens_pages_but_calls_nothing(furnished, admin):
    with furnished.http(None) as browser:
        browser.get("/signin", params={"token": admin.accounts.create_key("admin", link=True).secret}, headers=WINDOW)
        assert "POST /api/runs/start" in browser.get("/docs").text
        assert {send(browser, method, path).status_code for method, path in ROUTES if method == "POST"} == {401}


def test_a_viewer_reads_everything_and_changes_nothing(server):
    with server.connect() as admin:
        furnish(admin)
    key, before = server.key_for("reader", "viewer"), server.contents()
    with server.http(key) as http:
        for method, path in ROUTES:
            response = send(http, method, path)
            if operation := BY_PATH.get(path):
                assert response.status_code == (200 if operation.role == "viewer" else 403), (path, response.text)
                if operation.role == "viewer" and not operation.streams:
                    msgspec.json.decode(response.content, type=operation.returns)
    assert server.contents() == before


def test_a_member_cannot_administer(furnished):
    reserved = {path for path, operation in BY_PATH.items() if operation.role == "admin"}
    of_accounts = {path for path in BY_PATH if "/accounts/" in path} - {"/api/accounts/me", "/api/accounts/users"}
    assert {*of_accounts, "/api/evaluators/grant"} <= reserved
    key, before = furnished.key_for("writer", "member"), furnished.contents()
    with furnished.http(key) as http:
        for path in reserved:
            assert send(http, "POST", path).json()["error"]["code"] == "FORBIDDEN", path
    assert furnished.contents() == before
