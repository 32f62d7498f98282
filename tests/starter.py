"""A process that has imported the libraries, and forks into what `python ARGUMENTS` would be. See warm_starts.py.

python starter.py serve DESCRIPTOR MODULE...    answer on a listening socket, until the standard input closes
python starter.py ask SOCKET ARGUMENT...        stand in for `python ARGUMENT...` in a shell script
"""

import marshal
import os
import select
import signal
import socket
import sys


def ask(address, arguments, streams, environment, folder=".", new_session=False):
    """Returns the new process's id, and a descriptor from which `hear` will read its wait status."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect(address)
        request = marshal.dumps((arguments, environment, os.path.abspath(folder), new_session))
        socket.send_fds(line, [request], streams)
        return hear(line.fileno()), line.detach()


def hear(descriptor):
    return int(os.read(descriptor, 32))


def stand_in(address, arguments):
    pid, line = ask(address, arguments, [0, 1, 2], dict(os.environ))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(pid, number))
    status = os.waitstatus_to_exitcode(hear(line))
    os._exit(status if status >= 0 else 128 - status)


def serve(listener, modules):
    """Returns only in a new process, with the request for it."""
    import contextlib
    import gc
    import importlib

    import warm_starts

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warm_starts.install(os.path.dirname(listener.getsockname()), forked=True)
    running = {}
    while 0 not in (ready := select.select([0, listener, *running], [], [])[0]):
        for ended in running.keys() & ready:
            pid, line = running.pop(ended)
            os.close(ended)
            with line, contextlib.suppress(OSError):
                line.send(b"%d" % os.waitpid(pid, 0)[1])
        if listener not in ready:
            continue
        gc.disable()
        while modules:
            importlib.import_module(modules.pop(0))
        gc.freeze()
        line = listener.accept()[0]
        request, streams, *_ = socket.recv_fds(line, 1 << 20, 3)
        if (pid := os.fork()) == 0:
            gc.enable()
            for ended, (_, other) in running.items():
                os.close(ended)
                other.close()
            listener.close()
            for target, stream in enumerate(streams):
                os.dup2(stream, target)
                os.close(stream)
            return line, marshal.loads(request)
        for stream in streams:
            os.close(stream)
        running[os.pidfd_open(pid)] = pid, line
    for pid, _ in running.values():
        os.kill(pid, signal.SIGKILL)
    os._exit(0)


def become(line, arguments, environment, folder, new_session):
    """Renew what an interpreter settles as it starts, and run the module or the source."""
    import io
    import runpy
    import tempfile
    import weakref

    signal.signal(signal.SIGINT, signal.default_int_handler)
    if new_session:
        os.setsid()
    with line:
        line.send(b"%d" % os.getpid())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    # The command skips the exit handlers that were registered before its own.
    weakref.finalize._registered_with_atexit = False
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        old = getattr(sys, name)
        file = open(number, old.mode + "b", 0 if number and old.write_through else -1, closefd=False)  # noqa: SIM115
        new = io.TextIOWrapper(file, old.encoding, old.errors, "\n", number == 2 or file.isatty(), old.write_through)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)

    sys.orig_argv = [sys.executable, *arguments]
    sys.modules["__main__"] = main = type(sys)("__main__")
    safe_path = arguments[0] == "-P"
    option, program, *rest = arguments[safe_path:]
    sys.argv = [option, *rest]
    sys.path[:1] = [] if safe_path else [folder if option == "-m" else ""]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(compile(program, "<string>", "exec"), vars(main))


if __name__ == "__main__":
    if sys.argv[1] == "ask":
        stand_in(sys.argv[2], sys.argv[3:])
    connection, asked = serve(socket.socket(fileno=int(sys.argv[2])), sys.argv[3:])
    become(connection, *asked)
