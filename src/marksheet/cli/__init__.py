"""The `marksheet` command: it parses, calls the service, and presents.

Imports decide how long a small run takes, so command modules import the service, pyarrow and Rich only inside
the functions that need them.
"""

import atexit
import gc
import os
import sys
from contextlib import suppress


def _leave(status: list[int]) -> None:
    """Skip the unloading of modules, which takes a thirtieth of a small run. All other clean-up has been done."""
    with suppress(OSError, ValueError, AttributeError):
        if status:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status[0])


def main() -> None:
    status: list[int] = []
    # The first to be registered is the last to run.
    atexit.register(_leave, status)
    # Imports make many objects and no garbage. `startup.opened` turns collection on again once they are done.
    gc.disable()
    try:
        if sys.argv[1:2] == ["run"]:
            # Parsing the command line takes 0.1 s, in which another core can already be importing for the children.
            from marksheet.engine.processes import forkserver

            forkserver.warm(pandas=any(".py" in word for word in sys.argv[2:]))
        from marksheet.cli.app import app

        app(prog_name="marksheet")
    except SystemExit as leaving:
        if isinstance(leaving.code, int):
            status.append(leaving.code)
        raise
    except KeyboardInterrupt:
        from marksheet.cli.output import INCOMPLETE

        sys.exit(INCOMPLETE)
    finally:
        # Spares the interpreter a last collection of objects that are about to vanish anyway.
        gc.freeze()
