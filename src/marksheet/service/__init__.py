"""Every use case, once. The service owns transactions; interfaces only parse, call it and present."""

from typing import Self

from marksheet.engine.dispatcher import Dispatcher
from marksheet.evaluators.builtin import registry
from marksheet.service.benchmarks import Benchmarks, CriteriaFacet
from marksheet.service.context import Context
from marksheet.service.datasets import Datasets
from marksheet.service.labels import Labels
from marksheet.service.links import Evaluators, Links
from marksheet.service.runs import Runs
from marksheet.service.slices import Slices
from marksheet.store import schema
from marksheet.store.builtins import sync_builtin_evaluators
from marksheet.store.database import Database


class Service:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.datasets, self.runs = Datasets(context), Runs(context)
        self.evaluators, self.links = Evaluators(context), Links(context)
        self.benchmarks, self.criteria = Benchmarks(context), CriteriaFacet(context)
        self.slices, self.labels = Slices(context), Labels(context)

    @classmethod
    def open(cls, url: str | None = None) -> Self:
        """Open a store, by default the one in the working folder, creating or upgrading it as needed."""
        db = Database(url)
        try:
            schema.prepare(db)
            sync_builtin_evaluators(db, registry())
        except BaseException:
            db.close()
            raise
        return cls(Context(db, Dispatcher(db)))

    def work(self) -> None:
        """Take up runs that have no worker, until the service is closed."""
        self._context.dispatcher.worker.claim_forever()

    def close(self) -> None:
        """Hand unfinished runs back, with their results so far."""
        self._context.dispatcher.close()
        self._context.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
