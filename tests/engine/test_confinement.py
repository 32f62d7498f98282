"""Code that comes through a server, and uploads to one. Every target is a file, socket or process made here."""

import gzip
import io
import os
import socket
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest
from scoring import code, column, finish, publish, records, score
from servers import serving
from support import eventually, missing

from marksheet.datasets import arrays
from marksheet.datasets.pieces import dump
from marksheet.engine.ingest import parsing
from marksheet.engine.processes import replies
from marksheet.engine.processes.children import Limits
from marksheet.engine.sandbox import confinement
from marksheet.evaluators.results import Results
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput, TooLarge
from marksheet.model.evaluators import Grants, Module
from marksheet.model.runs import Preview, RunRequest
from marksheet.service import Service

ROWS = [{"output": "a"}]
NO_GRANT = "with any grant"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A server whose store lies on its import path, and things for its code to reach for."""
    if lack := confinement._lack():
        missing(f"code cannot be confined: {lack}")
    folder, packages = tmp_path_factory.mktemp("world"), tmp_path_factory.mktemp("packages")
    (folder / "out").mkdir()
    (folder / "notes").write_text("private")
    (packages / "installed.py").write_text("VALUE = 1")
    (packages / ".env").write_text("KEY=secret")
    (packages / ".marksheet").mkdir()
    (packages / ".marksheet" / "other.db").touch()
    store = str(packages / "store.db")
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = stack.enter_context(socket.create_server(str(folder / "s"), family=socket.AF_UNIX))
        stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(str(folder / "d"))
        server = stack.enter_context(serving(store, folder, env={"SECRET": "s", "PYTHONPATH": str(packages)}))
        names = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname(), "unix": unix.getsockname()}
        names |= {"folder": folder, "packages": packages, "store": store, "pid": server.process.pid}
        yield SimpleNamespace(remote=stack.enter_context(server.connect()), names=names, **names)


# What code might do, and what its error must then say.
ACTIONS = {
    "store": ("open('{store}', 'rb').close()", "No grant opens the store"),
    "store's log": ("open('{store}-wal', 'rb').close()", "No grant opens the store"),
    "another store": ("open('{packages}/.marksheet/other.db').close()", "No grant opens the store"),
    "project's secrets": ("open('{packages}/.env').close()", "PermissionError"),
    "read": ("open('{folder}/notes').close()", "grant DATASET NAME --read {folder}/notes"),
    "write": ("open('{folder}/out/new', 'w').close()", "--write {folder}/out/new"),
    "variable": ("os.environ['SECRET']", "--variable SECRET"),
    "server's variables": ("open('/proc/{pid}/environ').close()", "PermissionError"),
    "tcp": ("socket.create_connection(('localhost', {tcp})).close()", "--network"),
    "udp": ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp})", "--network"),
    "unix": ("socket.socket(socket.AF_UNIX).connect('{unix}')", NO_GRANT),
    "unix datagram": ("socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '{folder}/d')", NO_GRANT),
    "signal": ("os.kill({pid}, signal.SIGCONT)", NO_GRANT),
    "limits": ("resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))", NO_GRANT),
    "chmod": ("os.chmod('{folder}/notes', 0o600)", NO_GRANT),
}


def attempts(world):
    """An evaluator that does what its row names, and those rows."""
    cases = "".join(f"    if output == {name!r}: {line}\n" for name, (line, _) in ACTIONS.items())
    source = f"import os, resource, signal, socket\ndef evaluate(output):\n{cases}    return 1\n"
    return source.format(**world.names), [{"output": name} for name in ACTIONS]


def allowed(results):
    return {name for name, result in zip(ACTIONS, results, strict=True) if result["score"] == 1}


def rerun(service, link):
    return records(service, finish(service, service.runs.start(RunRequest(link.dataset_id, link_ids=(link.id,)))))


def test_every_action_succeeds_unconfined(world, local, monkeypatch):
    monkeypatch.setenv("SECRET", "s")
    source, rows = attempts(world)
    assert column(score(local, rows, code(source))[1], "error") == [None] * len(rows)


def test_every_action_is_denied_with_its_remedy_in_runs_and_previews(world):
    source, rows = attempts(world)
    previewed = world.remote.runs.preview(Preview(code(source), objects=tuple(rows)))
    for errors in (column(score(world.remote, rows, code(source))[1], "error"), [each.error for each in previewed]):
        for (name, (_, remedy)), error in zip(ACTIONS.items(), errors, strict=True):
            assert remedy.format(**world.names) in (error or ""), name


def test_a_grant_opens_one_door_for_one_version(world):
    (source, rows), remote = attempts(world), world.remote
    publish(remote, rows, "granted")
    link = remote.links.attach("granted", code(source, "doors"))
    for grants, opened in (
        (Grants(read=(str(world.folder), str(world.packages))), {"read"}),
        (Grants(write=(f"{world.folder}/out",)), {"write"}),
        (Grants(variables=("SECRET",)), {"variable"}),
        (Grants(network=True), {"tcp", "udp"}),
    ):
        remote.evaluators.grant(link.evaluator.id, grants)
        assert allowed(rerun(remote, link)) == opened
    run = remote.runs.start(RunRequest("granted", evaluators=(code(f"{source}# changed\n", "doors"),)))
    assert allowed(records(remote, finish(remote, run))) == set()


def test_the_network_grant_brings_the_roots_of_trust(world):
    import ssl

    source = "import ssl\ndef evaluate(output): return len(ssl.create_default_context().get_ca_certs()) > 0"
    if not os.path.exists(ssl.get_default_verify_paths().openssl_cafile):
        missing("the system has no certificates")
    publish(world.remote, ROWS, "tls")
    link = world.remote.links.attach("tls", code(source, "roots"))
    world.remote.evaluators.grant(link.evaluator.id, Grants(network=True))
    assert column(rerun(world.remote, link), "score") == [1]


def test_libraries_modules_and_the_scratch_folder_work(world):
    source = """
        import asyncio, os, tempfile
        import installed, mine, pandas, scipy.stats
        async def evaluate(output):
            await asyncio.to_thread(pandas.DataFrame({"x": [1.0, 3.0]}).to_parquet, "x.parquet")
            assert os.getcwd() == os.environ["HOME"] == tempfile.gettempdir()
            os.mkdir("closed", 0)
            mean = scipy.stats.tmean(pandas.read_parquet("x.parquet").x)
            return {"score": mean + installed.VALUE + mine.VALUE, "rationale": os.getcwd()}
    """
    frame = code("def evaluate(df): return df.output.str.len()", "frame")
    spec = code(source, "libraries", modules={"mine": Module("mine.py", "VALUE = 4")})
    results = score(world.remote, ROWS, spec, frame)[1]
    assert [(each["score"], each["error"]) for each in results] == [(7, None), (1, None)]
    eventually(lambda: not Path(results[0]["rationale"]).parent.exists())


def test_files_may_come_and_go_beside_a_hidden_one(world):
    def churn():
        while not over.is_set():
            for act in (Path.touch, Path.unlink):
                for number in range(50):
                    act(world.packages / f"{number}.swp")

    over = threading.Event()
    source = code(f"def evaluate(output): return len(open('{world.packages}/' + output).read())")
    preview = Preview(source, objects=({"output": "installed.py"}, {"output": ".env"}))
    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            for _ in range(5):
                module, secret = world.remote.runs.preview(preview)
                assert (module.score, "PermissionError" in secret.error) == (len("VALUE = 1"), True)
        finally:
            over.set()
        churning.result()


def test_source_never_runs_in_the_server_and_stays_confined_in_an_embedded_store(world):
    trace = world.folder / "out" / "trace"
    publish(world.remote, ROWS, "kept")
    link = world.remote.links.attach("kept", code(f"open('{trace}', 'w')\ndef evaluate(output): return 1", "eager"))
    with Service.open(world.store) as embedded:
        run = finish(embedded, embedded.runs.start(RunRequest("kept", link_ids=(link.id,))))
    assert f"--write {trace}" in repr(run)
    assert not trace.exists()


@pytest.mark.parametrize("position", ["0, 1", "-1, -1", "7, 7"])
def test_a_forged_marker_buys_no_time(world, position):
    source = f"""
        import sys, time
        def evaluate(output):
            frame = sys._getframe()
            while "mark" not in frame.f_locals:
                frame = frame.f_back
            while True:
                frame.f_locals["mark"]({position})
                time.sleep(0.01)
    """
    (result,) = world.remote.runs.preview(Preview(code(source, timeout=0.3), objects=tuple(ROWS)))
    assert "time limit of 0.3 s" in result.error


def test_no_descendant_outlives_the_work(world):
    source = """
        import contextlib, os, time
        def evaluate(output):
            ready, told = os.pipe()
            if (pid := os.fork()) == 0:
                for leave in (os.setsid, os.setpgrp):
                    with contextlib.suppress(OSError):
                        leave()
                os.write(told, b"x")
                time.sleep(200)
                os._exit(0)
            os.read(ready, 1)
            return {"score": pid, "label": str(os.getpgid(pid) == os.getpid())}
    """
    (result,) = world.remote.runs.preview(Preview(code(source), objects=tuple(ROWS)))
    assert result.label == "True"

    def ended():
        try:
            return psutil.Process(int(result.score)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(ended)


def test_the_filter_stops_signals_where_landlock_cannot(world):
    script = f"""
        import os
        from marksheet.engine.sandbox import seccomp
        seccomp.restrict(network=False, signals=True)
        os.kill(os.getpid(), 0)
        print("itself")
        os.kill({world.pid}, 0)
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert done.stdout == "itself\n" and "PermissionError" in done.stderr


