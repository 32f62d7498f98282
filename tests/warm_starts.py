"""Tests start Marksheet's processes thousands of times, and each would spend half a second on the same imports.

So `subprocess.Popen` has them forked by a starter (starter.py) that has done those imports. Each is still a process
of its own, with its own streams, folder, environment, signals and exit status. It starts cold, as a user's does, if a
fork could differ from that, or if its environment has `COLD`. `MARKSHEET_TEST_COLD=1 pytest` starts all of them cold.
"""

import inspect
import itertools
import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import starter

from marksheet.engine.processes import forkserver

COLD = {"MARKSHEET_TEST_COLD": "1"}
# Any `python -c` with this in its environment is forked too.
WARM = {"MARKSHEET_TEST_WARM": "1"}
_FOLDER = "MARKSHEET_TEST_STARTERS"
# Of Marksheet, only what most commands need, so that a mistake in the lazy imports of the rest still shows.
_LIBRARIES = """marksheet.cli.app marksheet.service.runs marksheet.service.datasets marksheet.engine.runs.worker
    rich.console rich.table pandas pyarrow.compute pyarrow.csv pyarrow.json
    pyarrow.parquet scipy.special httpx psutil psycopg sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite
    aiohttp openai.resources.chat jinja2 starlette.applications strawberry uvicorn""".split()  # noqa: SIM905
_FOR_CHILDREN = ["marksheet.engine.processes.child", "marksheet.evaluators.code.frame", "pyarrow.compute"]
# How the names begin of the variables that the interpreter, or an import, reads once.
_READ_AT_START = ("PYTHON", "LC_", "LANG", "TZ", "LD_", "HOME", "PANDAS_", "MARKSHEET_LEASE_SECONDS")
_FORK_SERVER = forkserver.python_command(forkserver.__name__, "serve")
_BACKGROUND_WORKER = forkserver.python_command("marksheet.engine.runs.background", "serve")
# Forks share their starter's hash seed. Two take turns, so that nothing stored can depend on the seed unnoticed.
_turns = itertools.cycle(["first", "second"])
_Cold = subprocess.Popen


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


def _shadows_a_library(folder):
    names = {name.removesuffix(".py") for name in os.listdir(folder) if name.endswith(".py")}
    return any(name in sys.modules or name in sys.stdlib_module_names for name in names)


class _Popen(_Cold):
    _line = None

    @classmethod
    def _starter_for(cls, line, environment, folder):
        if line == _FORK_SERVER:
            # That of the tests' own process starts only once, and so may as well be cold.
            return cls.forked and _read_at_start(environment) == cls.bare_settings and "children"
        ours = line[:3] == [sys.executable, "-m", "marksheet"] or line == _BACKGROUND_WORKER
        wanted = ours or (line[:2] == [sys.executable, "-c"] and WARM.items() <= environment.items())
        alike = _read_at_start(environment) == cls.settings and not COLD.items() <= environment.items()
        return wanted and alike and not _shadows_a_library(folder) and next(_turns)

    def _execute_child(self, *arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        special = any(given[name] for name in ("executable", "preexec_fn", "pass_fds", "shell", "uid", "gid"))
        if special or given["umask"] >= 0 or given["process_group"] >= 0 or not isinstance(given["args"], list):
            return super()._execute_child(*arguments)
        line, folder = list(map(os.fsdecode, given["args"])), os.fspath(given["cwd"] or ".")
        variables = os.environ if given["env"] is None else given["env"]
        environment = {name: os.fsdecode(value) for name, value in variables.items()}
        if not (name := self._starter_for(line, environment, folder)):
            return super()._execute_child(*arguments)
        pipes = {end: given[end] for end in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")}
        streams = [n if pipes[end] < 0 else pipes[end] for n, end in enumerate(["p2cread", "c2pwrite", "errwrite"])]
        address = os.path.join(self.folder, name)
        self.pid, self._line = starter.ask(address, line[1:], streams, environment, folder, given["start_new_session"])
        self._child_created = True
        return self._close_pipe_fds(**pipes)

    def _try_wait(self, flags):
        if self._line is None:
            return super()._try_wait(flags)
        ended = select.poll()
        ended.register(self._line, select.POLLIN)
        if not ended.poll(0 if flags else None):
            return 0, 0
        status = starter.hear(self._line)
        os.close(self._line)
        return self.pid, status

    def _internal_poll(self, **options):
        if self._line is None:
            return super()._internal_poll(**options)
        if self.returncode is None and self._waitpid_lock.acquire(False):
            try:
                if self.returncode is None and (ended := self._try_wait(os.WNOHANG))[0]:
                    self.returncode = os.waitstatus_to_exitcode(ended[1])
            finally:
                self._waitpid_lock.release()
        return self.returncode


def install(folder, forked=False):
    _Popen.folder, _Popen.forked = folder, forked
    _Popen.settings, _Popen.bare_settings = _read_at_start(os.environ), _read_at_start(forkserver.bare_environment())
    subprocess.Popen = _Popen


def for_scripts(path):
    """The variables with which `python -c`, and `marksheet` in a shell script with this PATH, are forked."""
    if _FOLDER not in os.environ:
        return {}
    return WARM | {"PATH": os.path.join(os.environ[_FOLDER], "bin") + os.pathsep + path}


@contextmanager
def starters():
    """One set serves all of pytest's workers. Each imports nothing until it is first asked."""
    with ExitStack() as stack:
        if sys.platform == "linux" and not COLD.items() <= os.environ.items():
            if _FOLDER not in os.environ:
                os.environ[_FOLDER] = folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="starters-"))
                stack.callback(os.environ.pop, _FOLDER)
                plain = forkserver.bare_environment() | _read_at_start(os.environ)
                stack.enter_context(_start(Path(folder, "first"), _LIBRARIES, plain))
                stack.enter_context(_start(Path(folder, "second"), _LIBRARIES, plain))
                stack.enter_context(_start(Path(folder, "children"), _FOR_CHILDREN, forkserver.bare_environment()))
                _write_command(Path(folder, "bin", "marksheet"), Path(folder, "first"))
            install(os.environ[_FOLDER])
        yield


def _write_command(path, address):
    stand_in = shlex.join([sys.executable, "-IS", starter.__file__, "ask", str(address), "-m", "marksheet"])
    path.parent.mkdir()
    path.write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n')
    path.chmod(0o755)


def _start(address, modules, environment):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(address))
        listener.listen()
        line = [sys.executable, starter.__file__, "serve", str(listener.fileno()), *modules]
        return _Cold(line, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=environment)
