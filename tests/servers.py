"""A real `marksheet serve` on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from marksheet.client import connect

ADMIN_KEY = "an-administrators-key-for-tests"


@dataclass
class Server:
    address: str
    process: subprocess.Popen
    log: Path
    key: str = ADMIN_KEY

    def connect(self, key=None):
        return connect(self.address, key or self.key)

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
            yield Server(first.split()[-1], process, log)
        finally:
            process.terminate()
