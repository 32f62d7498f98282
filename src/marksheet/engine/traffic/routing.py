"""Which dataset takes the spans of a trace."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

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
    Each span is in one row, so a stored row whose spans now belong elsewhere is left out.
    Log records alone make no row.
    """
    named, logs = defaultdict[str, list[Span]](list), list[Span]()
    for span in chain(*held.values(), new):
        (logs if span.log else named[_name(span)]).append(span)
    if not named:
        return dict.fromkeys(list(held)[:1], logs)
    if len(named) == 1 and held.keys() <= named.keys():
        return {name: spans + logs for name, spans in named.items()}
    names = sorted(named, key=lambda name: (min(span.start_ns for span in named[name]), name))
    roots = [name for name in names if has_root(named[name])]
    projects = [name for name in names if any(span.resource.get("openinference.project.name") for span in named[name])]
    main = (roots or projects or list(held) or names)[0]
    routed = {name: named.pop(name, []) for name in dict.fromkeys([main, *roots, *projects])}
    routed[main] += chain(*named.values())
    homes = {span.span_id: name for name, spans in routed.items() for span in spans}
    for log in logs:
        routed[homes.get(log.parent_id or "", main)].append(log)
    return routed
