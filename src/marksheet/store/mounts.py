"""Keeps SQLite stores off network folders.

The processes of a store share its log's index as memory, which two machines cannot. SQLite's other journals rest on
file locks, and many network mounts grant those without asking the other machines. So no mode is safe there.
"""

import os
from pathlib import Path

import psutil

from marksheet.model.errors import StoreError

ONE_MACHINE = "MARKSHEET_ONE_MACHINE"
_NETWORK = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "afs", "coda", "ceph", "glusterfs"),
    *("lustre", "gpfs", "beegfs", "panfs", "wekafs", "pvfs2", "gfs2", "ocfs2"),
}
# Anything can be behind FUSE, and it is mostly a bucket or another machine. These are known to be this one's disk.
_LOCAL_FUSE = {"fuseblk", "fuse-overlayfs", "gocryptfs", "encfs", "mergerfs", "shfs", "grpcfuse", "portal"}


def require_local(store: Path) -> None:
    if os.environ.get(ONE_MACHINE) == "1":
        return
    # Resolving also makes an automounter mount the folder, so it comes before the list is read.
    real = Path(os.path.realpath(store))
    above = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    # Of two mounts at one place, the later hides the earlier.
    kind = max(reversed(above), key=lambda mount: len(mount.mountpoint)).fstype if above else ""
    if kind in _NETWORK or ("fuse" in kind and kind.removeprefix("fuse.") not in _LOCAL_FUSE):
        raise StoreError(
            f"The store at {store} is on a network folder ({kind}), where two machines would corrupt it. Set "
            f"MARKSHEET_URL to a file on this machine's disk, or to a postgresql:// URL. If no other machine opens "
            f"this store while this one does, set {ONE_MACHINE}=1."
        )
