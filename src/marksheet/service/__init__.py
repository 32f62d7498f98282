"""Every use case, once. The service owns transactions and permissions; interfaces parse, call it and present."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Generic, Self, TypeVar, cast

from marksheet.engine.runs.dispatcher import Dispatcher
from marksheet.evaluators.builtin import registry
from marksheet.evaluators.code.live import Held
from marksheet.model.accounts import KeyKind, NewKey, Role, User
from marksheet.model.remedies import Interface
from marksheet.model.work import WorkOptions
from marksheet.service import accounts as account_cases
from marksheet.service.context import Context, Facet
from marksheet.store import schema
from marksheet.store.builtins import sync_builtin_evaluators
from marksheet.store.database import Database, require_safe_place

if TYPE_CHECKING:
    from marksheet.service.accounts import Accounts
    from marksheet.service.analysis import Analysis
    from marksheet.service.benchmarks import Benchmarks, CriteriaFacet
    from marksheet.service.browsing import Browsing
    from marksheet.service.catalog import Catalog
    from marksheet.service.curating import Curating
    from marksheet.service.datasets import Datasets
    from marksheet.service.judges import Judges
    from marksheet.service.kinds import Kinds
    from marksheet.service.labelling import Labellers
    from marksheet.service.labels import Labels
    from marksheet.service.links import Evaluators, Links
    from marksheet.service.monitoring import Monitoring
    from marksheet.service.playground import Playground
    from marksheet.service.runs import Runs
    from marksheet.service.slices import Slices
    from marksheet.service.submissions import Submission
    from marksheet.service.upkeep import Upkeep
    from marksheet.service.variants import Variants
    from marksheet.service.watches import Watches

F = TypeVar("F", bound=Facet, covariant=True)


class _OnDemand(Generic[F]):
    """A facet that is imported at its first use, since imports decide the time of a small run."""

    def __init__(self, name: str) -> None:
        self._name = f"{__name__}.{name}"

    def __set_name__(self, owner: type, attribute: str) -> None:
        self._attribute = attribute

    @cached_property
    def facet(self) -> type[F]:
        return cast(type[F], resolve_name(self._name))

    def __get__(self, service: "Service", owner: type) -> F:
        vars(service)[self._attribute] = made = self.facet(service._context)
        return made


class Service:
    datasets: "_OnDemand[Datasets]" = _OnDemand("datasets:Datasets")
    curating: "_OnDemand[Curating]" = _OnDemand("curating:Curating")
    slices: "_OnDemand[Slices]" = _OnDemand("slices:Slices")
    labels: "_OnDemand[Labels]" = _OnDemand("labels:Labels")
    labelling: "_OnDemand[Labellers]" = _OnDemand("labelling:Labellers")
    evaluators: "_OnDemand[Evaluators]" = _OnDemand("links:Evaluators")
    links: "_OnDemand[Links]" = _OnDemand("links:Links")
    benchmarks: "_OnDemand[Benchmarks]" = _OnDemand("benchmarks:Benchmarks")
    criteria: "_OnDemand[CriteriaFacet]" = _OnDemand("benchmarks:CriteriaFacet")
    runs: "_OnDemand[Runs]" = _OnDemand("runs:Runs")
    variants: "_OnDemand[Variants]" = _OnDemand("variants:Variants")
    playground: "_OnDemand[Playground]" = _OnDemand("playground:Playground")
    analysis: "_OnDemand[Analysis]" = _OnDemand("analysis:Analysis")
    browsing: "_OnDemand[Browsing]" = _OnDemand("browsing:Browsing")
    judges: "_OnDemand[Judges]" = _OnDemand("judges:Judges")
    kinds: "_OnDemand[Kinds]" = _OnDemand("kinds:Kinds")
    monitoring: "_OnDemand[Monitoring]" = _OnDemand("monitoring:Monitoring")
    accounts: "_OnDemand[Accounts]" = _OnDemand("accounts:Accounts")
    upkeep: "_OnDemand[Upkeep]" = _OnDemand("upkeep:Upkeep")
    watches: "_OnDemand[Watches]" = _OnDemand("watches:Watches")
    catalog: "_OnDemand[Catalog]" = _OnDemand("catalog:Catalog")

    def __init__(self, context: Context) -> None:
        self._context = context
        self._watching: threading.Thread | None = None

    @classmethod
    def open(cls, url: str | None = None, options: WorkOptions = WorkOptions()) -> Self:
        """Open a store, by default the one in the working folder, creating or upgrading it as needed."""
        require_safe_place(url)
        db = Database(url)
        try:
            schema.prepare(db)
            sync_builtin_evaluators(db, registry())
        except BaseException:
            db.close()
            raise
        return cls(Context(db, Dispatcher(db, options, "marksheet.service.deciding:Referee")))

    def bootstrap(self, admin_key: str | None) -> list[NewKey]:
        return account_cases.bootstrap(self._context.db, admin_key)

    def sign_in(self, token: str) -> str:
        return account_cases.sign_in(self._context.db, token)

    def sign_in_with_key(self, key: str) -> str:
        return account_cases.sign_in_with_key(self._context.db, key)

    def sign_out(self, session: str) -> None:
        account_cases.sign_out(self._context.db, session)

    def submission(self, form: bytes, content: bytes) -> "Submission":
        from marksheet.service.submissions import Submission

        return Submission(self._context.db, form, content)

    def acting_for(self, secret: str, kind: KeyKind) -> Self:
        """The service as the user who holds this credential."""
        return type(self)(replace(self._context, user=account_cases.authenticate(self._context.db, secret, kind)))

    @property
    def user(self) -> User | None:
        return self._context.user

    def require(self, role: Role) -> None:
        self._context.require(role)

    def receive(self, body: bytes, as_json: bool, logs: bool = False) -> tuple[int, str]:
        """Store an OTLP request. Returns how many of its spans were rejected, and why."""
        from marksheet.service.receiving import receive

        return receive(self._context, body, as_json, logs)

    def assemble(self) -> None:
        """Make rows of the spans that any server has received, until the service begins to close."""
        from marksheet.engine.traffic.process import supervise

        supervise(self._context.db, self._context.closing)

    def speaking(self, interface: Interface) -> Self:
        """The service with the remedies in its answers worded for this interface."""
        return type(self)(replace(self._context, interface=interface))

    def holding(self, held: Mapping[str, Held]) -> Self:
        """The service with live callables, which its runs and previews call in place of the code of these names."""
        return type(self)(replace(self._context, held=held))

    def cancel_previews(self) -> None:
        """Give up the previews of the request that this service acts for."""
        self._context.previews.cancelled = True

    def begin_closing(self) -> None:
        """Give up the previews of every request, so that none holds up a shutdown."""
        self._context.closing.set()

    def work(self, served_only: bool = False) -> None:
        """Take up runs that have no worker, and score watched rows, until the service is closed."""
        if self._context.dispatcher.working:
            from marksheet.service.watching import watch_forever

            watching = threading.Thread(target=watch_forever, args=[self._context], daemon=True)
            watching.start()
            self._watching = watching
            self._context.dispatcher.worker.claim_forever(served_only)

    def leave_work_to_others(self) -> None:
        """Queue the runs that users start, for workers elsewhere."""
        self._context.dispatcher.working = False

    def copy_to(self, url: str) -> dict[str, int]:
        """Copy this store into an empty one. It names a path or a database, so no server offers it."""
        from marksheet.service.upkeep import copy_store

        return copy_store(self._context.db, url)

    def close(self) -> None:
        """Hand unfinished runs back, with their results so far."""
        self._context.closing.set()
        self._context.dispatcher.close()
        if self._watching:
            self._watching.join()
        self._context.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


FACETS: dict[str, _OnDemand[Facet]] = {name: each for name, each in vars(Service).items() if type(each) is _OnDemand}
