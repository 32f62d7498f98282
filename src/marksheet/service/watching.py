"""Scores the waiting rows of watched datasets, with a thread and a lease for each link."""

import hashlib
import logging
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, pieces
from marksheet.datasets import blocks as block_format
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.runs.batching import batching_of
from marksheet.engine.steps.preview import scored
from marksheet.evaluators.code.live import check_stored
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import CallsModel
from marksheet.evaluators.scorer import Plan
from marksheet.llm import prices
from marksheet.llm.completions import Tokens
from marksheet.model.datasets import DatasourceFacts, Field, Selection
from marksheet.model.errors import InvalidInput, MarksheetError, NotFound, StoreError, message_of
from marksheet.model.evaluators import Grants
from marksheet.model.judges import Connection, Spending
from marksheet.model.limits import MB
from marksheet.model.links import Link
from marksheet.model.remedies import remedy
from marksheet.model.runs import Result
from marksheet.model.watches import WatchSettings
from marksheet.service import definitions, planning
from marksheet.service.context import Context
from marksheet.store import blocks, datasets, leases, links, locating, watch_work, watches
from marksheet.store.calls import Payer
from marksheet.store.columns import now
from marksheet.store.database import Tx

if TYPE_CHECKING:
    from marksheet.llm.ledger import Ledger

_POLL_SECONDS, _PAUSE_SECONDS, _BATCH_SECONDS, _SILENT_SECONDS, _CLOSING_SECONDS = 1.0, 30.0, 2.0, 10, 5.0
_FIRST_ROWS, _MOST_ROWS, _JUDGED_ROWS, _BATCH_BYTES = 32, 4_096, 256, 32 * MB
_PATIENCE, _LARGEST_SCORE = timedelta(days=1), 1e100
_OVER_BUDGET = "The budget so far today is spent. More comes free through the day, for waiting rows drawn at random."

log = logging.getLogger(__name__)


def fingerprint(found: definitions.Resolved) -> str:
    """Equal for the states of a link that score alike."""
    parts = kind_of(found.definition).fingerprint(), found.mapping, found.output
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:16]


def calls_model(tx: Tx, link: Link) -> bool:
    return not link.evaluator.retired and kind_of(definitions.of_link(tx, link, None).definition).calls_model


def planned(
    tx: Tx, context: Context, link: Link, settings: WatchSettings, fields: dict[str, Field]
) -> tuple[Plan, Connection | None]:
    """Refuses what cannot be watched. Code is always confined, so that it scores alike on a server and a worker."""
    found = definitions.of_link(tx, link, None)
    check_stored(link.name, found.definition, "Attach it from a file, or detach it.")
    grants = found.version.grants if found.version else Grants()
    plan = msgspec.structs.replace(planning.plan_step(context, found, fields), grants=grants)
    if (batching := batching_of(plan)) and batching.scope == "whole":
        raise InvalidInput(
            f"It needs all rows together, and a watch scores them as they come: {batching.reason}. "
            f"If each score depends on its own row alone, {remedy('scope_rows')}."
        )
    if (connection := planning.connection_for(tx, plan.definition)) is None:
        return plan, None
    if settings.daily_cost is None and settings.daily_calls is None:
        raise InvalidInput(
            f"It calls a model, so the watch needs a daily budget. Give {remedy('daily_cost')} or "
            f"{remedy('daily_calls')}."
        )
    if settings.daily_cost is not None and prices.cost(connection, model := _model(plan), Tokens(1, 1, 0)) is None:
        raise InvalidInput(
            f"The price of {model} is unknown, so a budget in dollars cannot hold. Use {remedy('daily_calls')} in its "
            f"place, or give prices with {remedy('set_prices', connection.name)}."
        )
    return plan, connection


def _model(plan: Plan) -> str:
    start = kind_of(plan.definition).start()
    assert isinstance(start, CallsModel)
    return start.model


class _BudgetTerms(NamedTuple):
    """What the spending of a batch rests on."""

    active: bool
    settings: WatchSettings
    user_id: int | None
    judges: list[int]


