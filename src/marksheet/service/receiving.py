"""Takes in spans. OTLP fixes the route and its answers, so this is no facet."""

from marksheet.datasets.otel import otlp_json, protobuf
from marksheet.engine.traffic import parcels
from marksheet.model import limits
from marksheet.model.errors import MarksheetError
from marksheet.service.context import Context
from marksheet.store import traffic

BACKLOG_BYTES = 64 * limits.MB
# An exporter gives up on a request after 10 s, and must be left the time to try again.
BUSY_SECONDS = 3.0


class Behind(MarksheetError):
    """More spans wait to become rows than may."""

    code = "UNAVAILABLE"


def receive(context: Context, body: bytes, as_json: bool, logs: bool) -> tuple[int, str]:
    context.require("sender")
    with context.db.read() as tx:
        if traffic.backlog(tx) >= BACKLOG_BYTES:
            raise Behind("Spans are arriving faster than they become rows. Send these again in a moment.")
    batch = otlp_json.read(body) if as_json else protobuf.read(body, logs)
    if batch.spans:
        parcel = parcels.pack(batch.spans)
        with context.db.append_within(BUSY_SECONDS) as tx:
            traffic.add(tx, *parcel)
    return batch.rejected, batch.reason
