"""Every form is safe to send twice, without JavaScript, and on PostgreSQL to two servers at once."""

import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from html.parser import HTMLParser
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa
from judges.provider import PRICES, Says, in_turn, judge, providing, verdict
from scoring import builtin, finish, publish
from servers import serving
from support import eventually

from marksheet.engine.ingest import growing
from marksheet.model.judges import Connection
from marksheet.model.runs import RunRequest
from marksheet.server import web
from marksheet.store import tables, traffic
from marksheet.store.database import Database

POSTS = [route for route in web.routes() if "POST" in route.methods]
ROWS = [{"id": name, "text": name} for name in ("Paris", "Lyon", "Nice")]
FILE = {"file": ("cities.csv", b"id,text\nBern,Bern\n")}
SOURCE = "def evaluate(text: str) -> bool:\n    return text == 'Paris'  \n\n"


class Forms(HTMLParser):
    """The hidden fields of a page's forms, by the path that each posts to."""

    def __init__(self, text):
        super().__init__()
        self.hidden, self._fields, self._posts = {}, {}, False
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "form":
            self._fields, self._posts = {}, given.get("method") == "post"
        elif given.get("type") == "hidden" and "form" not in given:
            self._fields[given["name"]] = given["value"]
        if self._posts and (action := given.get("action") or given.get("formaction")):
            self.hidden.setdefault(urlsplit(action).path, self._fields)


class Sender:
    """A browser without JavaScript, whose two sendings reach these two clients' servers."""

    def __init__(self, admin, db, clients):
        self.admin, self.db, self.clients, self.covered = admin, db, clients, set()

    def contents(self):
        with self.db.read() as tx:
            return {name: sorted(map(repr, tx.execute(each.select()))) for name, each in tables.metadata.tables.items()}

    def form(self, path, on=None, /, **typed):
        """`on` is the form's page, or its address. Where that does not offer the form now, any form's marks do."""
        on = self.clients[0].get(on or path) if on is None or isinstance(on, str) else on
        found = Forms(on.text).hidden
        return (found.get(urlsplit(path).path) or found["/signout"]) | typed

    def at_once(self, path, fields, files=None):
        self.covered |= {route.path for route in POSTS if route.path_regex.match(urlsplit(path).path)}
        self.clients[1].cookies = self.clients[0].cookies
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda http: http.post(path, data=fields, files=files), self.clients))

    def twice(self, path, on=None, /, files=None, **typed):
        fields = self.form(path, on, **typed)
        first, second = self.at_once(path, fields, files)
        assert first.status_code in (200, 303), (path, re.findall(r'role="alert">([^<]*)', first.text))
        for run in self.admin.runs.list():
            finish(self.admin, run)
        before = self.contents()
        later = self.clients[1].post(path, data=fields, files=files)
        assert outcome(first) == outcome(second) == outcome(later), path
        assert self.contents() == before, path
        return first


def outcome(response):
    return response.status_code, response.headers.get("location"), response.headers.get("set-cookie"), response.text


@pytest.fixture
def sender(server, tmp_path):
    with ExitStack() as stack:
        shared = server.url.startswith("postgresql")
        other = stack.enter_context(serving(server.url, tmp_path)) if shared else server
        admin, db = stack.enter_context(server.connect()), stack.enter_context(closing(Database(server.url)))
        yield Sender(admin, db, [stack.enter_context(each.http(None)) for each in (server, other)])


def test_every_form_is_sent_twice(sender, server):
    admin = sender.admin
    with providing() as provider:
        link = admin.accounts.create_key("admin", link=True).secret
        sender.twice("/signin", f"/signin?token={link}")
        sender.twice("/signin", key=server.key)
        assert [key.kind for key in admin.accounts.keys("admin")].count("session") == 2
        administer(sender, admin)
        upload(sender, admin)
        admin.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
        set_up_and_run(sender, admin, provider)
        label(sender, admin)
        improve(sender, admin, provider)
        sort_failures(sender, admin, provider)
        correct_and_change(sender, admin)
        curate(sender, admin)
        watch(sender, admin)
        remove(sender, admin)
    signed_out = sender.at_once("/signout", sender.form("/signout", "/runs"))
    assert [(each.status_code, each.headers["location"]) for each in signed_out] == [(303, "/")] * 2
    assert {route.path for route in POSTS} - sender.covered == set(), "Send these forms twice in this test too."


