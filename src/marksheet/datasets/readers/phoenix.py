"""A span as Phoenix exports it: a row of `get_spans_dataframe`, or an item of `get_spans`.

Phoenix nests the attributes that it was sent, and its table has a column for each that OpenInference names. Both are
undone here. Source: `trace/attributes.py` and `trace/dsl/query.py` of arize-phoenix 20.26.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from marksheet.datasets.otel.spans import Span
from marksheet.datasets.readers import cells
from marksheet.datasets.readers.json_values import BadValue
from marksheet.model.errors import InvalidInput, shown

_OWN = {
    *("name", "span_kind", "parent_id", "start_time", "end_time", "status_code", "status_message", "events", "id"),
    *("context", "context.span_id", "context.trace_id", "__index_level_0__", "column_1"),
}
# These were sent as JSON text, which Phoenix decodes.
_JSON_TEXTS = ("metadata", "llm.prompt_template.variables", "tool.parameters")
# These may have been sent as one structured value.
_STRUCTURED = re.compile(
    r"gen_ai\.(\w+\.(messages|documents|definitions)|system_instructions|tool\.call\.(arguments|result))"
)
_COUNT = re.compile(r"llm\.token_count\..*|gen_ai\.usage\..*_tokens")
# In a CSV only the name can tell these from text that looks like them.
_NESTED = re.compile(
    r"events|gen_ai|llm\.(input_messages|output_messages|tools|prompts|choices)|(retrieval|reranker)\.\w*documents|"
    r"embedding\.embeddings|tag\.tags|metadata|llm\.prompt_template\.variables|tool\.parameters"
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_STATUSES: dict[str, Any] = {"UNSET": "unset", "OK": "ok", "ERROR": "error"}


def _nanoseconds(value: Any, name: str) -> int:
    with suppress(ValueError, TypeError, OverflowError):
        # pandas writes s, ms, us or ns, which the number of digits tells apart from 2001 to 2262.
        if type(value) is int and value > 0 and len(str(value)) in (10, 13, 16, 19):
            return int(str(value).ljust(19, "0"))
        moment = datetime.fromisoformat(value)
        # Phoenix keeps its times in UTC.
        count = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
        if 0 <= count < 2**63:
            return count
    raise BadValue(f"its {name} is {shown(value)}. Write a time such as 2026-01-31T12:00:00Z.")


def _without_gaps(value: Any) -> Any:
    """Parquet gives each object of a column the keys of all the others."""
    if type(value) is dict:
        return {key: _without_gaps(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_gaps, value)) if type(value) is list else value


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if value is None:
        return
    if name.endswith(_JSON_TEXTS) and type(value) in (dict, list):
        yield name, msgspec.json.encode(_without_gaps(value)).decode()
    elif _STRUCTURED.fullmatch(name):
        yield name, _without_gaps(value)
    elif type(value) is dict:
        for key, inner in value.items():
            yield from _flat(f"{name}.{key}" if name else key, inner)
    elif type(value) is list and dict in map(type, value):
        for number, inner in enumerate(value):
            yield from _flat(f"{name}.{number}", inner)
    elif _COUNT.fullmatch(name) and re.fullmatch(r"\d{1,18}(\.0)?", str(value), re.ASCII):
        # pandas makes floats of a column of integers that has gaps.
        yield name, int(str(value).removesuffix(".0"))
    else:
        yield name, _without_gaps(value)


def _cell(column: str, cell: Any) -> Any:
    if type(cell) is str and cell[:1] in ("[", "{") and _NESTED.fullmatch(column.removeprefix("attributes.")):
        try:
            return cells.structured(cell, set())
        except BadValue:
            if not column.endswith(_JSON_TEXTS):
                raise BadValue(f"its {column} is neither JSON nor Python. Write the table as Parquet.") from None
    return None if cell == "" else cell


def _event(event: Any) -> dict[str, Any]:
    if type(event) is not dict:
        raise BadValue(f"the event {shown(event)} is not an object.")
    time = _nanoseconds(event.get("timestamp"), "event's timestamp")
    return {
        "name": event.get("name") or "",
        "time_ns": time,
        "attributes": _without_gaps(event.get("attributes") or {}),
    }


def span(row: dict[str, Any], is_cells: bool) -> Span:
    context = row["context"] if type(row.get("context")) is dict else {}
    span_id = row.get("context.span_id", context.get("span_id"))
    try:
        if is_cells:
            row = {column: _cell(column, cell) for column, cell in row.items()}
        trace_id = row.get("context.trace_id", context.get("trace_id"))
        if not (span_id and trace_id):
            raise BadValue("it needs both a context.span_id and a context.trace_id.")
        if (status := _STATUSES.get(str(row.get("status_code") or "UNSET"))) is None:
            raise BadValue(f"its status_code is {shown(row['status_code'])}. Write OK, ERROR or UNSET.")
        if type(events := row.get("events") or []) is not list:
            raise BadValue(f"its events are {shown(events)}, which is not a list.")
        attributes = (
            {"openinference.span.kind": kind} if (kind := row.get("span_kind")) not in (None, "UNKNOWN") else {}
        )
        for column, value in row.items():
            if column not in _OWN or (column == "context" and not context):
                attributes.update(_flat("" if column == "attributes" else column.removeprefix("attributes."), value))
        fields = {
            "trace_id": trace_id,
            "span_id": span_id,
            "parent_id": row.get("parent_id") or None,
            "name": row.get("name") or "",
            "start_ns": _nanoseconds(row.get("start_time"), "start_time"),
            "end_ns": _nanoseconds(row.get("end_time"), "end_time"),
            "status": status,
            "status_message": row.get("status_message") or "",
            "attributes": attributes,
            "events": list(map(_event, events)),
        }
        return msgspec.convert(fields, Span)
    except BadValue as bad:
        raise InvalidInput(f"the span {shown(span_id)}: {bad}") from None
    except msgspec.ValidationError as bad:
        raise InvalidInput(f"the span {shown(span_id)}: {bad}.") from None
