"""Uploads, downloads, and the limits on a request."""

import gzip
import http.client as raw
import io
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pyarrow as pa
import pytest
from scoring import code, counts, publish, stored_rows, upload
from support import eventually

from marksheet.datasets import streams
from marksheet.model import limits
from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.model.errors import InvalidInput, NotFound, StoreError
from marksheet.model.evaluators import Module
from marksheet.model.runs import Preview
from marksheet.service import Service

UPLOAD = {"arguments": json.dumps({"options": {"read": {"filename": "rows.jsonl"}}})}
GZIP = {"Content-Encoding": "gzip"}


def megabytes(count, seed):
    """Random text, which stays too large for a socket's buffers when it is compressed."""
    noise = random.Random(seed)
    for _ in range(count):
        yield "".join(f'{{"text": "{noise.randbytes(500).hex()}"}}\n' for _ in range(1000)).encode()


@pytest.fixture
def stored(furnished):
    with Service.open(furnished.url) as service:
        yield lambda: counts(service)


def test_a_repeated_upload_or_publish_changes_nothing(server):
    first, more = [{"id": "a"}, {"id": "b"}], [{"id": "c"}]
    with server.connect() as service:
        assert publish(service, first) == publish(service, first)
        extra = upload(service, more).id
        with ThreadPoolExecutor(4) as threads:
            [appended, *repeats] = threads.map(lambda _: service.datasets.publish(extra, "data", True), range(4))
        before = server.contents()
        assert [*repeats, service.datasets.publish(extra, "data", True)] == [appended] * 4
        with pytest.raises(InvalidInput, match="already has the id 'c'"):
            publish(service, more, append=True)
        assert server.contents() == before and stored_rows(service).ids == ["a", "b", "c"]


def test_an_upload_is_stored_as_it_arrives_and_downloaded_in_pieces(http, admin, stored):
    def body():
        before = stored()["blocks"]
        for piece in megabytes(200, b"streamed"):
            yield piece
            if stored()["blocks"] > before + 1:
                return
        pytest.fail("nothing was stored before the upload's end")

    staged = http.post("/api/datasets/upload", params=UPLOAD, content=body()).json()
    admin.datasets.publish(staged["id"], "streamed")
    with http.stream("POST", "/api/datasets/blocks", json={"dataset": "streamed"}) as response:
        assert response.headers["transfer-encoding"] == "chunked"
        assert pa.ipc.open_stream(response.read()).read_all().num_rows > 1
    assert len(stored_rows(admin, "streamed")) == staged["rows"]


def test_a_stream_is_made_and_read_one_item_at_a_time():
    def tables():
        yield pa.table({"n": [1]})
        pytest.fail("the second item was asked for")

    assert next(streams.decode(streams.encode(tables()), pa.Table)).to_pylist() == [{"n": 1}]


def test_a_download_that_is_cut_short_is_an_error(http, admin):
    staged = http.post("/api/datasets/upload", params=UPLOAD, content=megabytes(100, b"cut")).json()
    admin.datasets.publish(staged["id"], "cut")
    blocks = admin.datasets.blocks("cut")
    next(blocks)
    admin.datasets.delete("cut")
    with pytest.raises(StoreError, match="did not answer"):
        list(blocks)


def test_an_abandoned_or_refused_upload_leaves_nothing(http, admin, stored):
    def abandoned():
        yield from megabytes(1, b"abandoned")
        eventually(lambda: stored() != before)
        raise InterruptedError

    before = stored()
    with suppress(InterruptedError):
        http.post("/api/datasets/upload", params=UPLOAD, content=abandoned())
    eventually(lambda: stored() == before)
    with pytest.raises(InvalidInput, match="line 1"):
        admin.datasets.upload(io.BytesIO(b"{oops}\n" * 8_000_000), ImportOptions(ReadOptions("rows.jsonl")))
    assert stored() == before


def test_a_body_may_be_compressed(http):
    packed = gzip.compress(b"".join(megabytes(3, b"packed")))
    assert http.post("/api/datasets/upload", params=UPLOAD, content=packed, headers=GZIP).json()["rows"] == 3000
    for content, headers, message in [
        (packed[:-9], GZIP, "whole gzip"),
        (packed + b"more", GZIP, "whole gzip"),
        (b"plain text", GZIP, "damaged"),
        (packed, {"Content-Encoding": "br"}, "not supported"),
    ]:
        refused = http.post("/api/datasets/upload", params=UPLOAD, content=content, headers=headers)
        assert refused.status_code == 400 and message in refused.text


@pytest.mark.parametrize("path", ["/api/datasets/list", "/graphql"])
def test_a_body_past_the_limit_is_refused_however_it_comes(http, path):
    body = b"{}".ljust(limits.REQUEST_BYTES + 1)
    for options in [{"content": body}, {"content": iter([body])}, {"content": gzip.compress(body), "headers": GZIP}]:
        refused = http.post(path, **options)
        assert refused.status_code == 413 and "larger than 32 MB" in refused.text
    assert http.post("/api/datasets/list", content=body[:-1]).status_code == 200


def test_an_upload_declared_too_large_is_refused_before_it_is_sent(furnished, http):
    target = http.build_request("POST", "/api/datasets/upload", params=UPLOAD).url
    headers = {"Authorization": f"Bearer {furnished.key}", "Content-Length": str(limits.UPLOAD_BYTES + 1)}
    with closing(raw.HTTPConnection(target.host, target.port, timeout=90)) as connection:
        connection.request("POST", target.raw_path.decode(), headers=headers)
        assert connection.getresponse().status == 413


def test_deep_nesting_is_refused_but_brackets_in_text_are_not(http):
    deep = "[" * (limits.NESTING + 1)
    for refused in [
        http.post("/api/runs/preview", content=deep),
        http.post("/api/runs/preview", content=" " * limits.MB + deep * 5000),
        http.post("/graphql", content=deep),
        http.post("/api/datasets/upload", params={"arguments": deep}),
    ]:
        assert refused.status_code == 400 and "nested more than 200" in refused.text
    assert http.post("/api/datasets/create", json={"name": "brackets", "description": deep}).status_code == 200


def test_the_server_opens_no_path_that_a_client_names(admin, tmp_path):
    """Opening a named pipe waits for a writer, so a writer that does not wait succeeds only if there is a reader."""
    os.mkfifo(pipe := str(tmp_path / "rows.jsonl"))

    def tried(source, **settings):
        spec = code(source, filename=pipe, **settings)
        return admin.runs.preview(Preview(spec, objects=({"text": "a"},)))

    def calls():
        assert admin.datasets.upload(io.BytesIO(b'{"a": 1}'), ImportOptions(ReadOptions(pipe))).rows == 1
        with pytest.raises(NotFound):
            admin.datasets.get(pipe)
        with pytest.raises(InvalidInput, match="line 1"):
            tried("def evaluate(text: str) return 1")
        [result] = tried("import own\ndef evaluate(text: str): return own.N", modules={"own": Module(pipe, "N = 7")})
        assert result.score == 7

    opened = False
    with ThreadPoolExecutor(1) as threads:
        called = threads.submit(calls)

        def watch():
            nonlocal opened
            with suppress(OSError):
                os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
                opened = True
            return called.done()

        eventually(watch)
    called.result()
    assert not opened
