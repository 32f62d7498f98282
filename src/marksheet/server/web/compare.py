"""The page that compares two runs."""

import re

from msgspec import Struct
from starlette.responses import Response

from marksheet.model.analysis import EvaluatorComparison, Matching
from marksheet.model.errors import InvalidInput
from marksheet.server.web.pages import Visit, page
from marksheet.server.web.runs import Id, Offset

_PAGE = 20
OFFERED = 100


class Paired(Struct):
    """What each page that pairs runs is asked."""

    evaluator: str | None = None
    offset: Offset = 0
    pair_by: str | None = None
    case_fields: str | None = None
    output_fields: str | None = None
    trial_of: str | None = None

    @property
    def matching(self) -> Matching:
        return Matching(_names(self.pair_by), _names(self.case_fields), _names(self.output_fields), self.trial_of)


class Asked(Paired):
    base: Id | None = None
    new: Id | None = None
    by: str | None = None


def _names(text: str | None) -> tuple[str, ...]:
    """Fields separated by commas. One with a comma in its name is written as a path, `['a, b']`."""
    return tuple(filter(None, map(str.strip, re.findall(r"(?:\[[^\]]*\]|[^,])+", text or ""))))


def show(visit: Visit) -> Response:
    """Without a base, a run is compared with the one before it on its dataset."""
    runs, asked = visit.service.runs, visit.query(Asked)
    base, new = (None if each is None else runs.get(each) for each in (asked.base, asked.new))
    if new and not base:
        earlier = (run for run in runs.list(OFFERED, new.dataset_id) if run.id < new.id and run.status != "running")
        base = next(earlier, None)
    offered = {run.id: run for run in (*runs.list(OFFERED), base, new) if run}
    groupings = visit.service.browsing.groupings(new.id) if new else []
    return visit.render(
        "compare.html", base=base, new=new, offered=list(offered.values()), asked=asked, groupings=groupings
    )


def _urgency(one: EvaluatorComparison) -> tuple[bool, bool]:
    return one.verdict != "worse", not one.regressed


def result(visit: Visit) -> Response:
    service, asked = visit.service, visit.query(Asked)
    if asked.base is None or asked.new is None:
        raise InvalidInput("Choose two runs to compare.")
    base, new = service.runs.get(asked.base), service.runs.get(asked.new)
    found = service.analysis.compare(base.id, new.id, asked.by, _PAGE, asked.offset, asked.matching)
    evaluators = sorted(found.evaluators, key=_urgency)
    chosen = next((one for one in evaluators if one.name == asked.evaluator), evaluators[0])
    series = new.series_behind(chosen.name)
    (earlier,) = (each for each in base.series if (each.execution_id, each.key) == (chosen.base_execution, series.key))
    before = service.browsing.at(base.id, [change.base_position for change in chosen.regressions])
    after = service.browsing.at(new.id, [change.new_position for change in chosen.regressions])
    return visit.render(
        "compare_result.html",
        base=base,
        new=new,
        found=found,
        evaluators=evaluators,
        chosen=chosen,
        series=[earlier, series],
        regressions=list(zip(before, after)),
        offset=asked.offset,
        size=_PAGE,
    )


ROUTES = [page("/compare", show), page("/compare/result", result)]