@pytest.mark.parametrize("arguments", [(), ("--allow-unconfined",)])
def test_without_confinement_code_runs_only_if_the_operator_allows_it(tmp_path, arguments):
    (tmp_path / "nono_py.py").write_text("def detect_abi(): raise RuntimeError('an old kernel')")
    environment = {"PYTHONPATH": str(tmp_path)}
    with serving(str(tmp_path / "s.db"), tmp_path, *arguments, env=environment) as server, server.connect() as remote:
        run, results = score(remote, ROWS, code("def evaluate(output): return 1"))
    assert column(results, "score") == ([1] if arguments else [])
    assert ("--allow-unconfined" in repr(run)) == (not arguments)


def test_forged_results_are_refused():
    positions, ids, results = np.arange(2), arrays.texts(["a", "b"]), Results(2)
    results.put(positions, [1, "label"])
    table = results.table(positions, ids)
    assert replies.validated(dump(table, None), positions, ids) == table
    assert replies.validated(dump(table, None), positions, arrays.texts(["a", "c"])) is None
    long = table.set_column(3, "label", arrays.texts(["x" * 10_000, "y"]))
    endless = pa.table({"position": pa.nulls(1 << 20)})
    for data in (dump(table), dump(long, None), arrays.dump(endless, None), b"", b"\xff" * 64):
        assert replies.validated(data, positions, ids) is None


