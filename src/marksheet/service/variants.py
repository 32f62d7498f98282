"""Use cases of variants, whose runs go side by side under one budget."""

from functools import partial

from msgspec import structs

from marksheet.evaluators.kinds import kind_of
from marksheet.model.errors import InvalidInput
from marksheet.model.generation import Generation
from marksheet.model.judges import Estimate
from marksheet.model.limits import VARIANTS
from marksheet.model.runs import Application, Run, RunRequest
from marksheet.service import resuming
from marksheet.service.batches import cancel_batches
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.starting import each_variant, start_runs
from marksheet.store import blocks, runs
from marksheet.store.database import Tx


class Variants(Facet):
    @needs("member")
    def start(self, request: RunRequest, variants: dict[str, Application]) -> list[Run]:
        """Start a run of the request for each task, and return at once. If one is refused, nothing is stored.

        Each run is named as its variant is, after the request's name and a colon. The caps are for all together.
        """
        with blocks.discarding(self._db, request.upload_id):
            return start_runs(self._context, _requests(request, variants))

    @needs("member")
    def estimate(self, request: RunRequest, variants: dict[str, Application]) -> dict[str, list[Estimate]]:
        """What the steps of each run would use, by the run's name. No call is made, and nothing is stored."""
        from marksheet.service.estimating import estimates

        with blocks.used_once(self._db, request.upload_id):
            requests = _requests(request, variants)
            found = each_variant(requests, partial(estimates, self._context))
            return {str(each.name): steps for each, steps in zip(requests, found)}

    @needs("member")
    def resume(
        self,
        run: Ref,
        retry_errors: bool = False,
        background: bool = False,
        max_cost: float | None = None,
        max_calls: int | None = None,
        drop_caps: bool = False,
    ) -> list[Run]:
        """As `runs.resume`, for every run of a run's group, side by side."""
        caps = resuming.caps_given(max_cost, max_calls, drop_caps)
        return resuming.resume(self._context, partial(_group, run), retry_errors, background, caps)

    @needs("member")
    def cancel(self, run: Ref) -> list[Run]:
        """Stop every run of a run's group, and keep the results so far."""
        with self._db.write() as tx:
            for each in _group(run, tx):
                runs.stop(tx, each.id, None, "cancelled", "It was cancelled.")
            group = _group(run, tx)
        cancel_batches(self._db, [step.id for each in group for step in each.everything])
        return group

    @needs("viewer")
    def of_run(self, run: Ref) -> list[Run]:
        """The runs of a run's group, in the order of their variants. A run without a group is alone."""
        with self._db.read() as tx:
            return _group(run, tx)


def _group(run: Ref, tx: Tx) -> list[Run]:
    return runs.group(tx, runs.get(tx, run))


def _requests(request: RunRequest, variants: dict[str, Application]) -> list[RunRequest]:
    if request.task:
        raise InvalidInput("The variants are the tasks, so the request cannot have one of its own.")
    if not 1 <= len(variants) <= VARIANTS:
        raise InvalidInput(f"A group has 1 to {VARIANTS} variants, not {len(variants):,}.")

    def named(variant: str) -> str:
        return variant if request.name is None else f"{request.name}:{variant}" if len(variants) > 1 else request.name

    requests = [structs.replace(request, name=named(name), task=task) for name, task in variants.items()]
    inputs = each_variant(requests, _inputs)
    # One mapping may serve all the prompts. A name that none of them reads stays, and is refused as a mistake.
    return [
        structs.replace(each, task=_without(task, set[str]().union(*inputs) - own))
        for each, task, own in zip(requests, variants.values(), inputs)
    ]


def _inputs(request: RunRequest) -> set[str]:
    task = request.task
    assert task
    mapped = {*task.mapping.literal_mapping, *task.mapping.path_mapping, *task.words}
    if not isinstance(task.code, Generation):
        return mapped
    return {each.name for each in kind_of(task.code).signature(mapped).inputs}


def _without(task: Application, names: set[str]) -> Application:
    literals, paths, words = (
        {name: value for name, value in given.items() if name not in names}
        for given in (task.mapping.literal_mapping, task.mapping.path_mapping, task.words)
    )
    mapping = structs.replace(task.mapping, literal_mapping=literals, path_mapping=paths)
    return structs.replace(task, mapping=mapping, words=words)
