"""Assembly has a process of its own, so that it uses another core and does not slow the server's pages."""

import gc
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from marksheet.model.errors import StoreError
from marksheet.store import traffic
from marksheet.store.database import Database

_POLL_SECONDS = 0.25
log = logging.getLogger("marksheet.traffic")


def supervise(db: Database, closing: threading.Event) -> None:
    """Start the process once there are spans, and again if it dies. What it prints goes to the log."""
    while not closing.wait(2 * _POLL_SECONDS):
        with suppress(StoreError, BrokenPipeError):
            with db.read() as tx:
                if traffic.is_empty(tx):
                    continue
            pipe, command = subprocess.PIPE, [sys.executable, "-P", "-m", __name__]
            with subprocess.Popen(command, stdin=pipe, stderr=pipe, start_new_session=True) as child:
                assert child.stdin and child.stderr
                # The address may hold a password, which a command line would show.
                child.stdin.write(os.fsencode(db.url) + b"\0")
                child.stdin.flush()
                for line in child.stderr:
                    log.error("%s", line.decode(errors="replace").rstrip())
            log.error("The process that makes rows of spans ended with %s, and is started again.", child.returncode)


def _end_with_owner() -> None:
    os.read(0, 1)
    os._exit(0)


def _main() -> None:
    url = b"".join(iter(lambda: os.read(0, 1).strip(b"\0"), b""))
    threading.Thread(target=_end_with_owner, daemon=True).start()
    from marksheet.engine.traffic.assembly import assemble

    # A round makes millions of objects and no cycles.
    gc.set_threshold(100_000)
    db = Database(os.fsdecode(url))
    with db.write() as tx:
        traffic.bring_back(tx)
    while True:
        try:
            if not assemble(db):
                time.sleep(_POLL_SECONDS)
        except StoreError as error:
            log.error("%s", error)
            time.sleep(2)


if __name__ == "__main__":
    _main()
