"""Workers that can reach the scheduler and nothing else. The addresses exist only in namespaces made here."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from scaling.fleet import LOOPBACK, Cluster
from scoring import code, column, publish, records
from support import missing

from marksheet.service import Service

HUB, SPOKES = "192.0.2.1", ["192.0.2.2", "192.0.2.3"]
SOURCE = f"""
import os, socket, time
def evaluate(n: int, port: int, folder: str):
    time.sleep(0.02)
    for host in ("{LOOPBACK}", "{HUB}"):
        with socket.socket() as probe:
            assert probe.connect_ex((host, port))
    assert not os.listdir(folder)
    return dict(score=n, label=os.environ["PLACE"])
"""


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@pytest.fixture
def inside():
    """For each address, the words that run a command in its namespace."""
    if os.geteuid() or not shutil.which("ip"):
        missing("network namespaces need root and `ip`")
    names = {address: f"marksheet-{secrets.token_hex(4)}" for address in (HUB, *SPOKES)}
    with ExitStack() as stack:
        for name in names.values():
            if subprocess.run(["ip", "netns", "add", name]).returncode:
                missing("network namespaces cannot be made here")
            stack.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        for number, spoke in enumerate(SPOKES):
            ip(f"-n {names[HUB]} link add link{number} type veth peer name link{number} netns {names[spoke]}")
            for own, peer in ((HUB, spoke), (spoke, HUB)):
                ip(f"-n {names[own]} address add {own} peer {peer} dev link{number}")
                ip(f"-n {names[own]} link set link{number} up")
        yield {address: ["ip", "netns", "exec", name] for address, name in names.items()}


def test_workers_need_neither_the_database_nor_shared_files(inside, fleet, postgres):
    cluster, url = Cluster(fleet, host=HUB, prefix=inside[HUB]), postgres.new_database()
    # The coordinator reaches the database by its socket file, which each worker's own mounts cover.
    covered = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', postgres.folder]
    for spoke in SPOKES:
        cluster.add_worker(threads=1, env={"PLACE": spoke}, host=spoke, prefix=[*inside[spoke], *covered])
    by_file = f"postgresql://marksheet@/{Path(url).name}?host={postgres.folder}&port={postgres.port}"
    with Service.open(url) as service:
        publish(service, [{"n": n} for n in range(40)])
        service.links.attach("data", code(SOURCE, literals={"port": postgres.port, "folder": str(postgres.folder)}))
        options = ["--url", by_file, "--cluster", cluster.ready().address]
        command = fleet.start("marksheet", "run", "data", *options, prefix=inside[HUB])
        assert command.wait(90) == 0, fleet.logs[command].read_text()
        results = records(service, service.runs.get(1))
    assert column(results, "score") == list(range(40)) and set(column(results, "label")) == set(SPOKES)
