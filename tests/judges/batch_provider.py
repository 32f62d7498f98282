"""The scripted provider with both batch APIs, as their documentation describes them."""

import json
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes
from urllib.parse import parse_qs, urlsplit

from judges.provider import DROP, Call, Provider, Refuses, _Handler

UNMADE = "leave it undone"
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 500: "api_error"}


@dataclass
class Batch:
    id: str
    requests: dict
    metadata: dict | None = None
    status: str = "in_progress"
    answers: dict = field(default_factory=dict)
    rejection: dict | None = None
    created: float = field(default_factory=time.time)

    @property
    def texts(self):
        return sorted(body["messages"][-1]["content"] for body in self.requests.values())

    def as_openai(self):
        done = self.status in ("completed", "expired", "cancelled")
        files = {f"{name}_file_id": f"{self.id}.{name}" for name in ("output", "error") if done and self.file(name)}
        errors = {"data": [self.rejection]} if self.rejection else None
        return {"id": self.id, "status": self.status, "created_at": int(self.created), "errors": errors} | {
            "metadata": self.metadata,
            **files,
        }

    def file(self, name):
        lines = []
        for id_ in reversed(self.requests):
            if (answer := self.answers.get(id_, UNMADE)) == UNMADE:
                line = {"response": None, "error": {"code": f"batch_{self.status}", "message": "Not run."}}
            else:
                line = {"response": {"status_code": getattr(answer, "status", 200), "body": answer.body(False)}}
            if ((line["response"] or {}).get("status_code") == 200) == (name == "output"):
                lines.append({"custom_id": id_, "error": None} | line)
        return lines

    def as_anthropic(self):
        ended, moment = self.status != "in_progress", datetime.fromtimestamp(self.created, UTC).isoformat()
        return {
            "id": self.id,
            "processing_status": "ended" if ended else "in_progress",
            "created_at": moment.replace("+00:00", "Z"),
            "cancel_initiated_at": moment if self.status == "cancelled" else None,
            "request_counts": {"succeeded" if ended else "processing": len(self.requests)},
        }

    def results(self):
        for id_ in reversed(self.requests):
            if (answer := self.answers.get(id_, UNMADE)) == UNMADE:
                result = {"type": "canceled" if self.status == "cancelled" else "expired"}
            elif isinstance(answer, Refuses):
                error = {"type": _ERRORS[answer.status], "message": answer.message}
                result = {"type": "errored", "error": {"type": "error", "error": error}}
            else:
                result = {"type": "succeeded", "message": answer.body(True)}
            yield {"custom_id": id_, "result": result}


class _BatchHandler(_Handler):
    def answer(self, document, status=200):
        lines = document if isinstance(document, list) else [document]
        body = "".join(json.dumps(line) + "\n" for line in lines).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        server = self.server
        if "/batches" not in self.path and "/files" not in self.path:
            return super().do_POST()
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/files":
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + raw)
            parts = {each.get_param("name", header="content-disposition"): each for each in form.get_payload()}
            assert parts["purpose"].get_payload() == "batch"
            server.files.append(parts["file"].get_payload(decode=True))
            return self.answer({"id": str(len(server.files) - 1)})
        if self.path.endswith("/cancel"):
            server.end(batch := server.find(self.path.split("/")[-2]), "cancelled", server.made_before_cancel)
            return self.answer(server.shown(batch))
        order = json.loads(raw)
        if server.protocol == "openai":
            assert (order["endpoint"], order["completion_window"]) == ("/v1/chat/completions", "24h")
            lines = list(map(json.loads, server.files[int(order["input_file_id"])].splitlines()))
            assert {(line["method"], line["url"]) for line in lines} == {("POST", order["endpoint"])}
        else:
            lines = order["requests"]
        requests = {line["custom_id"]: line.get("body") or line["params"] for line in lines}
        assert len(requests) == len(lines)
        assert all(re.fullmatch("[A-Za-z0-9_-]{1,64}", id_) for id_ in requests)
        batch = Batch(f"batch_{len(server.batches)}", requests, order.get("metadata"))
        if (answer := server.on_create(batch)) == DROP:
            raise ConnectionError
        return self.answer(answer.body(False), answer.status) if answer else self.answer(server.shown(batch))

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        *_, before, last = url.path.split("/")
        if last == "batches":
            # One to a page, so that finding an older batch takes paging.
            after = parse_qs(url.query).get("after" if server.protocol == "openai" else "after_id")
            older = server.batches[: server.batches.index(server.find(after[0]))] if after else server.batches
            return self.answer({"data": list(map(server.shown, older[-1:])), "has_more": len(older) > 1})
        id_, _, name = (before if last in ("content", "results") else last).partition(".")
        if not (batch := server.find(id_)):
            return self.answer({"error": {"message": "No such batch"}}, 404)
        if last == "results":
            return self.answer(list(batch.results()))
        return self.answer(batch.file(name) if name else server.shown(batch))


class BatchProvider(Provider):
    """`calls` are the ordinary ones. `on_create` takes a batch, and may return what to answer in its place."""

    def __init__(self, protocol):
        super().__init__(protocol)
        self.RequestHandlerClass = _BatchHandler
        self.files, self.batches, self.on_create, self.made_before_cancel = [], [], self.complete, 0

    def keep(self, batch):
        self.batches.append(batch)

    def complete(self, batch):
        self.keep(batch)
        self.end(batch)

    def end(self, batch, status="completed", made=None):
        made = list(batch.requests.items())[:made]
        batch.answers = {id_: self.script(Call({}, body, time.monotonic())) for id_, body in made}
        batch.status = status

    def find(self, id_):
        return next((batch for batch in self.batches if batch.id == id_), None)

    def shown(self, batch):
        return batch.as_openai() if self.protocol == "openai" else batch.as_anthropic()

    @property
    def sizes(self):
        return [len(batch.requests) for batch in self.batches]


@contextmanager
def providing_batches(protocol="openai"):
    with BatchProvider(protocol) as provider:
        threading.Thread(target=provider.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield provider
        finally:
            provider.released.set()
            provider.shutdown()
