"""A span as plain data, whichever encoding it came in, and the limits of one OTLP message."""

import hashlib
import math
from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct

from marksheet.model.errors import TooLarge, shown
from marksheet.model.limits import MB

# These bound the memory that a message takes once it is read, which its size alone does not.
RECORDS = 200_000
VALUES = 3_000_000
REPEATED_BYTES = 256 * MB
VALUE_NESTING = 24

STATUSES = {1: "ok", 2: "error"}
SPAN_KINDS = {1: "internal", 2: "server", 3: "client", 4: "producer", 5: "consumer"}


class Span(Struct, omit_defaults=True, gc=False):
    """Ids are hex in lower case. An event is `{name, time_ns, attributes}`, and a link `{trace_id, span_id,
    attributes}`. `extra` has OTLP's other fields where they are set, such as `trace_state`.

    With `log`, it is a log record that holds a message of the span `parent_id`. Its `span_id` is made from its content,
    so it is stored, and known when it comes again, as a span is.
    """

    trace_id: str
    span_id: str
    parent_id: str | None = None
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    status: str = "unset"
    status_message: str = ""
    attributes: dict[str, Any] = {}
    events: list[dict[str, Any]] = []
    links: list[dict[str, Any]] = []
    resource: dict[str, Any] = {}
    scope: dict[str, Any] = {}
    span_kind: str = ""
    extra: dict[str, Any] = {}
    log: bool = False

    @property
    def project(self) -> str | None:
        """The name of the dataset that the span is meant for."""
        for key in ("openinference.project.name", "service.name"):
            if type(name := self.resource.get(key)) is str and name.strip():
                return name
        return None


class Batch(Struct):
    """What one message held. `reason` says why the first of the `rejected` could not be kept."""

    spans: list[Span] = []
    rejected: int = 0
    reason: str = ""


class Gathering:
    """Fills a batch, by the rules that both encodings share. `scale` multiplies the limits, for a large file."""

    def __init__(self, scale: int = 1) -> None:
        self.batch = Batch()
        self._scale = scale
        self._records = self._values = self._repeated = 0
        self._logs: Counter[bytes] = Counter()

    def count_records(self, count: int, source_bytes: int = 0) -> None:
        """Each span is stored with its resource and scope, which take `source_bytes`."""
        self._records += count
        self._repeated += count * source_bytes
        if self._records > RECORDS * self._scale:
            raise too_many(f"{RECORDS * self._scale:,} spans, events, links and log records")
        if self._repeated > REPEATED_BYTES * self._scale:
            raise too_many(f"{REPEATED_BYTES * self._scale // MB} MB of resources, counted once for each span")

    def count_values(self, count: int, depth: int = 0) -> None:
        self._values += count
        if self._values > VALUES * self._scale:
            raise too_many(f"{VALUES * self._scale:,} values")
        if depth >= VALUE_NESTING:
            raise TooLarge(f"An attribute is nested more than {VALUE_NESTING} deep. Send it as JSON text.")

    def add(self, span: Span) -> None:
        if span.parent_id is not None and not span.parent_id.strip("0"):
            span.parent_id = None
        if not _is_id(span.trace_id, 32):
            self._reject(span, "trace id", span.trace_id, 32)
        elif not _is_id(span.span_id, 16):
            self._reject(span, "span id", span.span_id, 16)
        elif span.parent_id is not None and not _is_id(span.parent_id, 16):
            self._reject(span, "parent id", span.parent_id, 16)
        else:
            self.batch.spans.append(span)

    def add_log(self, record: Span, body: Any) -> None:
        """Keeps a record of a model's messages. An application's other logs are no part of a row."""
        name = record.name or record.attributes.get("event.name")
        if type(name) is not str or not name.startswith("gen_ai."):
            return
        if not _is_id(record.trace_id, 32):
            self._reject(record, "trace id", record.trace_id, 32)
        elif not _is_id(record.span_id, 16):
            self._reject(record, "span id", record.span_id, 16)
        else:
            self._keep_log(record, name, body)

    def _keep_log(self, record: Span, name: str, body: Any) -> None:
        record.name, record.parent_id, record.log = name, record.span_id, True
        content = msgspec.json.encode(
            [record.parent_id, name, record.start_ns, record.attributes, body], order="sorted"
        )
        digest = hashlib.sha256(content).digest()
        # A coarse clock gives a prompt's messages one time. Then their order, and a repeat, show only in the message.
        self._logs[digest] += 1
        record.span_id = hashlib.sha256(b"%d%b" % (self._logs[digest], digest)).hexdigest()[:16]
        record.extra = {"body": body, "order": len(self.batch.spans)}
        self.batch.spans.append(record)

    def _reject(self, span: Span, what: str, value: str, digits: int) -> None:
        self.batch.rejected += 1
        self.batch.reason = self.batch.reason or (
            f"{shown(span.name)} has the {what} {shown(value)}. It must be {digits} hex digits, and not all zeros."
        )


def too_many(what: str) -> TooLarge:
    return TooLarge(f"One OTLP message has more than {what}. Export smaller batches.")


def number(value: float) -> float | str:
    """JSON has no numbers that are not finite, so they are spelled as OTLP's JSON spells them."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def present(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _is_id(text: str, digits: int) -> bool:
    return len(text) == digits and not text.strip("0123456789abcdef") and bool(text.strip("0"))
