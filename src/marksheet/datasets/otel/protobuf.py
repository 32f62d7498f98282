"""Reads OTLP's protobuf encoding.

Two bytes can spell a message that takes a hundred in memory. So the envelope is walked here, and the library parses one
span at a time, a large one only after its parts are counted.
"""

import base64
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage

from marksheet.datasets.otel.spans import (
    RECORDS,
    SPAN_KINDS,
    STATUSES,
    Batch,
    Gathering,
    Span,
    number,
    present,
    too_many,
)
from marksheet.model.errors import InvalidInput

_UNCOUNTED_BYTES = 256 * 1024
_PARTS = 1_000_000
_LIBRARY_NESTING = 100


def read(data: bytes, logs: bool = False) -> Batch:
    """The spans of an `ExportTraceServiceRequest` or, with `logs`, the records of an `ExportLogsServiceRequest`."""
    reader = _Reader()
    try:
        for source in reader.split(memoryview(data))[0]:
            reader.add_source(source, logs)
    except (DecodeError, IndexError, UnicodeDecodeError) as error:
        raise InvalidInput(
            f"The body is not OTLP {'logs' if logs else 'traces'} in protobuf. Send JSON as application/json, and "
            "name any compression in Content-Encoding."
        ) from error
    return reader.batch


class _Reader(Gathering):
    _fields_seen = 0

    def split(self, data: memoryview) -> tuple[list[memoryview], list[memoryview]]:
        """Fields 1 and 2. At each level of the envelope, they are what is shared and the list of what shares it."""
        first, second = list[memoryview](), list[memoryview]()
        for field, content in _fields(data):
            self._fields_seen += 1
            if self._fields_seen > 5 * RECORDS:
                raise too_many(f"{RECORDS:,} spans, events, links and log records")
            if content is not None and field <= 2:
                (first if field == 1 else second).append(content)
        return first, second

    def add_source(self, source: memoryview, logs: bool) -> None:
        self.count_records(1)
        heads, groups = self.split(source)
        resource_bytes = b"".join(heads)
        resource = self._attributes(self._parsed(Resource, resource_bytes).attributes)
        for group in groups:
            heads, records = self.split(group)
            scope_bytes = b"".join(heads)
            self.count_records(len(records) or 1, len(resource_bytes) + len(scope_bytes))
            given = self._parsed(InstrumentationScope, scope_bytes)
            scope = present(name=given.name, version=given.version, attributes=self._attributes(given.attributes))
            for record in records:
                if logs:
                    self._add_log(self._parsed(LogRecord, record), resource, scope)
                else:
                    self._add_span(self._parsed(SpanMessage, record), resource, scope)

    def _parsed(self, kind: Any, data: bytes | memoryview) -> Any:
        if len(data) > _UNCOUNTED_BYTES:
            self.count_values(_parts(memoryview(data), kind.DESCRIPTOR, _PARTS) // 3)
        return kind.FromString(data)

    def _add_span(self, given: Any, resource: dict[str, Any], scope: dict[str, Any]) -> None:
        status = given.status
        span = Span(
            given.trace_id.hex(),
            given.span_id.hex(),
            given.parent_span_id.hex(),
            given.name,
            given.start_time_unix_nano,
            given.end_time_unix_nano,
            STATUSES.get(status.code, "unset"),
            status.message,
            self._attributes(given.attributes),
            resource=resource,
            scope=scope,
            span_kind=SPAN_KINDS.get(given.kind, ""),
            extra=present(
                trace_state=given.trace_state,
                flags=given.flags,
                dropped_attributes=given.dropped_attributes_count,
                dropped_events=given.dropped_events_count,
                dropped_links=given.dropped_links_count,
            ),
        )
        if events := given.events:
            self.count_records(len(events))
            span.events = [
                {"name": each.name, "time_ns": each.time_unix_nano, "attributes": self._attributes(each.attributes)}
                for each in events
            ]
        if links := given.links:
            self.count_records(len(links))
            span.links = [
                {
                    "trace_id": each.trace_id.hex(),
                    "span_id": each.span_id.hex(),
                    "attributes": self._attributes(each.attributes),
                }
                for each in links
            ]
        self.add(span)

    def _add_log(self, given: Any, resource: dict[str, Any], scope: dict[str, Any]) -> None:
        time = given.time_unix_nano or given.observed_time_unix_nano
        record = Span(given.trace_id.hex(), given.span_id.hex(), None, given.event_name, time, time)
        record.attributes, record.resource, record.scope = self._attributes(given.attributes), resource, scope
        self.add_log(record, self._value(given.body, 0))

    def _attributes(self, pairs: Any, depth: int = 0) -> dict[str, Any]:
        self.count_values(len(pairs), depth)
        return {pair.key: (value := pair.value).string_value or self._value(value, depth) for pair in pairs}

    def _value(self, value: Any, depth: int) -> Any:
        match value.WhichOneof("value"):
            case "string_value" | "int_value" | "bool_value" as kind:
                return getattr(value, kind)
            case "double_value":
                return number(value.double_value)
            case "array_value":
                self.count_values(len(values := value.array_value.values), depth + 1)
                return [self._value(each, depth + 1) for each in values]
            case "kvlist_value":
                return self._attributes(value.kvlist_value.values, depth + 1)
            case "bytes_value":
                return base64.b64encode(value.bytes_value).decode()
        return None


def _parts(data: memoryview, descriptor: Any, most: int, depth: int = 0) -> int:
    """How many fields a message has, at any depth."""
    if depth > _LIBRARY_NESTING:
        raise DecodeError
    count = 0
    for field, content in _fields(data):
        count += 1
        if content and (known := descriptor.fields_by_number.get(field)) and known.message_type:
            count += _parts(content, known.message_type, most - count, depth + 1)
        if count > most:
            raise too_many(f"{_PARTS:,} fields in one span")
    return count


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview | None]]:
    """Each field's number, with its bytes if it has a length. See protobuf.dev/programming-guides/encoding."""
    at, end = 0, len(data)
    while at < end:
        tag, at = _varint(data, at)
        wire, content = tag & 7, None
        if wire == 2:
            length, start = _varint(data, at)
            content = data[start : (at := start + length)]
        elif wire == 0:
            _, at = _varint(data, at)
        else:
            at += 8 if wire == 1 else 4
        if at > end or not 8 <= tag < 1 << 32 or wire not in (0, 1, 2, 5):
            raise DecodeError
        yield tag >> 3, content


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
        if shift > 63:
            raise DecodeError
    return value | byte << shift, at + 1
