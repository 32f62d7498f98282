"""A clean process that has imported the libraries, from which children are forked in a few milliseconds.

Forking the caller would be unsafe beside its threads, and would hand its memory and secrets to the child. The fork
server also ends every child when its owner dies. Until it is needed, this module imports only the standard library,
so that a command can start it before its own imports.
"""

import atexit
import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from typing import IO, NamedTuple

_MESSAGE = struct.Struct("=cq")
_PRELOAD, _FORK, _REAP = b"P", b"F", b"R"
# Imported once, and not by each child, if the owner is still busy with its own imports.
_LIKELY = ("rapidfuzz.distance", "pyarrow.compute")
_PRELOADS = (("marksheet.evaluators.code.frame",), _LIKELY)
_TEMPORARY = "MARKSHEET_TEMPORARY"
_KEPT = ("PATH", "LANG", "TZ", "SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")
# There is a process for each core already. The allocator keeps what it frees, since each block needs it again,
# and takes huge pages, since a whole frame otherwise spends half its time on page faults.
TUNING = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


def python_command(module: str, function: str) -> list[str]:
    """A command that calls one of our functions, in this installation, whatever the working folder holds."""
    root = os.path.normpath(os.path.join(__file__, *[os.pardir] * len(__name__.split("."))))
    return [sys.executable, "-P", "-c", f"import sys; sys.path.append({root!r}); import {module} as m; m.{function}()"]


def bare_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name in _KEPT or name.startswith("LC_")} | TUNING


class _Server:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                python_command(__name__, "serve"),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=bare_environment() | {_TEMPORARY: os.environ.get("TMPDIR") or "/tmp"},
                start_new_session=True,
            )
        self.lock = threading.Lock()

    def ask(self, request: bytes, number: int = 0, descriptors: tuple[int, ...] = ()) -> int:
        with self.lock:
            socket.send_fds(self.socket, [_MESSAGE.pack(request, number)], descriptors)
            if len(reply := self.socket.recv(_MESSAGE.size, socket.MSG_WAITALL)) < _MESSAGE.size:
                raise ConnectionError("the fork server has ended")
            return int(_MESSAGE.unpack(reply)[1])


_server: _Server | None = None
_starting = threading.Lock()


def _running() -> _Server:
    global _server
    with _starting:
        if _server is None or _server.process.poll() is not None:
            if _server is not None:
                _server.socket.close()
            _server = _Server()
        return _server


def warm(pandas: bool = False, likely: bool = False) -> None:
    """Start importing what children will need, and return at once. With `likely`, no fork cuts that short."""
    if hasattr(os, "fork"):
        server = _running()
        for number, wanted in enumerate((pandas, likely)):
            if wanted:
                with contextlib.suppress(OSError):
                    server.socket.sendall(_MESSAGE.pack(_PRELOAD, number))


class Process(NamedTuple):
    """A child, and the pipes to and from it. It leads a process group, and its id is not reused until `wait`."""

    pid: int
    requests: IO[bytes]
    replies: IO[bytes]
    parent: "_Server | subprocess.Popen[bytes]"

    def kill(self) -> None:
        if isinstance(self.parent, _Server):
            _kill(self.pid)
        else:
            self.parent.kill()

    def pause(self, paused: bool) -> None:
        if isinstance(self.parent, _Server):
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGSTOP if paused else signal.SIGCONT)

    def wait(self) -> int | None:
        """The exit status, which is negative for a signal."""
        with contextlib.suppress(OSError):
            return self.parent.ask(_REAP, self.pid) if isinstance(self.parent, _Server) else self.parent.wait()
        return None


def spawn() -> Process:
    if not hasattr(os, "fork"):
        command = python_command("marksheet.engine.processes.child", "from_standard_streams")
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=bare_environment())
        assert process.stdin and process.stdout
        return Process(process.pid, process.stdin, process.stdout, process)
    server = _running()
    (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
    files = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
    try:
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):
                for descriptor in (requests, replies):
                    fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
        return Process(server.ask(_FORK, 0, (their_requests, their_replies)), *files, server)
    finally:
        os.close(their_requests)
        os.close(their_replies)


def _kill(pid: int) -> None:
    for send in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            send(pid, signal.SIGKILL)


def serve() -> None:
    gc.disable()
    from marksheet.datasets import scratch
    from marksheet.engine.processes import child

    temporary = os.environ.pop(_TEMPORARY)
    owner, children = socket.socket(fileno=0), set()
    with contextlib.suppress(OSError):
        for module in _LIKELY:
            if not select.select([owner], [], [], 0)[0]:
                importlib.import_module(module)
        while (message := socket.recv_fds(owner, _MESSAGE.size, 2))[0]:
            (request, number), descriptors = _MESSAGE.unpack(message[0]), message[1]
            if request == _PRELOAD:
                for module in _PRELOADS[number]:
                    importlib.import_module(module)
                continue
            if request == _REAP:
                children.discard(number)
                number = os.waitstatus_to_exitcode(os.waitpid(number, 0)[1])
            else:
                gc.freeze()
                if (number := os.fork()) == 0:
                    try:
                        owner.detach()
                        gc.enable()
                        child.main(*descriptors)
                    finally:
                        os._exit(1)
                os.setpgid(number, number)
                children.add(number)
                for descriptor in descriptors:
                    os.close(descriptor)
            owner.sendall(_MESSAGE.pack(request, number))
    for pid in children:
        _kill(pid)
    if children:
        # The owner was killed, and its locks go a moment after its socket.
        time.sleep(0.1)
        scratch.sweep(temporary)
    os._exit(0)


@atexit.register
def _let_go() -> None:
    """The fork server ends when its socket closes. Waiting for it would only slow the owner's exit."""
    if _server is not None:
        _server.socket.close()
        _server.process.returncode = 0


def _forget() -> None:
    global _server, _starting
    if _server is not None:
        _server.socket.close()
    _server, _starting = None, threading.Lock()


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_forget)
