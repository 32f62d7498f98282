"""Which dataset takes the spans of a trace."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from marksheet.datasets.otel.spans import Span
from marksheet.engine.traffic.parcels import has_root
from marksheet.model import limits

# OpenTelemetry's name for a service that gives none.
_UNNAMED = "unknown_service"


def _name(span: Span) -> str:
    name = span.project or ""
    if not name.isprintable():
        name = "".join(char if char.isprintable() else " " for char in name)
    return name.strip()[: limits.NAME_LENGTH].strip() or _UNNAMED


def route(new: Sequence[Span], held: Mapping[str, list[Span]]) -> dict[str, list[Span]]:
    """All the spans of each row that a trace has, by the name of its traffic. `held` has those of its stored rows.

    A trace that crosses services is one row, where its root is. Only spans that name a project keep to their own.
    Log records alone make no row.
    """
    named, logs = defaultdict(list, {name: list(spans) for name, spans in held.items()}), list[Span]()
    for span in new:
        (logs if span.log else named[_name(span)]).append(span)
    if len(named) < 2:
        return {name: spans + logs for name, spans in named.items()}
    homes = [
        name
        for name, spans in named.items()
        if has_root(spans) or any(span.resource.get("openinference.project.name") for span in spans if not span.log)
    ]
    homes = homes or list(held) or [min(named, key=lambda name: (min(span.start_ns for span in named[name]), name))]
    strays = [span for name, spans in named.items() if name not in homes for span in spans]
    return {name: named[name] + strays + logs for name in homes}
