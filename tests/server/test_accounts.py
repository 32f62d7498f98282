import hashlib
import re

import pytest
from scoring import code, score
from servers import ADMIN_KEY, WINDOW, serving
from support import cli

from marksheet.model.errors import Conflict, Forbidden, NotFound, Unauthenticated
from marksheet.model.evaluators import Code
from marksheet.model.links import LinkChange

NO_KEY = {"MARKSHEET_ADMIN_KEY": ""}


def test_the_first_start_prints_a_link_that_works_once_and_a_key(url, tmp_path):
    with serving(url, tmp_path, env=NO_KEY) as server, server.http(None) as browser, server.http(None) as other:
        link, key = (server.process.stdout.readline().split()[-1] for _ in range(2))
        for preview in (other.head(link), other.get(link)):
            assert "marksheet_session" not in preview.headers["set-cookie"]
        form = dict(re.findall(r'name="(\w+)" value="([^"]*)"', browser.get(link).text))
        signed = browser.post("/signin", data=form)
        assert signed.status_code == 303 and "HttpOnly" in signed.headers["set-cookie"]
        assert browser.get("/docs").status_code == 200
        assert "That link is used" in other.get(link, headers=WINDOW).text and other.get("/docs").status_code == 401
        secrets = [link.partition("=")[2], key, *browser.cookies.values()]
        kept = f"{server.contents()}{server.stop()}"
        assert [secret for secret in secrets if secret in kept] == []
    with serving(url, tmp_path, env=NO_KEY) as server, server.connect(key) as service:
        assert service.accounts.me().role == "admin"
        server.stop()
        assert server.process.stdout.read() == ""


def test_a_session_is_kept_to_tls_behind_a_proxy(http, admin):
    token = admin.accounts.create_key("admin", link=True).secret
    signed = http.get("/signin", params={"token": token}, headers={"X-Forwarded-Proto": "https", **WINDOW})
    assert "Secure" in signed.headers["set-cookie"]


def test_the_key_from_the_environment_lasts_only_while_it_is_set(tmp_path):
    with serving("store.db", tmp_path) as server:
        assert ADMIN_KEY not in f"{server.contents()}{server.stop()}"
        assert server.process.stdout.read() == ""
    with serving("store.db", tmp_path, env={"MARKSHEET_ADMIN_KEY": "another"}) as server:
        with server.connect("another") as service:
            assert [user.name for user in service.accounts.users()] == ["admin"]
        with server.connect(ADMIN_KEY) as service, pytest.raises(Unauthenticated):
            service.accounts.me()


def test_a_short_key_is_refused_beyond_loopback():
    # The store cannot be created, so nothing would listen even if the key were let through.
    open("file", "w").close()
    done = cli("serve", "--host", "0.0.0.0", "--url", "file/store.db", env={"MARKSHEET_ADMIN_KEY": "short"}, status=2)
    assert "20 random characters" in done.stderr


def test_a_key_is_stored_hashed_and_follows_its_user_until_it_is_revoked(furnished, admin):
    admin.accounts.add_user("ada")
    new = admin.accounts.create_key("ada", "laptop")
    stored = str(furnished.contents())
    assert new.secret not in stored and hashlib.sha256(new.secret.encode()).hexdigest() in stored
    with furnished.connect(new.secret) as ada:
        ada.datasets.create("hers")
        admin.accounts.update_user("ada", role="viewer")
        with pytest.raises(Forbidden, match="role member"):
            ada.datasets.delete("hers")
        assert admin.accounts.keys("ada") == [new.key]
        admin.accounts.revoke_key(new.key.id)
        with pytest.raises(Unauthenticated, match="revoked"):
            ada.datasets.list()
    assert new.secret not in furnished.log.read_text()


def test_refused_changes_to_accounts_change_nothing(furnished, admin):
    before = furnished.contents()
    for call, error, message in [
        (lambda: admin.accounts.update_user("admin", role="member"), Conflict, "last administrator"),
        (lambda: admin.accounts.update_user("admin", disabled=True), Conflict, "last administrator"),
        (lambda: admin.accounts.add_user("admin"), Conflict, "already"),
        (lambda: admin.accounts.create_key("admin", "MARKSHEET_ADMIN_KEY"), Conflict, "next start"),
        (lambda: admin.accounts.create_key("admn"), NotFound, "Did you mean 'admin'"),
        (lambda: admin.accounts.revoke_key(999), NotFound, "999"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert furnished.contents() == before


def test_links_versions_and_runs_record_their_user(furnished, admin):
    with furnished.connect(furnished.key_for("grace", "member")) as grace:
        run, _ = score(grace, [{"text": "a"}], code("def evaluate(text: str): return 1", "signed"))
        hers = grace.accounts.me().id
    link = admin.links.update(
        run.executions[0].link_id, LinkChange(definition=Code("def evaluate(text: str): return 2"))
    )
    assert (run.user_id, link.user_id) == (hers, hers)
    assert [each.user_id for each in admin.evaluators.versions(link.evaluator.id)] == [hers, admin.accounts.me().id]


def test_revoking_the_key_from_the_environment_outlasts_a_restart(service, caplog):
    service.bootstrap(ADMIN_KEY)
    session = service.sign_in_with_key(ADMIN_KEY)
    service.bootstrap(ADMIN_KEY)
    admin = service.acting_for(session, "session")
    admin.accounts.revoke_key(next(key.id for key in admin.accounts.keys("admin") if key.name == "MARKSHEET_ADMIN_KEY"))
    for value in (ADMIN_KEY, "a-new-value", ADMIN_KEY):
        assert service.bootstrap(value) == []
        for secret, kind in [(ADMIN_KEY, "api"), (session, "session")]:
            with pytest.raises(Unauthenticated):
                service.acting_for(secret, kind)
        if value != ADMIN_KEY:
            assert service.acting_for(value, "api").accounts.me().role == "admin"
    assert service.accounts.keys() == [] and "start the server with a new value" in caplog.text
    assert service.acting_for(service.accounts.create_key("admin").secret, "api").accounts.me().name == "admin"


def test_a_restart_does_not_hand_a_disabled_administrators_key_to_another(local):
    local.bootstrap(ADMIN_KEY)
    local.accounts.add_user("ada", "admin")
    local.accounts.update_user("admin", disabled=True)
    local.bootstrap(ADMIN_KEY)
    with pytest.raises(Unauthenticated):
        local.acting_for(ADMIN_KEY, "api")


def test_enabling_a_user_revives_no_session_and_no_link(service):
    service.bootstrap(ADMIN_KEY)
    accounts = service.acting_for(ADMIN_KEY, "api").accounts
    assert accounts.add_user(" ada ").name == "ada"
    key, link = accounts.create_key("ada").secret, accounts.create_key("ada", link=True).secret
    session = service.sign_in_with_key(key)
    accounts.update_user("ada", role="viewer", disabled=False)
    assert service.acting_for(session, "session").accounts.me().role == "viewer"
    accounts.update_user("ada", disabled=True)
    accounts.update_user("ada", disabled=False)
    for enter in (lambda: service.acting_for(session, "session"), lambda: service.sign_in(link)):
        with pytest.raises(Unauthenticated):
            enter()
    assert service.acting_for(key, "api").accounts.me().name == "ada"
