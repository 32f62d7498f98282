"""Use cases of watching a dataset's traffic."""

from collections import Counter

from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Usage
from marksheet.model.watches import State, Watch, WatchedEvaluator, WatchSettings
from marksheet.service import planning, watching
from marksheet.service.context import Facet, Ref, needs
from marksheet.store import datasets, links, traffic, watch_work, watches
from marksheet.store.columns import now
from marksheet.store.database import Tx


def _check(settings: WatchSettings) -> None:
    if not 0 < settings.sample_rate <= 1:
        raise InvalidInput(f"The sampling rate must be above 0 and at most 1, as in 0.1, not {settings.sample_rate}.")
    if settings.daily_cost is not None and not 0 < settings.daily_cost < 1e12:
        raise InvalidInput(f"The daily budget must be a number of dollars above 0, not {settings.daily_cost}.")
    if settings.daily_calls is not None and not 0 < settings.daily_calls < 1e12:
        raise InvalidInput(f"The daily budget must be 1 call or more, not {settings.daily_calls}.")


def _described(tx: Tx, ref: Ref) -> Watch:
    dataset = datasets.get(tx, ref)
    watch = watches.find(tx, dataset.id) or watches.Stored(False, WatchSettings(), None, None)
    spent, evaluators = watch_work.spent(tx, dataset.id, now().date()), []
    for link in links.of_dataset(tx, dataset.id):
        if link.on_request:
            continue
        states, errors, usage = Counter[State](), 0, spent.get(link.id, Usage())
        for hour in watches.hours(tx, link.id).values():
            states.update(hour.states)
            errors += sum(each.errors for each in hour.scored.values())
        evaluators.append(
            WatchedEvaluator(
                link.name,
                watching.calls_model(tx, link),
                done=states["done"],
                errors=errors,
                waiting=states["waiting"],
                unsampled=states["unsampled"],
                over_budget=states["over_budget"],
                calls_today=usage.billable_calls,
                cost_today=None if usage.unpriced else usage.known_cost + usage.presumed_cost,
                problem=watch_work.problem(tx, link.id) if states["waiting"] else None,
            )
        )
    attended = watch.seen_at is not None and now() - watch.seen_at < 3 * watch_work.SEEN_EVERY
    return Watch(dataset.name, watch.active, watch.settings, attended, evaluators)


class Watches(Facet):
    @needs("viewer")
    def get(self, dataset: Ref) -> Watch:
        """Whether a dataset is watched, and how far each evaluator has got."""
        with self._db.read() as tx:
            return _described(tx, dataset)

    @needs("member")
    def start(self, dataset: Ref, settings: WatchSettings | None = None) -> Watch:
        """Have servers and workers score the rows that come from now on. Without `settings`, the last ones stay."""
        with self._db.write() as tx:
            found = datasets.get(tx, dataset)
            if not traffic.is_traffic(tx, found.id):
                raise InvalidInput(
                    f"The dataset {found.name!r} was not made by traces sent to a server, so no rows will come to be "
                    "watched. Score it with a run."
                )
            before = watches.find(tx, found.id)
            _check(settings := settings or (before.settings if before else WatchSettings()))
            if not (attached := [link for link in links.of_dataset(tx, found.id) if not link.on_request]):
                raise InvalidInput(f"The dataset {found.name!r} has no evaluators. Attach one, and then watch it.")
            for link in attached:
                with planning.about(link.name):
                    watching.planned(tx, self._context, link, settings, found.version.fields if found.version else {})
            watches.save(tx, found.id, True, settings, self._context.user_id)
            return _described(tx, found.id)

    @needs("member")
    def stop(self, dataset: Ref) -> Watch:
        """Score no more rows. The results and the settings stay."""
        with self._db.write() as tx:
            found = datasets.get(tx, dataset)
            if before := watches.find(tx, found.id):
                watches.save(tx, found.id, False, before.settings, before.user_id)
            return _described(tx, found.id)

    @needs("member")
    def catch_up(self, dataset: Ref) -> Watch:
        """Score the waiting rows here and now, apart from those of an evaluator that another process is working for."""
        with self._db.read() as tx:
            dataset_id = datasets.get(tx, dataset).id
        for thread in watching.begin(self._context, dataset_id):
            thread.join()
        with self._db.read() as tx:
            return _described(tx, dataset_id)
