"""A small agent, run under each real instrumentor in turn. Usage: instrumented_app.py SERVER KEY."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor as OpenTelemetry
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

LATEST = "gen_ai_latest_experimental"
# The instrumentors, the version of the conventions, and where they put messages.
SETUPS = {
    "openinference": ([OpenInference], "", ""),
    "log-events": ([OpenTelemetry], "", "true"),
    "span-attributes": ([OpenTelemetry], LATEST, "span_only"),
    "details-event": ([OpenTelemetry], LATEST, "event_only"),
    "no-content": ([OpenTelemetry], LATEST, "no_content"),
    "both": ([OpenInference, OpenTelemetry], "", "true"),
}
CALL = {"id": "call_1", "type": "function", "function": {"name": "find_order", "arguments": '{"order": 7}'}}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        head = {"id": "reply", "created": 1, "model": "small-2026"}
        if request["model"] == "absent":
            return self.answer(404, "application/json", json.dumps({"error": {"message": "No such model."}}))
        if request.get("stream"):
            usage = {"prompt_tokens": 30, "completion_tokens": 4, "total_tokens": 34}
            chunks = [
                {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "It ships "}}]},
                {"choices": [{"index": 0, "delta": {"content": "today."}, "finish_reason": "stop"}]},
                {"choices": [], "usage": usage},
            ]
            lines = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks] + ["[DONE]"]
            return self.answer(200, "text/event-stream", "".join(f"data: {line}\n\n" for line in lines))
        choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [CALL]}, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        reply = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return self.answer(200, "application/json", json.dumps(reply))

    def answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def converse(client, tracer):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is order 7?"}]
    with tracer.start_as_current_span("POST /chat", attributes={"session.id": "s1"}):
        client.chat.completions.create(model="small", messages=messages)
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_order"}
        with tracer.start_as_current_span("execute_tool find_order", attributes=tool):
            messages.append({"role": "assistant", "tool_calls": [CALL]})
            messages.append({"role": "tool", "tool_call_id": "call_1", "content": "packed"})
        options = {"stream": True, "stream_options": {"include_usage": True}}
        list(client.chat.completions.create(model="small", messages=messages, **options))
    try:
        client.chat.completions.create(model="absent", messages=[{"role": "user", "content": "Hello?"}])
    except openai.NotFoundError:
        return


def main(server, key):
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{model.server_port}/v1", api_key="none", max_retries=0)
    sending = {"headers": {"Authorization": f"Bearer {key}"}, "compression": Compression.Gzip}
    for name, (instrumentors, version, content) in SETUPS.items():
        os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = version
        os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = content
        forget_the_version()
        resource = Resource.create({"service.name": name})
        traces, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
        traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{server}/v1/traces", **sending)))
        logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(f"{server}/v1/logs", **sending)))
        for each in instrumentors:
            each().instrument(tracer_provider=traces, logger_provider=logs)
        converse(client, traces.get_tracer("app"))
        for each in reversed(instrumentors):
            each().uninstrument()
        logs.shutdown()
        traces.shutdown()


def forget_the_version():
    """The library reads its variable once in a process, and a process for each setup would take seconds."""
    from opentelemetry.instrumentation._semconv import _OpenTelemetrySemanticConventionStability as stability

    stability._initialized = False
    stability._initialize()


if __name__ == "__main__":
    main(*sys.argv[1:])
