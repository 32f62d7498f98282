"""The store's figures and the recent scores of its watches, in Prometheus's text format."""

from collections.abc import Callable, Iterator
from typing import get_type_hints

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from marksheet.model.periods import LENGTH, Period, PeriodScores
from marksheet.model.upkeep import Metrics
from marksheet.server.requests import caller
from marksheet.service import Service

_PERIODS = {"hour": ("last_hour", "this_hour"), "day": ("yesterday", "today")}
_OF_PERIOD: dict[str, tuple[str, Callable[[Period], float | None]]] = {
    "score": ("The mean score of a watched evaluator.", lambda each: each.mean),
    "score_low": ("The lower end of its 95% interval.", lambda each: each.ci[0] if each.ci else None),
    "score_high": ("The upper end of its 95% interval.", lambda each: each.ci[1] if each.ci else None),
    "score_worse": ("1 if the period is clearly worse than those before.", lambda each: int(each.worse)),
    "score_rows": ("Rows that began in the period.", lambda each: each.rows),
    "score_scored": ("Those that were scored.", lambda each: each.scored),
    "score_errors": ("Those on which the evaluator failed.", lambda each: each.errors),
    "score_waiting": ("Those that wait to be scored.", lambda each: each.waiting),
}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def _gauge(name: str, description: str) -> str:
    """All are gauges, since deleting a run lowers them."""
    return f"# HELP marksheet_{name} {description}\n# TYPE marksheet_{name} gauge\n"


def _labelled(recent: list[PeriodScores]) -> Iterator[tuple[str, Period]]:
    """Only what the evaluator gave as it now stands. A period without traffic has counts of 0, and no score."""
    for scores in recent:
        for series in scores.series:
            for number, name in enumerate(_PERIODS[scores.by]):
                start = scores.since + number * LENGTH[scores.by]
                period = {each.start: each for each in series.periods}.get(start) or Period(start, start, 0, 0, 0)
                if not period.current:
                    period = Period(start, period.end, period.rows, period.waiting, period.left_out)
                labels = {"dataset": scores.dataset, "evaluator": series.evaluator, "period": name}
                yield ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in labels.items()), period


def _lines(service: Service) -> Iterator[str]:
    metrics = service.upkeep.metrics()
    for name, hint in get_type_hints(Metrics, include_extras=True).items():
        yield f"{_gauge(name, hint.__metadata__[0].description)}marksheet_{name} {getattr(metrics, name)}\n"
    periods = list(_labelled(service.monitoring.recent()))
    for name, (description, figure) in _OF_PERIOD.items() if periods else ():
        yield _gauge(name, description)
        for labels, period in periods:
            if (value := figure(period)) is not None:
                yield f"marksheet_{name}{{{labels}}} {value}\n"


async def endpoint(request: Request) -> Response:
    text = await run_in_threadpool("".join, _lines(await caller(request)))
    return Response(text, media_type="text/plain; version=0.0.4")
