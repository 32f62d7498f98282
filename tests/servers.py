"""A real `marksheet serve` on loopback."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import sqlalchemy as sa
from scoring import builtin, code, finish, publish, upload
from support import read_jsonl

from marksheet.client import connect
from marksheet.model.benchmarks import CriteriaSpec
from marksheet.store import tables
from marksheet.store.database import Database

WINDOW = {"Sec-Fetch-Dest": "document"}
ADMIN_KEY = "an-administrators-key-for-tests"


@dataclass
class Server:
    address: str
    process: subprocess.Popen
    log: Path
    url: str
    key: str = ADMIN_KEY

    def connect(self, key=None):
        return connect(self.address, key or self.key)

    def http(self, key=ADMIN_KEY):
        """A plain client. With None, it sends no credential."""
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.address, headers=headers, timeout=90, verify=False, trust_env=False)

    def contents(self):
        """Every row of every table."""
        with closing(Database(self.url)) as db, db.read() as tx:
            return {t.name: sorted(map(repr, tx.execute(sa.select(t)))) for t in tables.metadata.sorted_tables}

    def stop(self):
        """Stop it as an operator would, and return its log's entries."""
        self.process.terminate()
        assert self.process.wait(90) == 0, self.log.read_text()
        return read_jsonl(self.log)

    def key_for(self, name, role):
        with self.connect() as admin:
            admin.accounts.add_user(name, role)
            return admin.accounts.create_key(name).secret


@contextmanager
def serving(url, folder, *arguments, env=None):
    """Start a server on the store at `url`. Its log is kept in `folder`."""
    line = [sys.executable, "-m", "marksheet", "serve", "--port", "0", "--url", url, *arguments]
    environment = {**os.environ, "MARKSHEET_ADMIN_KEY": ADMIN_KEY, **(env or {})}
    log = Path(folder) / "server.log"
    with (
        log.open("a") as errors,
        subprocess.Popen(line, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment) as process,
    ):
        try:
            first = process.stdout.readline()
            assert first.startswith("Marksheet is at "), log.read_text()
            yield Server(first.split()[-1], process, log, url)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def furnish(service):
    """Store one of everything in an empty store, with the id 1 and, where it has one, the name "data"."""
    rows = [{"id": "data", "text": "Paris"}, {"id": "other", "text": "Lyon"}]
    publish(service, rows)
    service.slices.add(service.slices.create("data", "data").id, ["data"])
    service.labels.add("data", "data", {"data": 1})
    benchmark = service.benchmarks.create("data", "data")
    service.criteria.create(benchmark.id, CriteriaSpec("data", {"no": 0, "yes": 1}, evaluator=builtin("length")))
    service.links.attach("data", code("def evaluate(text: str): return len(text)"))
    finish(service, service.benchmarks.execute(benchmark.id, name="data"))
    upload(service, [{"id": "unpublished", "text": "Nice"}])
