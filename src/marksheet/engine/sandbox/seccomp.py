"""The system calls that Landlock does not govern, and by which code could reach beyond its own processes."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable, Iterator

# The kernel's name for each architecture, and its column below.
ARCHITECTURES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

# fmt: off
_DENIED: dict[str, tuple[int, int | None]] = {
    # A process is ended with its group, so it must stay in it.
    "setpgid": (109, 154), "setsid": (112, 157), "unshare": (272, 97), "setns": (308, 268),
    # Landlock leaves a file's attributes open.
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "inotify_add_watch": (254, 27), "fanotify_mark": (301, 263),
    # Other processes, and what all the processes of one user share.
    "ptrace": (101, 117), "setpriority": (141, 140), "ioprio_set": (251, 30), "perf_event_open": (298, 241),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219), "syslog": (103, 116), "bpf": (321, 280),
    # A ring makes calls that no filter sees.
    "io_uring_setup": (425, 425),
}
_ON_ITSELF_ONLY = {
    "prlimit64": (302, 261), "sched_setparam": (142, 118), "sched_setscheduler": (144, 119),
    "sched_setaffinity": (203, 122), "sched_setattr": (314, 274),
}
_SIGNALS = {
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
}
_OTHERS = {
    "socket": (41, 198), "socketpair": (53, 199), "clone": (56, 220), "prctl": (157, 167), "ioctl": (16, 29),
    "fcntl": (72, 25),
}
# fmt: on
_PIDFD_SEND_SIGNAL, _CLONE3, _FIRST_UNREVIEWED = 424, 435, 452
_CLONE_PARENT, _CLONE_NEWUSER = 0x8000, 0x10000000
_PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 22, 36, 38
_SET_FILE_FLAGS, _SET_SOCKET_OWNER, _SET_OWNER = (0x40086602, 0x401C5820), (0x8901, 0x8902), (8, 15)
_CAPABILITIES_V3 = 0x20080522

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


def _deny(
    call: int,
    error: int = errno.EPERM,
    argument: int = 0,
    *,
    when: Iterable[int] = (),
    unless: Iterable[int] = (),
    mask: int = 0xFFFFFFFF,
) -> bytes:
    """Fail a call: always, `when` an argument has one of some values, or `unless` it has. Else go on to the next."""
    values = [*when, *unless]
    body = [_step(_LOAD, 16 + 8 * argument), _step(_AND, mask)]
    for left, value in zip(range(len(values), 0, -1), values):
        body.append(_step(_IF_EQUAL, value, left - 1, left == 1) if when else _step(_IF_EQUAL, value, left))
    body.append(_step(_RETURN, _FAIL | error))
    return b"".join([_step(_LOAD, 0), _step(_IF_EQUAL, call, 0, len(body)), *body])


def _rules(network: bool, signals: bool) -> Iterator[bytes]:
    architecture, column = ARCHITECTURES[os.uname().machine]
    call = {name: numbers[column] for name, numbers in _OTHERS.items()}
    unknown = _step(_RETURN, _FAIL | errno.ENOSYS)
    yield from (_step(_LOAD, 4), _step(_IF_EQUAL, architecture, 1), unknown)
    # Libraries fall back from a call that seems not to exist. A filter cannot read the flags of clone3.
    yield from (_step(_LOAD, 0), _step(_IF_AT_LEAST, _FIRST_UNREVIEWED, 0, 1), unknown, _deny(_CLONE3, errno.ENOSYS))
    yield from (_deny(number) for numbers in _DENIED.values() if (number := numbers[column]))
    yield from (_deny(numbers[column], unless=[0]) for numbers in _ON_ITSELF_ONLY.values())
    yield _deny(call["clone"], unless=[0], mask=_CLONE_PARENT | _CLONE_NEWUSER)
    yield _deny(call["prctl"], when=[_PR_SET_CHILD_SUBREAPER])
    yield _deny(call["ioctl"], argument=1, when=_SET_FILE_FLAGS)
    yield _deny(call["socket"], unless=[socket.AF_INET, socket.AF_INET6])
    if not network:
        yield _deny(call["socket"], errno.ENETUNREACH)
    # One of a pair of datagram sockets can still send to any address.
    yield _deny(call["socketpair"], unless=[socket.AF_UNIX])
    yield _deny(call["socketpair"], argument=1, unless=[socket.SOCK_STREAM], mask=0xF)
    if signals:
        yield from (_deny(numbers[column], unless=[os.getpid()]) for numbers in _SIGNALS.values())
        yield _deny(_PIDFD_SEND_SIGNAL)
        yield _deny(call["fcntl"], argument=1, when=_SET_OWNER)
        yield _deny(call["ioctl"], argument=1, when=_SET_SOCKET_OWNER)
    yield _step(_RETURN, _ALLOW)


def restrict(network: bool, signals: bool) -> None:
    """Filter this process and its descendants for good. `signals` is for kernels whose Landlock lets them pass."""
    libc = ctypes.CDLL(None, use_errno=True)

    def check(status: int) -> None:
        if status:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def prctl(option: int, first: int, second: int = 0) -> None:
        check(libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))

    # Orphans stay in this process's family, whose memory is what the parent adds up.
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # A server that runs as root must not pass on root's powers.
    check(libc.capset((ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)()))
    code = b"".join(_rules(network, signals))
    steps = ctypes.create_string_buffer(code)
    program = ctypes.create_string_buffer(struct.pack("HP", len(code) // 8, ctypes.addressof(steps)))
    prctl(_PR_SET_SECCOMP, 2, ctypes.addressof(program))
