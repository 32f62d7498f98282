"""Processes that the scaling tests start, and end, themselves."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from support import eventually

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


class Fleet:
    """Each process has a log in `folder`, which is also where it works."""

    def __init__(self, folder):
        self.folder, self.logs = Path(folder), {}

    def start(self, module, *arguments, env=None, prefix=()):
        log = self.folder / f"{len(self.logs)}-{module}-{arguments[0]}.log"
        line = [*prefix, sys.executable, "-m", module, *map(str, arguments)]
        with log.open("w") as output:
            process = subprocess.Popen(
                line, stdout=output, stderr=output, cwd=self.folder, env={**os.environ, **(env or {})}
            )
        self.logs[process] = log
        return process

    def await_line(self, process, text):
        eventually(lambda: process.poll() is not None or text in self.logs[process].read_text())
        assert process.poll() is None, self.logs[process].read_text()
        return process

    def worker(self, url, env=None):
        return self.start("marksheet", "worker", "--url", url, env=env)

    def kill(self, *processes):
        for process in processes:
            process.kill()
            process.wait()

    def close(self):
        self.kill(*self.logs)


class Cluster:
    """`dask scheduler` and its `dask worker`s. Those have no nanny, so that one process is all there is to end."""

    def __init__(self, fleet, protocol="tcp", host=LOOPBACK, env=None, prefix=()):
        self.fleet, self.protocol, self.host, self.port = fleet, protocol, host, free_port()
        self.address, self.env, self.prefix = f"{protocol}://{host}:{self.port}", env or {}, prefix
        self.workers = []
        self.start_scheduler()

    def _start(self, *arguments, host, env, prefix):
        common = ["--host", host, "--protocol", self.protocol, "--no-dashboard", "--dashboard-address", f"{host}:0"]
        return self.fleet.start("dask", *arguments, *common, env={**self.env, **env}, prefix=prefix)

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", "--port", self.port, host=self.host, env={}, prefix=self.prefix)

    def add_worker(self, threads=2, env=None, host=LOOPBACK, prefix=()):
        options = ["--nthreads", threads, "--no-nanny", "--local-directory", self.fleet.folder]
        self.workers.append(self._start("worker", self.address, *options, host=host, env=env or {}, prefix=prefix))
        return self.workers[-1]

    def ready(self):
        for worker in self.workers:
            self.fleet.await_line(worker, "Registered to")
        return self

    def remove_workers(self, *workers):
        self.fleet.kill(*workers)
        self.workers = [each for each in self.workers if each not in workers]

    def evaluators(self):
        """The processes that score rows: the children of each worker's fork server."""
        found = []
        for worker in self.workers:
            for server in psutil.Process(worker.pid).children():
                with suppress(psutil.NoSuchProcess):
                    found += server.children()
        return found


def holders(service):
    """The id of the process that holds each unfinished run."""
    with service._context.db.read() as tx:
        rows = tx.exec_driver_sql("SELECT id, lease_holder FROM runs WHERE status = 'running'").all()
    return {run: int(holder.rpartition("/")[2]) for run, holder in rows if holder}
