"""Reads OTLP's JSON encoding. Its ids are hex, which protobuf's own JSON parser would misread as base64."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from marksheet.datasets.otel.spans import (
    SPAN_KINDS,
    STATUSES,
    VALUES,
    Batch,
    Gathering,
    Span,
    number,
    present,
    too_many,
)
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.limits import REQUEST_BYTES

_Integer = int | float | str | None
_TEXT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
# The standard has integers for these, but protobuf's own printer writes names.
_NAMED = {f"STATUS_CODE_{name.upper()}": code for code, name in STATUSES.items()} | {
    f"SPAN_KIND_{name.upper()}": code for code, name in SPAN_KINDS.items()
}


class _Message(Struct, rename="camel", gc=False):
    """Any field may be null, which means that it is not set."""


class _Array(_Message):
    values: "list[_Value] | None" = None


class _Pairs(_Message):
    values: "list[_Pair] | None" = None


class _Value(_Message):
    string_value: str | None = None
    int_value: _Integer = None
    double_value: float | str | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: _Array | None = None
    kvlist_value: _Pairs | None = None


class _Pair(_Message):
    key: str | None = None
    value: _Value | None = None


class _Described(_Message):
    attributes: list[_Pair] | None = None


class _Scope(_Described):
    name: str | None = None
    version: str | None = None


class _Event(_Described):
    name: str | None = None
    time_unix_nano: _Integer = None


class _Link(_Described):
    trace_id: str | None = None
    span_id: str | None = None

    def ids(self) -> tuple[str, str]:
        return (self.trace_id or "").lower(), (self.span_id or "").lower()


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Span(_Link):
    parent_span_id: str | None = None
    name: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: _Integer = None
    end_time_unix_nano: _Integer = None
    status: _Status | None = None
    events: list[_Event] | None = None
    links: list[_Link] | None = None
    trace_state: str | None = None
    flags: _Integer = None
    dropped_attributes_count: _Integer = None
    dropped_events_count: _Integer = None
    dropped_links_count: _Integer = None


class _Log(_Link):
    event_name: str | None = None
    time_unix_nano: _Integer = None
    observed_time_unix_nano: _Integer = None
    body: _Value | None = None


class _Group(_Message):
    scope: _Scope | None = None
    # Records are decoded one at a time, after they are counted.
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None


class _Source(_Message):
    resource: _Described | None = None
    scope_spans: list[_Group] | None = None
    scope_logs: list[_Group] | None = None
    instrumentation_library_spans: list[_Group] | None = None


class _Request(_Message):
    resource_spans: list[_Source] | None = None
    resource_logs: list[_Source] | None = None
    misspelled: Raw = msgspec.field(default=Raw(), name="resource_spans")


_request = msgspec.json.Decoder(_Request).decode
_span = msgspec.json.Decoder(_Span).decode
_log = msgspec.json.Decoder(_Log).decode


def read(data: bytes) -> Batch:
    """The spans and log records of one OTLP message, such as a request or a line of the Collector's file."""
    scale = 1 + len(data) // (REQUEST_BYTES + 1)
    _check_size(data, VALUES * scale)
    reader = _Reader(scale)
    try:
        request = _request(data)
        if len(request.misspelled):
            raise ValueError("it has `resource_spans`, and OTLP's keys are written like `resourceSpans`")
        for source in (request.resource_spans or []) + (request.resource_logs or []):
            reader.add_source(source)
    except InvalidInput:
        raise
    except RecursionError:
        raise InvalidInput("This is not OTLP JSON: it is nested too deeply.") from None
    except (ValueError, OverflowError) as error:
        raise InvalidInput(f"This is not OTLP JSON: {str(error)[:300]}.") from None
    return reader.batch


def _check_size(data: bytes, most: int) -> None:
    """Each item of a list follows a comma or a bracket. Those within texts are told apart only if it matters."""
    if len(data) <= most or data.count(b",") + data.count(b"[") <= most:
        return
    count = at = 0
    for texts, text in enumerate(_TEXT.finditer(data)):
        count += data.count(b",", at, text.start()) + data.count(b"[", at, text.start())
        at = text.end()
        if count > most or texts > 3 * most:
            raise too_many(f"{most:,} values")
    if count + data.count(b",", at) + data.count(b"[", at) > most:
        raise too_many(f"{most:,} values")


