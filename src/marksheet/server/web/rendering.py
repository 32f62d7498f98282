"""The templates, and the filters and functions that they have."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import jinja2

from marksheet.client import comparisons
from marksheet.client.standings import duration
from marksheet.evaluators.kinds import KINDS
from marksheet.model import conversations
from marksheet.model.browsing import short_name
from marksheet.model.errors import counted
from marksheet.server.web import charts, datapoints, span_trees, transcripts
from marksheet.stats import reliability, wording


def address(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def _count(number: int, noun: str = "") -> str:
    return counted(number, noun) if noun else f"{number:,}"


def _figure(value: float | None, as_rate: bool = False) -> str:
    return "–" if value is None else wording.figure(value, as_rate)


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if seconds >= 7 * 86400:
        return f"{moment.day} {moment:%b %Y}"
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{_count(int(seconds // size), unit)} ago"
    return "just now"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("marksheet.server.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    text=datapoints.as_text, count=_count, figure=_figure, ago=_ago, span=wording.span, dollars=wording.dollars
)
_TEMPLATES.filters.update(telling=transcripts.telling, get=dict.get, short_name=short_name, duration=duration)
_TEMPLATES.globals.update(
    conversations=conversations,
    transcripts=transcripts,
    span_trees=span_trees,
    enumerate=enumerate,
    address=address,
    charts=charts,
    datapoints=datapoints,
    KINDS=KINDS,
    reliability=reliability,
    words=comparisons,
    saving_line=wording.saving_line,
    usage_lines=wording.usage_lines,
    batching_line=wording.batching_line,
)


def render(template: str, /, **values: Any) -> bytes:
    # Data may hold half of a surrogate pair, which UTF-8 cannot.
    return _TEMPLATES.get_template(template).render(values, reader=transcripts.Reader()).encode(errors="replace")
