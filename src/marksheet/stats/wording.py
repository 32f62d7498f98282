"""Figures as people read them, alike in a terminal and on a page."""

import math
from collections.abc import Iterator

from marksheet.model.judges import Usage
from marksheet.model.remedies import Interface, remedy, worded
from marksheet.model.runs import INDEPENDENT, Batching, Run

_WHOLE_HINT = f"If each score depends on its own row alone, {remedy('scope_rows')} for progress and flat memory."


def figure(value: float, as_rate: bool) -> str:
    if as_rate:
        percent = f"{value:.1%}"
        # Rounding must not hide that a row failed, or that one passed.
        return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(percent, percent) if 0 < value < 1 else percent
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.4g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"


def span(bounds: tuple[float, float], as_rate: bool) -> str:
    return " to ".join(figure(bound, as_rate) for bound in bounds)


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.{2 if cost >= 1 or not cost else 4}f}"


def batching_line(batching: Batching, running: bool = False, interface: Interface = "command") -> str:
    whole = batching.scope == "whole"
    line = f"{'All rows in one call' if whole else 'Rows in batches'}: {batching.reason}."
    return f"{line} {worded(_WHOLE_HINT, interface)}" if running and whole and not batching.declared else line


def waiting_line(usage: Usage) -> str:
    """What a running step waits for, and what has gone wrong with its calls. It is empty if there is nothing to say."""
    calls = f"{usage.waiting:,} call{'s' * (usage.waiting != 1)}"
    parts = [
        usage.waiting and f"Waiting for {calls}" + (f", the oldest for {usage.waited:,} s." if usage.waited else "."),
        usage.retries and f"Retries: {usage.retries:,}.",
        usage.last_failure and f"Last failure: {usage.last_failure}",
    ]
    return " ".join(part for part in parts if part)


def usage_lines(usage: Usage, running: bool = False) -> Iterator[str]:
    tokens, cost = usage.input_tokens + usage.output_tokens, dollars(usage.cost)
    yield f"Calls: {usage.calls:,}, and {usage.cached:,} from the cache. Tokens: {tokens:,}. Cost: {cost}."
    if usage.unanswered:
        yield f"Calls that got no reply, and may have been billed: {usage.unanswered:,}."
    if usage.unsettled and not running:
        most = f", for up to {dollars(usage.unsettled_cost)}" if usage.unsettled_cost else ""
        yield f"Unrecorded calls that may have been sent, and count against a cap: up to {usage.unsettled:,}{most}."
    if usage.batched:
        later = "" if running else " A resume collects them."
        yield f"Calls in batches, whose cost is not yet counted: {usage.batched:,}.{later}"
    if running and (waiting := waiting_line(usage)):
        yield waiting
    if usage.repeated:
        share = figure(usage.disagreed / usage.repeated, True)
        yield f"The judge disagreed with itself on {usage.disagreed:,} of {usage.repeated:,} rows ({share})."
    if usage.compared:
        yield (
            f"The two orders agreed on {usage.agreed:,} of {usage.compared:,} rows. "
            f"The first shown won {usage.first:,} of {usage.decided:,} answers; without bias, half would."
        )


def saving_line(run: Run) -> str:
    """What a decided run left out. It is empty for any other."""
    if not (saving := run.saving):
        return ""
    money = "" if saving.cost is None else f", and about {dollars(saving.cost)}"
    return (
        f"Every gate was settled after {run.rows - saving.rows:,} of {run.rows:,} rows, drawn at random. "
        f"That saved {saving.rows:,} row{'s' * (saving.rows != 1)}{money}."
    )


def sampling(trial_of: str) -> str:
    return "declared independent" if trial_of == INDEPENDENT else f"trials of {trial_of}"
