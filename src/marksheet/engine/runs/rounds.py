"""Takes a run's task and evaluators forward together, a few rows at a time, until its gates are settled.

No call is in flight when a round's results are looked at, so nothing is paid for past the round that settles them.
"""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple, Protocol

from msgspec import structs

from marksheet.datasets.blocks import from_rows
from marksheet.datasets.layers import Layer
from marksheet.engine.executors.local import Executor, executor_for
from marksheet.engine.ingest.chaining import carried
from marksheet.engine.runs import driver
from marksheet.engine.runs.batching import batching_of, check_in_parts
from marksheet.engine.runs.coordinator import Batch, Coordinator, Stage
from marksheet.engine.runs.live import Callables
from marksheet.engine.runs.recorder import Recorder
from marksheet.engine.steps import outputs
from marksheet.engine.steps.score import Step
from marksheet.engine.stopping import WorkStopped
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.scorer import Plan
from marksheet.model.analysis import Interval
from marksheet.model.datasets import Field, Writing
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Execution, Series
from marksheet.model.totals import Anytime
from marksheet.model.work import WorkOptions
from marksheet.stats.scores import Mask
from marksheet.store import blocks, datasets, leases, runs, units
from marksheet.store.database import Database

# So many rows drawn at random, all in error, say that the step is broken.
_HOPELESS_ROWS = 100


class Referee(Protocol):
    def next_rows(self, round_end: int) -> Mask | None:
        """The positions that should have results at the next look. None if every gate is settled."""

    def interval(self, series: Series) -> Interval | None:
        """As of the last look."""


class _Round(NamedTuple):
    """The `wanted` positions, the `fields` of their rows, and what the task wrote in those of `names`."""

    wanted: Mask
    fields: dict[str, Field]
    names: tuple[str, ...] = ()
    written: dict[int, dict[str, Any]] = {}


class _RoundCoordinator(Coordinator):
    """Outputs are laid over the blocks in memory, since a version for each round would crowd the dataset's history."""

    def __init__(self, stage: Stage, version_id: int, executor: Executor, steps: list[Execution], part: _Round) -> None:
        self._round = part
        super().__init__(stage, version_id, executor, steps)
        for step in self.steps:
            step.finished = ~part.wanted | (False if step.finished is None else step.finished)

    def _plan(self, execution: Execution) -> Plan:
        return structs.replace(super()._plan(execution), fields=self._round.fields)

    def _load(self, spans: Sequence[blocks.Span], steps: Sequence[Step]) -> Batch:
        batch, (_, _, names, written) = super()._load(spans, steps), self._round
        by_row, first = dict(zip(batch.rows.tolist(), map(written.get, batch.positions.tolist()))), 0
        for index, (span, block) in enumerate(zip(spans, batch.blocks) if names else ()):
            added = from_rows([by_row.get(row) or {} for row in range(first, first + span.rows)])
            layers = (*block.layers, Layer(names, added.narrow, added.wide))
            batch.blocks[index] = structs.replace(
                block, origin=span.with_layer(0, Writing(names)).origin, layers=layers
            )
            first += span.rows
        return batch

    def _spot_check(self, step: Step, error: str) -> None:
        """The rounds are themselves from all over the selection."""