def administer(sender, admin):
    sender.twice("/admin", name=" ada\t", role="member")
    [_, ada] = admin.accounts.users()
    assert ada.name == "ada"
    sender.twice(f"/admin/users/{ada.id}", "/admin", new_role="viewer")
    [secret] = re.findall(r"msk_[\w-]+", sender.twice("/admin/keys", user=ada.id, name="laptop").text)
    [key] = admin.accounts.keys("ada")
    assert secret not in repr(sender.contents())
    with sender.db.read() as tx:
        for answer in tx.scalars(sa.select(tables.submissions.c.answer)):
            for start in (0, 16):
                with pytest.raises(zlib.error):
                    zlib.decompress(answer[start:])
    sender.twice(f"/admin/keys/{key.id}/revoke", "/admin/keys")
    sender.twice("/admin/connections", name=" spare ", base_url=" http://127.0.0.1:9/v1 ", key_variable=" KEY ")
    assert Connection("spare", base_url="http://127.0.0.1:9/v1", key_variable="KEY") in admin.judges.connections()
    sender.twice("/admin/connections/spare/delete", "/admin/connections")


def upload(sender, admin):
    publish(admin, ROWS)
    sender.twice("/datasets/upload/discard", sender.twice("/datasets/upload", files=FILE))
    sender.twice("/datasets/upload/keep", sender.twice("/datasets/upload", files=FILE), name="cities")
    staged = sender.twice("/datasets/upload?dataset=1", files=FILE, mode="append")
    sender.twice("/datasets/upload/keep?dataset=1", staged, mode="append")
    assert [each.rows for each in admin.datasets.versions("data")] == [3, 4]
    assert len(sender.contents()["datasources"]) == 3
    sender.twice("/datasets/1/slices", name="capital", path="text", operator="==", value="Paris")
    sender.twice("/datasets/1/slices/ids", "/datasets/1/slices", slice_name=" listed ", ids="Lyon\r\nNice")
    sender.twice("/datasets/1", name="chosen", id="Nice", version=2)
    assert sorted(each.name for each in admin.slices.list("data")) == ["capital", "chosen", "listed"]


def set_up_and_run(sender, admin, provider):
    judged = admin.links.attach("data", judge())
    sender.twice(f"/evaluators/{judged.id}/edit", step="try")
    assert len(provider.asked()) == 4
    sender.twice("/datasets/1/evaluators/new", name=" check ", source=SOURCE)
    [check] = [each for each in admin.links.list("data") if each.name == "check"]
    sender.twice(f"/evaluators/{check.id}/edit", source=f"\n{SOURCE}")
    versions = admin.evaluators.versions(check.evaluator.id)
    assert [each.definition.source for each in versions] == [SOURCE, f"\n{SOURCE}"]
    sender.twice(f"/evaluators/{check.id}/grants", f"/evaluators/{check.id}", version="v2", variables="HOME_TOWN")
    sender.twice("/datasets/1/run/choices", "/datasets/1/run", links=judged.id)
    sender.twice("/datasets/1/estimate", "/datasets/1/run", links=judged.id)
    sender.twice("/datasets/1/run", links=judged.id, fresh="true", max_calls=2)
    assert (len(admin.runs.list()), len(provider.asked())) == (1, 2)
    sender.twice("/runs/1/resume", "/runs/1", max_calls=10)
    assert len(provider.asked()) == 2
    sender.twice("/runs/1/cancel", "/runs/1")
    sender.twice("/runs/1/rows", name="scored", everything="true")
    sender.twice("/runs/1/explain/slice", "/runs/1/rows", name="gathered", rule="length(text) >= 5")
    typed = {"user.1": "Say {text}", "model.1": "mock/m", "links": check.id, "few": 1}
    sender.twice("/datasets/1/prompts", **typed, step="try")
    assert provider.asked() == ["Say Paris"]
    sender.twice("/datasets/1/prompts", **typed, step="start", rows=2)
    assert (len(admin.runs.list()), provider.asked()) == (2, ["Say Lyon", "Say Paris"])


