"""Use cases of looking after a store."""

import os
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from marksheet.datasets import scratch
from marksheet.model.errors import Conflict, InvalidInput, StoreError
from marksheet.model.upkeep import Findings, Metrics, Pruned
from marksheet.service.context import Facet, Ref, needs
from marksheet.store import checking, datasets, upkeep
from marksheet.store.columns import now
from marksheet.store.database import Database, is_postgresql, make_folder, sqlite_path

_MOST_DAYS = 100_000


def copy_store(source: Database, url: str) -> dict[str, int]:
    """A copy that fails or is killed leaves no store. A new file gets its name only once it is whole."""
    if is_postgresql(url) or (path := sqlite_path(url)).exists():
        with closing(Database(url)) as target:
            if target.name == source.name:
                raise InvalidInput("The target is this very store. Name an empty one.")
            return upkeep.copy(source, target)
    make_folder(path)
    with closing(scratch.Folder(path.parent)) as folder:
        with closing(Database(str(draft := folder.path / path.name))) as target:
            target.name = str(path)
            copied = upkeep.copy(source, target)
            # This moves the log into the file, and says if it cannot, which closing does not.
            target.reclaim()
        if path.exists():
            raise Conflict(f"{path} was made by someone else during the copy. Copy into a new file.")
        # SQLite would apply the log of an earlier file of this name.
        for suffix in ("-wal", "-shm", "-journal"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        os.replace(draft, path)
    return copied


class Upkeep(Facet):
    @needs("viewer")
    def metrics(self) -> Metrics:
        """The queue, the pace of work, errors and what judges have cost."""
        with self._db.read() as tx:
            return upkeep.metrics(tx)

    @needs("admin")
    def check(self) -> Findings:
        """Verify every block, every piece of results and every total."""
        return checking.check(self._db)

    @needs("admin")
    def prune(
        self,
        days: float | None = None,
        keep: int | None = None,
        dataset: Ref | None = None,
        versions: bool = False,
        dry_run: bool = False,
    ) -> Pruned:
        """Delete finished runs over `days` old and not among their dataset's newest `keep`, and free the space.

        With `versions`, old dataset versions that no run uses go too.
        """
        if days is None and keep is None:
            raise InvalidInput("Say which runs are old: give an age in days, a number to keep, or both.")
        if not 0 <= (days or 0) <= _MOST_DAYS:
            raise InvalidInput(f"The age is {days} days. Give one from 0 to {_MOST_DAYS:,}.")
        if (keep or 0) < 0:
            raise InvalidInput(f"The number of runs to keep is {keep}. Give 0 or more.")
        with self._db.write() as tx:
            dataset_id = None if dataset is None else datasets.get(tx, dataset).id
            old = upkeep.old_runs(tx, dataset_id, None if days is None else now() - timedelta(days), keep or 0)
            upkeep.delete_runs(tx, old)
            pruned = Pruned(old, upkeep.delete_unused_versions(tx, dataset_id) if versions else 0)
            if dry_run:
                tx.rollback()
                return pruned
        try:
            self._db.reclaim()
        except StoreError as error:
            raise StoreError(
                f"The old runs are deleted, but their space is not given back yet. {error.message}. "
                "If the disk is full, free a few megabytes, and prune again."
            ) from error
        return pruned
