"""Who hears of the runs that the SDK waits for, checks or compares.

The pytest plugin listens here in every test session, so this module must import nothing that takes time.
"""

from collections.abc import Callable

# Each is called with the SDK's run, and the gates that it was checked by or the comparison that was made of it.
listeners: list[Callable[..., None]] = []


def announce(run: object, **what: object) -> None:
    for listener in listeners:
        listener(run, **what)