def label(sender, admin):
    sender.twice("/runs/1/sample", "/runs/1/label", size=2)
    sender.twice("/runs/1/skip", "/runs/1/label")
    sender.twice("/runs/1/label", label="pass")
    sender.twice("/runs/1/labels", label="fail")
    sender.twice("/runs/1/rows/0/labels", label="pass", settle="true")
    sender.twice("/runs/1/agreement", position=1, label="fail")
    sender.twice("/runs/1/adopt", "/runs/1/agreement")
    sender.twice("/runs/1/new-question", "/runs/1/agreement")
    sender.twice("/runs/1/trials", "/runs/1", trial_of="text")


def improve(sender, admin, provider):
    publish(admin, [{"text": f"row {n}", "truth": "fail"} for n in range(15)], "taught")
    run = finish(admin, admin.runs.start(RunRequest("taught", evaluators=(judge(),))))
    path = f"/runs/{run.id}"
    page = sender.twice(f"{path}/improve?truth=truth", f"{path}/agreement/result?truth=truth").headers["location"]
    assert "Agreement after" in sender.clients[0].get(f"{page}/result").text
    sender.twice(page, f"{page}/result")
    assert "Adopted as v2" in sender.clients[0].get(f"{page}/result").text
    admin.datasets.delete("taught", force=True)


def sort_failures(sender, admin, provider):
    publish(admin, [{"actual": "a", "expected": "b"}], "sorted")
    run = finish(admin, admin.runs.start(RunRequest("sorted", evaluators=(builtin("exact_match"),))))
    before, provider.script = (
        provider.script,
        in_turn(Says('{"kinds": [{"name": "typo", "description": ""}]}'), verdict("typo")),
    )
    sender.twice(f"/runs/{run.id}/explain/kinds", f"/runs/{run.id}/explain", model="mock/m")
    assert [each.executions[0].name for each in admin.runs.list(dataset="sorted")] == [
        "exact_match_kinds",
        "exact_match",
    ]
    provider.script = before
    admin.datasets.delete("sorted", force=True)


def correct_and_change(sender, admin):
    """One showing of a form is refused, taken once the cause is gone, and then changed after Back, and changed back."""
    path = "/datasets/1/settings"
    fields = sender.form(path, name="cities")
    assert [each.status_code for each in sender.at_once(path, fields)] == [409, 409]
    admin.datasets.delete("cities")
    for name in ("cities", "towns", "cities"):
        assert [each.status_code for each in sender.at_once(path, fields | {"name": name})] == [303, 303]
        assert admin.datasets.get(1).name == name


def curate(sender, admin):
    before = admin.datasets.get(1).version
    sender.twice("/datasets/1/row", **{"value.0": "Rome", "value.1": "Rome"})
    assert admin.datasets.get(1).version.rows == before.rows + 1
    sender.twice("/datasets/1/versions", number=before.number)
    assert admin.datasets.get(1).version == before


def watch(sender, admin):
    with sender.db.write() as tx:
        live = traffic.create(tx, "live")
        growing.put(tx, live, [{"id": "a", "text": "Paris"}])
    admin.links.attach(live, builtin("length", text="text"))
    admin.watches.start(live)
    with sender.db.write() as tx:
        growing.put(tx, live, [{"id": "b", "text": "Lyon"}])
    eventually(lambda: admin.watches.get(live).evaluators[0].done)
    # A server's note that it has seen the watch is not the form's doing.
    eventually(lambda: admin.watches.get(live).attended)
    sender.twice(f"/datasets/{live}/watch", sample_rate="0.5", daily_cost="", daily_calls="20")
    sender.twice(f"/datasets/{live}/watch/stop", f"/datasets/{live}/watch")
    found = admin.watches.get(live)
    assert (found.active, found.settings.sample_rate, found.settings.daily_calls) == (False, 0.5, 20)
    sender.twice(f"/datasets/{live}/failures?evaluator=length", dataset_name="failed", id="b")
    assert admin.datasets.get("failed").version.rows == 1
    admin.datasets.delete("failed")
    admin.datasets.delete(live, force=True)


def remove(sender, admin):
    sender.twice("/datasets/1/slices/1/delete", "/datasets/1/slices")
    sender.twice("/evaluators/2/detach")
    sender.twice("/datasets/1/delete", "/datasets/1/settings", force="true")
    assert admin.datasets.list() == []
