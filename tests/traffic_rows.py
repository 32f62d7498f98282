"""A watched dataset, "shop", whose rows are put in as a receiver puts them."""

from datetime import timedelta

from scoring import code

from marksheet.engine.ingest import growing
from marksheet.model.watches import WatchSettings
from marksheet.store import traffic

CHECK = 'def evaluate(output: str) -> bool:\n    return output != "Sorry"'


def hour_of(start, rows, failing):
    return [
        {
            "id": f"{start:%d%H}-{n}",
            "input": f"<b>Question {n}</b>",
            "output": "Sorry" if n < failing else "Yes",
            "started_at": (start + timedelta(seconds=n)).isoformat(),
        }
        for n in range(rows)
    ]


def put(service, rows, score=True):
    with service._context.db.write() as tx:
        growing.put(tx, 1, rows)
    if score:
        service.watches.catch_up("shop")


def begin(service, spec=None):
    with service._context.db.write() as tx:
        traffic.create(tx, "shop")
    put(service, [{"id": "first", "input": "", "output": "", "started_at": "2020-01-01T00:00:00Z"}], score=False)
    link = service.links.attach("shop", spec or code(CHECK))
    service.watches.start("shop", WatchSettings())
    return link