def uploaded(data, filename):
    return list(parsing.parsed(io.BytesIO(data), ReadOptions(filename), untrusted=True))


def parquet(texts):
    pyarrow.parquet.write_table(pa.table({"output": texts}), sink := io.BytesIO(), compression="zstd")
    return sink.getvalue()


def test_an_upload_is_refused_once_it_unpacks_past_the_limit(monkeypatch):
    files = {
        "a.jsonl.gz": gzip.compress(b'{"output": "%s"}\n' % (b"x" * 1000) * 3000),
        "a.json.gz": gzip.compress(b"[" + b" " * 3_000_000 + b'{"output": 1}]'),
        "a.parquet": parquet(["x" * 1000] * 3000),
    }
    assert all(uploaded(data, name) for name, data in files.items())
    monkeypatch.setattr("marksheet.model.limits.UPLOAD_BYTES", 1 << 20)
    for name, data in files.items():
        with pytest.raises(TooLarge, match="over 1 MB once decompressed"):
            uploaded(data, name)
    with pytest.raises(InvalidInput, match="compressed twice"):
        uploaded(gzip.compress(files["a.jsonl.gz"]), "a.jsonl.gz")


@pytest.mark.parametrize("filename", ["a.parquet", "a.xlsx", "a.arrow"])
def test_packed_uploads_are_decoded_only_in_children(monkeypatch, filename):
    monkeypatch.setattr("marksheet.datasets.readers._reader", None)
    assert uploaded(parquet(["x"]), "a.parquet")
    with pytest.raises(InvalidInput, match="readable"):
        uploaded(b"not what its name says", filename)


def test_unpacking_is_held_to_the_memory_limit(monkeypatch):
    monkeypatch.setattr(parsing, "_LIMITS", Limits(300, 1))
    with pytest.raises(InvalidInput, match="memory limit"):
        uploaded(parquet(["x" * 100_000] * 1000), "a.parquet")
