"""How a child gives up, before it runs a user's source, everything that its grants do not allow."""

import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from marksheet.engine.processes import messages
from marksheet.engine.processes.messages import Confinement
from marksheet.evaluators.code import denials
from marksheet.model.names import STORE_FOLDER
from marksheet.model.remedies import remedy

if TYPE_CHECKING:
    from nono_py import AccessMode

FILE_BYTES = 1 << 30

_PROJECT_SECRETS = (".env*", ".git")
_SYSTEM = """/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /etc/ld.so.cache /etc/localtime /etc/mime.types
    /usr/share/zoneinfo /dev/urandom /dev/zero /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu""".split()  # noqa: SIM905
_NETWORK = """/etc/resolv.conf /etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf /etc/services /etc/protocols
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/pki/ca-trust
    /etc/crypto-policies /usr/share/ca-certificates /usr/local/share/ca-certificates""".split()  # noqa: SIM905


def enter(terms: Confinement, control: Path) -> str | None:
    """Confine this process. If that cannot be done, the reason why no source may run in it."""
    scratch = control / messages.SCRATCH_FOLDER
    scratch.mkdir()
    os.chdir(scratch)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    if lack := _lack():
        advice = f"To run it with the worker's own rights, {remedy('allow_unconfined')}."
        refusal = f"This code must be confined, and {lack}. {advice}"
        return None if terms.optional else refusal
    try:
        _restrict(terms, control, scratch)
    except (OSError, RuntimeError, ValueError) as error:
        return f"This code could not be confined, so it was not run: {error}"
    denials.grants = terms.grants
    return None


def _lack() -> str | None:
    if sys.platform != "linux":
        return "that needs Linux"
    from marksheet.engine.sandbox import seccomp

    if os.uname().machine not in seccomp.ARCHITECTURES or sys.maxsize < 1 << 32:
        return "that needs a 64-bit x86 or ARM processor"
    try:
        import nono_py

        # Before that, Landlock let any file be emptied.
        return None if nono_py.detect_abi().has_truncate else "that needs Linux 6.2 or newer"
    except (ImportError, RuntimeError) as error:
        return f"Landlock is not available here ({error})"


def _restrict(terms: Confinement, control: Path, scratch: Path) -> None:
    import resource

    import nono_py

    from marksheet.engine.sandbox import seccomp

    if len(os.listdir("/proc/self/task")) > 1:
        raise RuntimeError("a library has started a thread, which would stay free.")
    grants = terms.grants
    readable = [*sys.path, *_SYSTEM, *grants.read, *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    readable.append(f"{sys.base_prefix}/lib")
    if grants.network:
        readable += [*_NETWORK, f"{sys.base_prefix}/ssl/cacert.pem"]
    nearby = _existing(f"{root}/{STORE_FOLDER}" for root in (*readable, *grants.write))
    hidden = {*nearby, *(Path(os.fsdecode(path)).resolve() for path in terms.hidden)}
    # An editable install may put a whole project on the import path.
    beside = (path for root in _existing(sys.path) for pattern in _PROJECT_SECRETS for path in root.glob(pattern))
    hidden |= {path for path in beside if not (path / "pyvenv.cfg").exists()} - _existing([*grants.read, *grants.write])
    sys.path[:] = [_listable(entry, hidden, control) for entry in sys.path]
    allowed = [
        (path, mode)
        for paths, mode in (
            ([*readable, *sys.path], nono_py.AccessMode.READ),
            ([*grants.write, os.devnull], nono_py.AccessMode.READ_WRITE),
        )
        for root in _existing(paths)
        for path in _without(root, hidden)
    ]
    for kind, most in ((resource.RLIMIT_FSIZE, FILE_BYTES), (resource.RLIMIT_CORE, 0)):
        if not 0 <= resource.getrlimit(kind)[1] < most:
            resource.setrlimit(kind, (most, most))
    signals = not nono_py.detect_abi().has_scoping
    _allow_only([*allowed, (scratch, nono_py.AccessMode.READ_WRITE)], grants.network)
    # Of two filters that fail a call, the later gives the error, and `denials` reads ours.
    seccomp.restrict(grants.network, signals)


def _allow_only(paths: "list[tuple[Path, AccessMode]]", network: bool) -> None:
    """A path may have gone since it was listed, as an editor's swap file does. It is then left out."""
    import nono_py

    allowed = nono_py.CapabilitySet()
    for path, mode in paths:
        with suppress(FileNotFoundError):
            (allowed.allow_path if path.is_dir() else allowed.allow_file)(str(path), mode)
    if not network:
        allowed.block_network()
    try:
        nono_py.apply_seccomp(allowed)
    except RuntimeError as error:
        left = [(path, mode) for path, mode in paths if path.exists() and f"{path}: No such file" not in str(error)]
        if len(left) == len(paths):
            raise
        _allow_only(left, network)


def _existing(paths: Iterable[str]) -> set[Path]:
    return {Path(path).resolve() for path in paths if os.path.isabs(path) and os.path.exists(path)}


def _without(root: Path, hidden: Collection[Path]) -> Iterator[Path]:
    """Landlock can only allow, so a folder that holds something hidden is allowed entry by entry."""
    if any(root.is_relative_to(path) for path in hidden):
        return
    if not any(path.is_relative_to(root) for path in hidden):
        yield root
        return
    for entry in root.iterdir():
        if not entry.is_symlink() and entry.name != STORE_FOLDER:
            yield from _without(entry, hidden)


def _listable(entry: str, hidden: Collection[Path], control: Path) -> str:
    """Importing lists a folder. One that is allowed entry by entry cannot be listed, so links stand in for it."""
    root = Path(entry).resolve()
    if not (root.is_dir() and any(path.is_relative_to(root) for path in hidden)):
        return entry
    links = tempfile.mkdtemp(dir=control)
    for each in root.iterdir():
        Path(links, each.name).symlink_to(each)
    return links
