"""Tells from an error what confinement denied, and which grant would allow it."""

import errno
import os
import socket
import traceback
from collections.abc import Iterator

from marksheet.model.evaluators import Grants
from marksheet.model.remedies import remedy

_ALLOW = "An administrator can allow it"

# Set once this process is confined.
grants: Grants | None = None


def remedies(error: BaseException) -> list[str]:
    """At most one line, for the first denial among an error and its causes."""
    return [line for cause in _causes(error) if (line := _denial(cause, grants))][:1] if grants else []


def _causes(error: BaseException) -> Iterator[BaseException]:
    waiting, seen = [error], set()
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen.add(id(each))
            yield each
            waiting += [cause for cause in (each.__context__, each.__cause__) if cause is not None]
            waiting += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def _denial(error: BaseException, granted: Grants) -> str | None:
    if isinstance(error, KeyError) and error.args:
        calls = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
        if type(os.environ).__getitem__.__code__ in calls and error.args[0] not in granted.variables:
            return f"Confined code does not get this variable. {_ALLOW}{remedy('grant_variable', error.args[0])}"
    if not isinstance(error, OSError):
        return None
    if not granted.network and (error.errno == errno.ENETUNREACH or isinstance(error, socket.gaierror)):
        return f"Confined code has no network. {_ALLOW}{remedy('grant_network')}"
    if error.errno == errno.EACCES:
        name = error.filename
        path = os.path.abspath(os.fsdecode(name)) if isinstance(name, str | bytes) else "PATH"
        return (
            f"Confined code cannot use this path. {_ALLOW}{remedy('grant_path', path)} "
            "(for a new file, its folder). No grant opens the store."
        )
    if error.errno == errno.EPERM:
        return "Confined code cannot use Unix sockets, affect other processes or set file attributes, with any grant."
    return None
