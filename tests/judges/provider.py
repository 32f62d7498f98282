"""A scripted provider on loopback, which speaks both protocols."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scoring import score

from marksheet.model.evaluators import Judge, Message
from marksheet.model.links import InputMapping, LinkSpec
from marksheet.model.output_configs import Choice, OutputConfig

TOKENS_IN, TOKENS_OUT = 100, 20
# A dollar for 10,000 tokens in and 1,000 tokens out, so that a call costs three cents.
PRICES, CALL_COST = {"input_price": 100, "output_price": 1000}, 0.03
DROP, CUT_OFF, TRICKLE = "drop the connection", "drop it within the body", "send a byte a second"
_STOPS = {"done": ("stop", "end_turn"), "cap": ("length", "max_tokens"), "refused": ("content_filter", "refusal")}


@dataclass
class Says:
    text: str
    stop: str = "done"
    counted: bool = True
    tokens_in: int = TOKENS_IN

    def body(self, anthropic):
        stop = _STOPS[self.stop][anthropic]
        if anthropic:
            body = {"content": [{"type": "text", "text": self.text}], "stop_reason": stop}
            usage = {"input_tokens": self.tokens_in, "output_tokens": TOKENS_OUT}
        else:
            body = {"choices": [{"message": {"content": self.text}, "finish_reason": stop}]}
            usage = {"prompt_tokens": self.tokens_in, "completion_tokens": TOKENS_OUT}
        return body | {"usage": usage} if self.counted else body


@dataclass
class Refuses:
    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)

    def body(self, anthropic):
        return {"error": {"message": self.message, "param": None}}


@dataclass
class Sends:
    """A body exactly as some provider gives it."""

    document: object
    status: int = 200

    def body(self, anthropic):
        return self.document


@dataclass
class Call:
    headers: dict
    body: dict
    at: float
    path: str = ""

    @property
    def text(self):
        return self.body["messages"][-1]["content"]


def embedded(call, vector=lambda text: [text.lower().count(letter) for letter in "aeioustnr"]):
    """The reply to a request for embeddings, last text first. A word is a token."""
    texts = call.body["input"]
    data = [{"index": index, "embedding": vector(text)} for index, text in enumerate(texts)]
    return Sends({"data": data[::-1], "usage": {"prompt_tokens": sum(len(text.split()) for text in texts)}})


def verdict(label, explanation="Because."):
    return Says(json.dumps({"explanation": explanation, "label": label}))


def in_turn(*answers):
    """A script that gives these answers, and then the last for ever."""
    left = iter(answers)
    return lambda call: next(left, answers[-1])


def judge(prompt="{{text}}", labels=("pass", "fail"), name="judge", paths=None, model="mock/m", **settings):
    output = OutputConfig("categorical", values=(Choice(labels[0], 1), Choice(labels[1], 0)))
    definition = Judge((Message("user", prompt),), model, **settings)
    return LinkSpec(name, definition, InputMapping({}, paths or {}), output)


def texts(count):
    return [{"id": str(n), "text": f"row {n}"} for n in range(count)]


def answered(service, provider, *answers, **settings):
    """Judge a row for each answer. Returns the execution, and the results in that order."""
    provider.script = lambda call: answers[int(call.text.split()[1])]
    run, results = score(service, texts(len(answers)), judge(**settings))
    return run.executions[0], sorted(results, key=lambda result: int(result["id"]))


def _refusal_of_sampling(call):
    """Anthropic's API refuses these from version 2026-10-21 on."""
    for name in ("temperature", "top_p", "top_k"):
        if name in call.body and call.headers.get("anthropic-version", "") >= "2026-10-21":
            error = {"type": "invalid_request_error", "message": f"{name}: Extra inputs are not permitted"}
            return Sends({"type": "error", "error": error}, 400)
    return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        body = self.server.home.encode() if self.path == "/" else b""
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(raw := self.rfile.read(size)) < size:
            raise ConnectionError
        received = {name.lower(): value for name, value in self.headers.items()}
        call = Call(received, json.loads(raw), time.monotonic(), self.path)
        self.server.calls.append(call)
        answer = _refusal_of_sampling(call) or self.server.script(call)
        if answer == DROP:
            raise ConnectionError
        body = b" " * 10_000 if isinstance(answer, str) else json.dumps(answer.body("messages" in self.path)).encode()
        self.send_response(getattr(answer, "status", 200))
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **getattr(answer, "headers", {})}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        while answer == TRICKLE and not self.server.released.wait(1):
            self.wfile.write(b" ")
        if isinstance(answer, str):
            raise ConnectionError
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """`script` answers each call. One that must hang waits for `released`."""

    request_queue_size, home = 1024, ""

    def __init__(self, protocol):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.protocol, self.calls, self.released = protocol, [], threading.Event()
        self.script = in_turn(verdict("pass"))
        self.url = f"http://127.0.0.1:{self.server_port}" + ("/v1" if protocol == "openai" else "")

    def asked(self):
        """The prompts since the last time that this was called."""
        calls, self.calls = self.calls, []
        return sorted(call.text for call in calls)

    def hang(self):
        self.released.wait(120)
        return verdict("pass")


@contextmanager
def providing(protocol="openai"):
    with Provider(protocol) as provider:
        threading.Thread(target=provider.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield provider
        finally:
            provider.released.set()
            provider.shutdown()