class Rounds:
    def __init__(
        self, db: Database, lease: leases.Lease, stop: threading.Event, callables: Callables, options: WorkOptions
    ) -> None:
        self._db, self._lease, self._stop, self._callables, self._options = db, lease, stop, callables, options
        with db.read() as tx:
            self._run, self._frozen = runs.get(tx, lease.run_id), runs.frozen(tx, lease.run_id)
            self._folder, input_version_id = runs.setting(tx, lease.run_id)
            self._version = datasets.version(tx, input_version_id or self._run.version_id)
        self._executors: dict[int | None, Executor] = {}
        self._stack = ExitStack()

    def play(self, referee: Referee) -> bool:
        """Returns whether the run needs all the rest of its rows, which are then scored as in any run."""
        run = self._run
        if any(each.status == "completed" for each in run.everything):
            # A step has every row, so the last round had begun.
            return True
        totals = {each.id: self._frozen[each.id].totals for each in run.everything}
        self._recorder = Recorder(self._db, self._lease, run, totals)
        with closing(self._recorder), self._stack, suppress(WorkStopped):
            if (cases := units.of_run(self._db, run, run.trial_of)) is not None:
                self._recorder.tallies |= {id_: units.tally(self._db, id_, cases) for id_ in totals}
            for each in run.everything:
                if each.id not in self._callables.held:
                    driver.require_stored(self._stage, each)
                driver.open_cache(self._stage, each, self._folder, self._callables)
            self._catch_up()
            round_end = max(each.round_end for each in totals.values())
            while (wanted := referee.next_rows(round_end)) is not None:
                self._begin(round_end := int(wanted.sum()))
                if wanted.all():
                    return True
                self._round(wanted)
                self._stop_broken(_HOPELESS_ROWS)
            self._stop_broken(1)
            self._end("decided", referee)
        return False

    @property
    def _stage(self) -> Stage:
        return Stage(self._db, self._run, self._frozen, self._recorder, self._stop)

    def _catch_up(self) -> None:
        """Read the run as its results now leave it. If a step has ended short, no gate is worth more calls."""
        self._recorder.flush()
        with self._db.read() as tx:
            self._run = runs.get(tx, self._run.id)
        if self._stop.is_set() or not self._recorder.running:
            raise WorkStopped
        for each in self._run.everything:
            if each.status in ("failed", "capped", "cancelled"):
                self._end(each.status)
                raise WorkStopped

    def _stop_broken(self, rows: int) -> None:
        for each in self._run.everything:
            if each.summary.errors == each.summary.done >= rows:
                error = each.summary.common_errors[0].message
                self._recorder.fail(each.id, f"It failed on every row that was tried, so it was stopped. {error}")
                self._catch_up()

    def _begin(self, round_end: int) -> None:
        """If the round is cut short, its results alone cannot say where it was to end."""
        with self._db.append() as tx:
            if not leases.renew(tx, self._lease):
                raise WorkStopped
            for id_ in runs.running(tx, self._run.id):
                self._frozen[id_].totals.round_end = round_end
                runs.update_execution(tx, id_, totals=self._frozen[id_].totals)

    def _round(self, wanted: Mask) -> None:
        part = _Round(wanted, self._version.fields)
        if task := self._run.task:
            _RoundCoordinator(self._stage, self._version.id, self._executor(task), [task], part).drive()
            self._catch_up()
            part = self._with_outputs(part, task)
        together: dict[Executor, list[Execution]] = {}
        for each in self._run.executions:
            plan = Plan(self._frozen[each.id].definition, each.mapping, each.output, part.fields)
            try:
                check_in_parts(each.name, batching := batching_of(plan))
            except InvalidInput as error:
                self._recorder.fail(each.id, error.message)
            else:
                together.setdefault(self._executor(each), []).append(structs.replace(each, batching=batching))
        for executor, steps in together.items():
            coordinator = _RoundCoordinator(self._stage, self._version.id, executor, steps, part)
            driver.pass_on_errors(self._stage, coordinator)
            coordinator.drive()
        self._catch_up()

    def _with_outputs(self, part: _Round, task: Execution) -> _Round:
        kind = kind_of(self._frozen[task.id].definition)
        names = outputs.names(kind)
        written = {at: own for at, own in enumerate(outputs.written(self._db, self._run, task, kind)) if own}
        with self._db.read() as tx:
            spans = blocks.spans(tx, self._version.id, self._run.selection)
        names, written = carried(self._db, self._version, spans, self._run.selection, names, written)
        fields = dict.fromkeys(names, Field(frozenset({"gap"}))) | from_rows(list(written.values()) or [{}]).fields
        return _Round(part.wanted, part.fields | fields, names, written)

    def _executor(self, step: Execution) -> Executor:
        """Each lasts through the rounds, so code is loaded once."""
        callables = self._callables
        if (key := step.id if step.kind == "TASK" or callables.in_caller(step.id) else None) not in self._executors:
            if step.kind == "TASK":
                made = driver.task_executor(
                    step, self._frozen[step.id].definition, self._folder, callables, self._options
                )
            else:
                made = callables.executor(key) if key else callables.sending(executor_for(self._folder, self._options))
            self._executors[key] = self._stack.enter_context(closing(made))
        return self._executors[key]

    def _end(self, status: runs.Ended, referee: Referee | None = None) -> None:
        run = self._run
        if run.task and run.task.summary.scored:
            kind = kind_of(self._frozen[run.task.id].definition)
            outputs.store_outputs(self._db, self._lease, run, run.task, self._version.id, kind)
        for series in run.series if referee else ():
            assert referee
            totals = self._frozen[series.execution_id].totals
            if own := totals if series.key is None else totals.keyed.get(series.key):
                own.anytime = Anytime(own.numbers, referee.interval(series))
        with self._db.append() as tx:
            if leases.renew(tx, self._lease):
                for id_ in runs.running(tx, run.id):
                    runs.update_execution(tx, id_, status=status, totals=self._frozen[id_].totals)
                runs.settle(tx, run.id)
