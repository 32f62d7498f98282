"""Use cases of looking after a store."""

from datetime import timedelta

from marksheet.model.errors import InvalidInput
from marksheet.model.upkeep import Findings, Metrics, Pruned
from marksheet.service.context import Facet, Ref, needs
from marksheet.store import checking, datasets, upkeep
from marksheet.store.columns import now

_MOST_DAYS = 100_000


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
        self._db.reclaim()
        return pruned
