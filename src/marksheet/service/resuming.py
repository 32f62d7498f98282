"""Takes stopped runs up again: one, or the variants of a group."""

import threading
from collections.abc import Callable, Sequence

from msgspec import structs

from marksheet.evaluators.code.live import check_stored
from marksheet.model.runs import Run
from marksheet.service.context import Context
from marksheet.service.planning import check_spending, connection_for
from marksheet.store import calls, results, retries, runs
from marksheet.store.database import Tx


def caps_given(max_cost: float | None, max_calls: int | None, drop_caps: bool) -> dict[str, float | None]:
    given = {"max_cost": max_cost, "max_calls": max_calls}
    return {key: cap for key, cap in given.items() if cap is not None or drop_caps}


def resume(
    context: Context,
    chosen: Callable[[Tx], Sequence[Run]],
    retry_errors: bool,
    background: bool,
    caps: dict[str, float | None],
) -> list[Run]:
    with context.db.write() as tx:
        found = list(chosen(tx))
        if not (reopened := [run.id for run in found if _reopen(tx, context, run, retry_errors, background)]):
            return found
        if (spending := structs.replace(found[0].spending, **caps)) != found[0].spending:
            check_spending(spending)
            for run in runs.group(tx, found[0]):
                for frozen in runs.frozen(tx, run.id).values():
                    connection_for(tx, frozen.definition, spending)
                runs.update(tx, run.id, spending=spending)
        begin = context.dispatcher.assign(tx, reopened, background, context.served)
        found = [runs.get(tx, run.id) for run in found]
    begin()
    return found


def _reopen(tx: Tx, context: Context, run: Run, retry_errors: bool, background: bool) -> bool:
    """False if the run needs nothing."""
    retried = [each.id for each in run.everything if retry_errors and each.summary.errors]
    stopped = [each.id for each in run.everything if each.status != "running" and each.summary.done < run.rows]
    if not retried and not stopped and run.status != "unknown":
        return False
    _check_held(tx, context, run, {*retried, *stopped}, background)
    for each in run.everything:
        if each.status != "running":
            calls.forget_waiting(tx, each.id)
        if each.id in retried:
            retries.set_aside(tx, each.id, each.summary.done == run.rows)
            runs.update_execution(tx, each.id, totals=results.drop_errors(tx, each.id))
    if run.has_answer:
        runs.update(tx, run.id, until=None)
    runs.update(tx, run.id, confined=context.served)
    runs.reopen(tx, run.id, [*retried, *stopped])
    return True


def _check_held(tx: Tx, context: Context, run: Run, reopened: set[int], background: bool) -> None:
    """Code that is not stored can go on only here, in the process that holds it."""
    callables, frozen = context.dispatcher.worker.callables(run.id), runs.frozen(tx, run.id)
    for each in run.everything:
        if each.id in reopened or each.status in ("running", "unknown"):
            if each.id not in callables.held:
                remedy = "Resume it from that program, or pass the callable to marksheet.run again."
                check_stored(each.name, frozen[each.id].definition, remedy)
            elif background:
                check_stored(each.name, frozen[each.id].definition, "Resume it with sync=True.")
    callables.owner = threading.current_thread()
