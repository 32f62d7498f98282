"""The life of a child process: it parses chunks of files and scores rows until its channel closes."""

import contextlib
import gc
import mmap
import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import msgspec
import numpy as np

from marksheet.datasets import arrays, pieces, readers
from marksheet.datasets.rows import Rows
from marksheet.engine.processes import messages
from marksheet.engine.processes.messages import (
    Cut,
    Exchange,
    Exchanged,
    Hold,
    Load,
    Parse,
    Refused,
    Score,
    Scored,
    Setup,
)
from marksheet.engine.processes.watching import Watch, watch_for
from marksheet.engine.sandbox import confinement
from marksheet.evaluators.builtin.scorer import BuiltinScorer
from marksheet.evaluators.code.loading import describe
from marksheet.evaluators.runner import Runner
from marksheet.evaluators.scorer import Plan
from marksheet.model.errors import InvalidInput

if TYPE_CHECKING:
    from marksheet.engine.processes.shared_loop import SharedLoop

# More than a block of transcripts decodes to. They hold no cycles, so the collector would walk them for nothing.
_BLOCK_CONTAINERS = 300_000


class _Child:
    def __init__(self, setup: Setup) -> None:
        control = Path(setup.control)
        with open(control / messages.MARKER_FILE, "r+b") as file:
            self.marker = mmap.mmap(file.fileno(), messages.MARKER.size)
        self.calls = 0
        self.watch: Watch | None = None
        self.runners: dict[bytes, Runner] = {}
        self.rows = Rows([])
        self.shared: SharedLoop | None = None
        self.chunks: Iterator[readers.Chunk] | None = None
        log, nothing = os.open(control / messages.LOG_FILE, os.O_WRONLY | os.O_APPEND), os.open(os.devnull, os.O_RDONLY)
        for source, target in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(source, target)
        sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        os.environ.update({os.fsdecode(name): os.fsdecode(value) for name, value in setup.environment.items()})
        sys.path[:] = dict.fromkeys([*map(os.fsdecode, setup.import_path), *sys.path])
        if setup.folder:
            with contextlib.suppress(OSError):
                os.chdir(setup.folder)
        # Children of one fork server would otherwise all draw the same numbers.
        if "numpy.random" in sys.modules:
            np.random.seed()
        self.refusal = confinement.enter(setup.confinement, control) if setup.confinement else None

    def mark(self, start: int, stop: int) -> None:
        self.calls += 1
        if self.watch:
            self.watch.row = start if stop - start == 1 else -1
        messages.MARKER.pack_into(self.marker, 0, self.calls, start, stop)

    def load(self, plan: bytes) -> Refused | None:
        if self.refusal:
            return Refused(self.refusal)
        if plan not in self.runners:
            try:
                decoded = msgspec.json.decode(plan, type=Plan)
                self.watch = self.watch or watch_for(decoded)
                self.runners[plan] = runner = Runner(decoded)
                if isinstance(runner.scorer, BuiltinScorer):
                    gc.set_threshold(_BLOCK_CONTAINERS)
            except BaseException as error:
                return Refused(f"The evaluator could not be loaded. {describe(error)}")
        return None

    def hold(self, request: Hold) -> None:
        if request.is_first:
            self.rows = Rows([])
        self.rows = Rows([*self.rows.parts, *Rows.of([request.block]).parts])

    def _rows(self, request: Score) -> Rows:
        if request.blocks is not None:
            self.rows = Rows.of(request.blocks)
        return self.rows.take(np.frombuffer(request.rows, np.int64))

    def score(self, request: Score) -> Scored | Refused:
        rows = self._rows(request)
        if refused := self.load(request.plan):
            return refused
        runner, started = self.runners[request.plan], time.monotonic()
        self.mark(0, len(rows))
        scored, passed, failed = runner.score(rows, request.budget, self.mark, request.mode == "together")
        table = scored.table(np.frombuffer(request.positions, np.int64), rows.id_array)
        reads = self.watch.report(set(np.flatnonzero(scored.done)[arrays.valid(table["error"])])) if self.watch else []
        return Scored(pieces.dump(table, codec=None), passed, failed, time.monotonic() - started, reads)

    def exchange(self, request: Exchange) -> Exchanged:
        if self.shared is None:
            from marksheet.engine.processes.shared_loop import SharedLoop
            from marksheet.evaluators.code.task import TaskScorer

            (runner,) = self.runners.values()
            if not isinstance(runner.scorer, TaskScorer) or not runner.scorer.can_share:
                return Exchanged(dict.fromkeys(request.jobs, Scored()), shares_well=False)
            self.shared = SharedLoop(runner.plan, runner.scorer, self.mark)
        for number, job in request.jobs.items():
            self.shared.start(number, self._rows(job), job)
        reply = self.shared.collect()
        if self.watch and reply.finished:
            reads = self.watch.report()
            for number, each in reply.finished.items():
                reply.finished[number] = msgspec.structs.replace(each, reads=reads)
        return reply

    def receive(self, requests: IO[bytes]) -> bytes:
        return (
            self.shared.while_running(lambda: messages.receive(requests)) if self.shared else messages.receive(requests)
        )

    def answer(self, request: Cut | Parse | Load | Score | Exchange) -> Any:
        if isinstance(request, Exchange):
            return self.exchange(request)
        if isinstance(request, Load):
            return self.load(request.plan)
        if isinstance(request, Score):
            return self.score(request)
        # Parsing makes many containers and no cycles.
        gc.disable()
        try:
            if isinstance(request, Cut):
                self.chunks = self.chunks or _chunks(request)
                return list(islice(self.chunks, 1))
            return [readers.parse(request.chunk)]
        except InvalidInput as error:
            return Refused(error.message)
        finally:
            gc.enable()


def _chunks(request: Cut) -> Iterator[readers.Chunk]:
    with open(request.path, "rb") as file:
        yield from readers.chunks(file, request.options)


def main(request_descriptor: int, reply_descriptor: int) -> None:
    for descriptor in (request_descriptor, reply_descriptor):
        os.set_inheritable(descriptor, False)
    with open(request_descriptor, "rb") as requests, open(reply_descriptor, "wb") as replies:
        child, pid = _Child(msgspec.msgpack.decode(messages.receive(requests), type=Setup)), os.getpid()
        decoder = msgspec.msgpack.Decoder(Hold | Cut | Parse | Load | Score | Exchange)
        with contextlib.suppress(EOFError):
            while True:
                try:
                    while isinstance(request := decoder.decode(child.receive(requests)), Hold):
                        child.hold(request)
                    reply = child.answer(request)
                except EOFError:
                    raise
                except Exception:
                    sys.excepthook(*sys.exc_info())
                    raise
                if os.getpid() != pid:
                    # The user's code forked, and this copy must not answer too.
                    return
                with contextlib.suppress(OSError, ValueError):
                    sys.stdout.flush()
                child.mark(messages.LOADING, messages.LOADING)
                messages.send(replies, reply)


def from_standard_streams() -> None:
    """The entry point where there is no fork."""
    main(os.dup(0), os.dup(1))