class _Reader(Gathering):
    def add_source(self, source: _Source) -> None:
        self.count_records(1)
        resource = self._attributes(source.resource.attributes if source.resource else None)
        resource_bytes = len(msgspec.json.encode(resource))
        for group in (source.scope_spans or source.instrumentation_library_spans or []) + (source.scope_logs or []):
            given, spans, logs = group.scope or _Scope(), group.spans or [], group.log_records or []
            scope = present(name=given.name, version=given.version, attributes=self._attributes(given.attributes))
            self.count_records(len(spans) + len(logs) or 1, resource_bytes + len(msgspec.json.encode(scope)))
            for each in spans:
                self._add_span(_span(each), resource, scope)
            for each in logs:
                self._add_log(_log(each), resource, scope)

    def _add_span(self, given: _Span, resource: dict[str, Any], scope: dict[str, Any]) -> None:
        status, events, links = given.status or _Status(), given.events or (), given.links or ()
        self.count_records(len(events) + len(links))
        span = Span(
            *given.ids(),
            (given.parent_span_id or "").lower(),
            given.name or "",
            _integer(given.start_time_unix_nano),
            _integer(given.end_time_unix_nano),
            STATUSES.get(_code(status.code), "unset"),
            status.message or "",
            self._attributes(given.attributes),
            [
                {
                    "name": each.name or "",
                    "time_ns": _integer(each.time_unix_nano),
                    "attributes": self._attributes(each.attributes),
                }
                for each in events
            ],
            [
                {"trace_id": each.ids()[0], "span_id": each.ids()[1], "attributes": self._attributes(each.attributes)}
                for each in links
            ],
            resource,
            scope,
            SPAN_KINDS.get(_code(given.kind), ""),
            present(
                trace_state=given.trace_state,
                flags=_integer(given.flags),
                dropped_attributes=_integer(given.dropped_attributes_count),
                dropped_events=_integer(given.dropped_events_count),
                dropped_links=_integer(given.dropped_links_count),
            ),
        )
        self.add(span)

    def _add_log(self, given: _Log, resource: dict[str, Any], scope: dict[str, Any]) -> None:
        time = _integer(given.time_unix_nano) or _integer(given.observed_time_unix_nano)
        record = Span(*given.ids(), None, given.event_name or "", time, time)
        record.attributes, record.resource, record.scope = self._attributes(given.attributes), resource, scope
        self.add_log(record, self._value(given.body, 0))

    def _attributes(self, pairs: list[_Pair] | None, depth: int = 0) -> dict[str, Any]:
        self.count_values(len(pairs or ()), depth)
        return {pair.key or "": self._value(pair.value, depth) for pair in pairs or ()}

    def _value(self, value: _Value | None, depth: int) -> Any:
        if value is None:
            return None
        if value.string_value is not None:
            return value.string_value
        if value.int_value is not None:
            return _integer(value.int_value, -(1 << 63))
        if value.double_value is not None:
            return number(float(value.double_value))
        if value.array_value is not None:
            self.count_values(len(values := value.array_value.values or ()), depth + 1)
            return [self._value(each, depth + 1) for each in values]
        if value.kvlist_value is not None:
            return self._attributes(value.kvlist_value.values, depth + 1)
        return value.bytes_value if value.bool_value is None else value.bool_value


def _code(given: int | str | None) -> int:
    return _NAMED.get(given, 0) if isinstance(given, str) else given or 0


def _integer(given: _Integer, least: int = 0) -> int:
    if given is None:
        return 0
    try:
        value = int(given)
    except ValueError:
        value = None
    if value is None or not least <= value < least + (1 << 64) or (type(given) is float and value != given):
        raise ValueError(f"{shown(given)} stands where {'an' if least else 'an unsigned'} integer of 64 bits belongs")
    return value
