"""Spans as the inbox keeps them: by trace, so that some traces are taken out without decoding the others."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec import Raw, msgpack

from marksheet.datasets.otel.spans import Span


class Share(NamedTuple):
    """What one parcel has of one trace."""

    size: int
    has_root: bool
    has_spans: bool


class Parcel(NamedTuple):
    contents: bytes
    data: bytes


shares = msgpack.Decoder(dict[str, Share]).decode
by_trace = msgpack.Decoder(dict[str, Raw]).decode
spans_in = msgpack.Decoder(list[Span]).decode


def has_root(spans: Iterable[Span]) -> bool:
    return any(span.parent_id is None and not span.log for span in spans)


def pack(spans: Iterable[Span]) -> Parcel:
    traces = defaultdict[str, list[Span]](list)
    for span in spans:
        traces[span.trace_id].append(span)
    data = {id_: Raw(msgpack.encode(own)) for id_, own in traces.items()}
    contents = {
        id_: Share(len(data[id_]), has_root(own), not all(span.log for span in own)) for id_, own in traces.items()
    }
    return Parcel(msgpack.encode(contents), msgpack.encode(data))


def without(parcel: Parcel, traces: Collection[str]) -> Parcel:
    parts = shares(parcel.contents), by_trace(parcel.data)
    return Parcel(*(msgpack.encode({id_: each[id_] for id_ in each if id_ not in traces}) for each in parts))
