"""What a full disk or a kill leaves behind."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from scoring import code, publish, score
from support import cli, eventually, missing, write_jsonl

from marksheet.datasets import scratch
from marksheet.service import Service
from marksheet.store.database import Database

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no lock for a folder")
KILLED_COPY = """
import os, sys
from marksheet.service import Service
from marksheet.store import upkeep
upkeep._last_ids = lambda tx: os.kill(os.getpid(), 9)
Service.open(sys.argv[1]).copy_to(sys.argv[2])
"""
# The store is on a small disk of its own, with $2 bytes free.
FULL_DISK = """
mount -t tmpfs -o size=16m tmpfs disk && cp big.db disk/ && head -c $2 /dev/zero > disk/spare || exit 77
cat /dev/zero > disk/filler 2> /dev/null; rm disk/spare
"$1" -m marksheet prune --keep 0 --versions --url disk/big.db; status=$?
cp disk/big.db* after/; exit $status
"""


def test_a_killed_run_leaves_no_temporary_folder(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    write_jsonl("rows.jsonl", [{"n": 1}])
    Path("slow.py").write_text("import time\ndef evaluate(n):\n    open('began', 'w').close()\n    time.sleep(100)\n")
    command = [sys.executable, "-m", "marksheet", "run", "rows.jsonl", "-e", "slow.py"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}) as process:
        try:
            eventually(Path("began").exists)
            assert list(temporary.iterdir())
        finally:
            process.kill()
    eventually(lambda: not list(temporary.iterdir()), 20)


def test_only_abandoned_folders_are_swept(tmp_path):
    (parent := tmp_path / "temporary").mkdir()
    with closing(scratch.Folder(parent)) as live:
        for name in ("marksheet-scratch-abcd1234/deep", "marksheet-notes"):
            (parent / name).mkdir(parents=True)
        (parent / "marksheet-scratch-link1234").symlink_to(parent / "marksheet-notes")
        scratch.sweep(str(parent))
        assert set(os.listdir(parent)) == {live.path.name, "marksheet-notes", "marksheet-scratch-link1234"}


def test_a_killed_copy_leaves_no_store_and_can_be_repeated(local, url):
    publish(local, [{"n": 1}])
    assert subprocess.run([sys.executable, "-c", KILLED_COPY, local._context.db.url, url]).returncode == -9
    if is_file := "://" not in url:
        assert not Path(url).exists()
    else:
        with closing(Database(url)) as target, target.read() as tx:
            assert sa.inspect(tx).get_table_names() == []
    assert local.copy_to(url)["datasets"] == 1
    assert not is_file or os.listdir(Path(url).parent) == ["marksheet.db"]


def test_pruning_a_full_disk_frees_it_or_says_why_not():
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        missing("mount namespaces are not available")
    with Service.open("big.db") as service:
        score(
            service, [{"n": n, "text": os.urandom(2000).hex()} for n in range(1000)], code("def evaluate(n): return n")
        )
        publish(service, [{"n": n, "text": os.urandom(2000).hex()} for n in range(1000)])
    before = os.path.getsize("big.db")
    for name in ("disk", "after"):
        os.mkdir(name)

    def prune(free):
        command = ["unshare", "-rm", "sh", "-c", FULL_DISK, "sh", sys.executable, str(free)]
        return subprocess.run(command, capture_output=True, text=True)

    failed = prune(50_000)
    assert failed.returncode == 3 and "disk is full" in failed.stderr and "Traceback" not in failed.stderr
    assert "Deleted 1 run and 1 dataset version" in prune(800_000).stderr
    assert os.path.getsize("after/big.db") < before - 1_500_000
    cli("check", "--url", "after/big.db")


def test_the_next_export_removes_what_a_killed_one_left(tmp_path):
    (folder := tmp_path / "out").mkdir()
    start = "import os, pathlib\nfrom marksheet.datasets import outputs\n"
    start += "with outputs.replacing(pathlib.Path('a.csv'), 'results file') as file: "
    subprocess.run([sys.executable, "-c", f"{start}os.kill(os.getpid(), 9)"], cwd=folder, check=False)
    assert len(list(folder.iterdir())) == 1 and not (folder / "a.csv").exists()
    subprocess.run([sys.executable, "-c", f"{start}file.write(b'a')"], cwd=folder, check=True)
    assert {path.name for path in folder.iterdir()} == {"a.csv", ".marksheet-exports"}
