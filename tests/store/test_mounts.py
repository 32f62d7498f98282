"""SQLite on network folders. The system's list of mounts is stood in for."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from scoring import publish, stored_rows

from marksheet.model.errors import StoreError
from marksheet.service import Service
from marksheet.service.upkeep import copy_store


@pytest.fixture
def mount(monkeypatch):
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4")]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts if all else [])
    return lambda folder, kind: mounts.append(SimpleNamespace(mountpoint=str(Path(folder).resolve()), fstype=kind))


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "smbfs", "lustre", "fuse.sshfs", "fuse", "macfuse"])
def test_a_store_on_a_network_folder_is_refused_before_it_is_made(mount, kind):
    mount("team share", "autofs")
    mount("team share", kind)
    Path("link").symlink_to("team share")
    for url in ("team share/new/store.db", "sqlite:///link/store.db"):
        with pytest.raises(StoreError, match=rf"network folder \({kind}\).*MARKSHEET_URL"):
            Service.open(url)
    assert not Path("team share").exists()


def test_a_local_folder_beside_or_inside_a_network_one_is_used(mount):
    mount("share/disk", "fuseblk")
    mount("share", "nfs")
    for url in ("shared/store.db", "share/disk/store.db"):
        Service.open(url).close()


def test_a_backup_may_go_to_a_network_folder_and_one_machine_may_open_it(local, mount, monkeypatch):
    mount("share", "nfs")
    publish(local, [{"a": 1}])
    copy_store(local._context.db, "share/backup.db")
    with pytest.raises(StoreError, match="MARKSHEET_ONE_MACHINE=1"):
        copy_store(local._context.db, "share/backup.db")
    monkeypatch.setenv("MARKSHEET_ONE_MACHINE", "1")
    with Service.open("share/backup.db") as opened:
        assert stored_rows(opened).objects() == [{"a": 1}]
