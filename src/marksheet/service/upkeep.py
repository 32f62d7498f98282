"""Use cases of looking after a store."""

import os
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from marksheet.datasets import scratch
from marksheet.model.errors import Conflict, InvalidInput, StoreError, shown
from marksheet.model.upkeep import Findings, Metrics, Pruned
from marksheet.service.context import Facet, Ref, needs
from marksheet.store import blocks, checking, datasets, traffic, upkeep
from marksheet.store.columns import now
from marksheet.store.database import Database, Tx, is_postgresql, make_folder, require_safe_place, sqlite_path

_MOST_DAYS = 100_000


def copy_store(source: Database, url: str) -> dict[str, int]:
    """A copy that fails or is killed leaves no store. A new file gets its name only once it is whole."""
    if is_postgresql(url) or (path := sqlite_path(url)).exists():
        require_safe_place(url)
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


def _prune_versions(tx: Tx, dataset_id: int | None) -> int:
    from marksheet.engine.ingest.growing import release_versions

    for id_ in traffic.receivers(tx).values() if dataset_id is None else [dataset_id]:
        release_versions(tx, id_)
    return upkeep.delete_unused_versions(tx, dataset_id)


def _prune_traffic(tx: Tx, dataset_id: int | None, days: float) -> tuple[int, int]:
    """How many rows went, and how many versions, which would else keep those rows in the store."""
    from marksheet.engine.ingest.growing import drop_old

    if dataset_id is not None and not traffic.is_traffic(tx, dataset_id):
        name = shown(datasets.get(tx, dataset_id).name)
        raise InvalidInput(
            f"The dataset {name} was not made by traffic, so its rows are not pruned. Name one that was."
        )
    rows = versions = 0
    for id_ in sorted(set(traffic.receivers(tx).values())) if dataset_id is None else [dataset_id]:
        if dropped := drop_old(tx, id_, now() - timedelta(days)):
            blocks.release(tx, blocks.kept_awhile(tx, id_))
        rows += dropped
        versions += _prune_versions(tx, id_)
    return rows, versions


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
        traffic_days: float | None = None,
    ) -> Pruned:
        """Delete finished runs over `days` old and not among their dataset's newest `keep`, and free the space.

        With `versions`, old dataset versions that no run uses go too. With `traffic_days`, datasets of traffic lose
        the rows that are older, and their versions that no run uses.
        """
        if days is None and keep is None and traffic_days is None:
            raise InvalidInput("Say which runs are old: give an age in days, a number to keep, or both.")
        for age in (days, traffic_days):
            if not 0 <= (age or 0) <= _MOST_DAYS:
                raise InvalidInput(f"The age is {age} days. Give one from 0 to {_MOST_DAYS:,}.")
        if (keep or 0) < 0:
            raise InvalidInput(f"The number of runs to keep is {keep}. Give 0 or more.")
        with self._db.write() as tx:
            dataset_id = None if dataset is None else datasets.get(tx, dataset).id
            before = None if days is None else now() - timedelta(days)
            old = [] if days is None and keep is None else upkeep.old_runs(tx, dataset_id, before, keep or 0)
            upkeep.delete_runs(tx, old)
            rows, gone = (0, 0) if traffic_days is None else _prune_traffic(tx, dataset_id, traffic_days)
            pruned = Pruned(old, gone + (_prune_versions(tx, dataset_id) if versions else 0), rows)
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