class _LinkWork:
    """One link's work under one lease, until it has caught up or is held up."""

    def __init__(self, context: Context, lease: watch_work.Lease) -> None:
        self._context, self._db, self._lease = context, context.db, lease
        self._size, self._over, self._unwanted = _FIRST_ROWS, threading.Event(), False
        self._terms: _BudgetTerms | None = None
        self._ledger: Ledger | None = None

    def work(self) -> None:
        threading.Thread(target=self._beat, name="marksheet-watch-lease", daemon=True).start()
        problem = None
        try:
            while not self._is_unwanted() and self._batch():
                pass
        except (MarksheetError, OSError) as error:
            problem = message_of(error)
        except Exception as error:
            log.exception("A watch met an unexpected error")
            problem = f"Marksheet met an unexpected error: {error!r}."
        self._over.set()
        # If the store cannot be written, the lease runs out.
        with suppress(StoreError), self._db.append() as tx:
            problem = None if self._unwanted else problem
            watch_work.release(tx, self._lease, problem, _PAUSE_SECONDS if problem else 0.0)

    def _is_unwanted(self) -> bool:
        return self._unwanted or self._context.closing.is_set()

    def _read_terms(self, tx: Tx) -> _BudgetTerms:
        if (watch := watches.find(tx, self._lease.dataset_id)) is None:
            raise NotFound("The dataset was deleted.")
        attached = links.of_dataset(tx, self._lease.dataset_id)
        judges = [
            each.id
            for each in attached
            if (each.id == self._lease.link_id or not each.on_request) and calls_model(tx, each)
        ]
        return _BudgetTerms(watch.active, watch.settings, watch.user_id, judges)

    def _beat(self) -> None:
        while not self._over.wait(min(leases.LEASE_SECONDS / 5, _POLL_SECONDS)):
            with suppress(StoreError), self._db.append() as tx:
                if not watch_work.renew(tx, self._lease) or self._terms not in (None, self._read_terms(tx)):
                    self._unwanted = True
                elif (ledger := self._ledger) and (waited := ledger.usage.waited) >= _SILENT_SECONDS:
                    watch_work.report(tx, self._lease, f"A call to the model has had no answer for {waited} s.")

    def _batch(self) -> bool:
        """Returns whether more rows may be waiting."""
        dataset_id, link_id, _ = self._lease
        with self._db.read() as tx:
            self._terms = terms = self._read_terms(tx)
            link, version = links.get(tx, link_id), datasets.get(tx, dataset_id).version
            if not terms.active or version is None:
                return False
            plan, connection = planned(tx, self._context, link, terms.settings, version.fields)
            mark = fingerprint(definitions.of_link(tx, link, None))
        rate, size = (terms.settings.sample_rate, _JUDGED_ROWS) if connection else (None, self._size)
        with self._db.append() as tx:
            if not watch_work.renew(tx, self._lease):
                return False
            if rate is not None:
                watches.leave_unsampled(tx, link_id, rate)
            revisions = watches.waiting(tx, link_id, size, rate)
        caps = self._allowance(terms) if connection and revisions else Spending()
        number, found = self._rows(list(revisions))
        if not found:
            return len(revisions) == size
        began, block = time.monotonic(), block_format.from_rows(list(found.values()))
        stored, problem = [StoredBlock(block.narrow, block.wide, DatasourceFacts("id"), 0)], None
        if connection:
            table, problem = self._judge(plan, connection, Rows.of(stored), terms, caps)
        elif isinstance(table := scored(plan, stored, np.arange(len(found)), self._context.dispatcher.options), str):
            raise InvalidInput(table)
        if table is not None and len(table):
            outcome = watches.Outcome(mark, plan.output, _by_id(table, list(found)), _directions(table), number)
            with self._db.append() as tx:
                if not watch_work.renew(tx, self._lease):
                    return False
                if not datasets.has_version(tx, dataset_id, number):
                    # It was pruned meanwhile, so nothing could show what was scored. The rows are read again.
                    return True
                watches.record(tx, link_id, revisions, outcome)
                watch_work.report(tx, self._lease, None)
        if problem:
            self._hold_up(problem)
        pace = _BATCH_SECONDS / (time.monotonic() - began)
        self._size = max(1, min(int(len(found) * pace), 4 * size, _MOST_ROWS))
        return len(revisions) == size or len(found) < len(revisions)

    def _hold_up(self, problem: str) -> None:
        if problem == _OVER_BUDGET:
            with self._db.append() as tx:
                if watch_work.renew(tx, self._lease):
                    watches.leave_over_budget(tx, self._lease.link_id, now() - _PATIENCE)
        raise InvalidInput(problem)

    def _rows(self, ids: list[str]) -> tuple[int, dict[str, dict[str, Any]]]:
        """The current version's number, and as many of the first as fit in memory. Those that it lacks stop waiting."""
        if not ids:
            return 0, {}
        with self._db.append() as tx:
            version = datasets.get(tx, self._lease.dataset_id).version
            spans = blocks.spans(tx, version.id, Selection()) if version else []
            places = locating.locate(tx, spans, ids)
            if (gone := [id_ for id_ in ids if id_ not in places]) and watch_work.renew(tx, self._lease):
                watches.leave_removed(tx, self._lease.link_id, gone)
        ids = [id_ for id_ in ids if id_ in places]
        while True:
            found, size = dict[str, dict[str, Any]](), 0
            try:
                with self._db.read() as tx:
                    for _, rows in locating.rows_at(tx, spans, [places[id_] for id_ in ids]):
                        size += sum(part.table.nbytes for part in rows.parts)
                        if size > _BATCH_BYTES and len(ids) > 1:
                            break
                        found.update(zip(rows.ids, rows.objects()))
                    else:
                        return version.number if version else 0, {id_: found[id_] for id_ in ids}
            except NotFound:
                # Newer traffic has replaced a block.
                return self._rows(ids)
            ids = ids[: len(ids) // 2]

    def _allowance(self, terms: _BudgetTerms) -> Spending:
        from marksheet.engine.steps.calls.watched import allowance

        self._day = (moment := now()).date()
        with self._db.read() as tx:
            spent = watch_work.spent(tx, self._lease.dataset_id, self._day)
        caps = allowance(terms.settings, spent, terms.judges, self._lease.link_id, moment)
        if 0 in (caps.max_calls, caps.max_cost):
            self._hold_up(_OVER_BUDGET)
        return caps

    def _judge(
        self, plan: Plan, connection: Connection, rows: Rows, terms: _BudgetTerms, caps: Spending
    ) -> tuple[pa.Table | None, str | None]:
        """The results to keep, and what holds the other rows up."""
        from marksheet.engine.steps.calls.watched import DayLedger, ask

        self._ledger = ledger = DayLedger(self._db, self._lease, self._day, Payer(_model(plan), terms.user_id), caps)
        tables, ending = ask(self._db, ledger, connection, plan, rows, self._is_unwanted)
        usage, capped = ledger.usage, ending is not None and ending.status == "capped"
        problem = _OVER_BUDGET if capped else ending.reason if ending and ending.status == "failed" else None
        if not usage.calls and (usage.unanswered or usage.retries or (problem and not capped)):
            # An outage is no fault of the rows, which go on waiting.
            return None, usage.last_failure if capped or not problem else problem
        if not tables:
            return None, problem
        table = pieces.joined(tables)
        if capped:
            # Later rows that needed no call would crowd the sample with repeated prompts, so they wait their turn.
            positions = arrays.to_numpy(table["position"])
            first_missing = np.setdiff1d(np.arange(len(rows) + 1), positions)[0]
            table = arrays.take(table, np.flatnonzero(positions < first_missing))
        return table, problem


def _by_id(table: pa.Table, ids: list[str]) -> dict[str, list[Result]]:
    """Each row's results in the series that scored it, or else its one error or abstention."""
    records, found = pieces.all_records(table), {}
    width = len(records) // len(table)
    for number, position in enumerate(table["position"].to_pylist()):
        own = records[number * width : (number + 1) * width]
        if any(abs(each.score or 0) > _LARGEST_SCORE for each in own):
            own = [Result(own[0].id, None, None, None, f"A score past {_LARGEST_SCORE:g} is too large to add up.")]
        found[ids[position]] = [each for each in own if (each.score, each.label) != (None, None)] or [
            msgspec.structs.replace(own[0], key=None)
        ]
    return found


def _directions(table: pa.Table) -> dict[str, Any]:
    named = {name: pieces.parse(name) for name in table.column_names}
    return {
        key or "": direction
        for name, (part, key) in named.items()
        if part == "direction"
        for direction in filter(None, set(table[name].to_pylist()))
    }


def begin(context: Context, dataset_id: int | None = None) -> list[threading.Thread]:
    claimed = watch_work.claim(context.db, dataset_id)
    threads = [
        threading.Thread(target=_LinkWork(context, each).work, name="marksheet-watch", daemon=True) for each in claimed
    ]
    for thread in threads:
        thread.start()
    return threads


def watch_forever(context: Context) -> None:
    """Until the service is closing. Rows that are being scored then may be left to the next process."""
    threads: list[threading.Thread] = []
    while not context.closing.wait(_POLL_SECONDS):
        try:
            threads = [each for each in threads if each.is_alive()] + begin(context)
        except StoreError as error:
            log.warning("%s", error)
    deadline = time.monotonic() + _CLOSING_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
