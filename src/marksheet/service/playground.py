"""Use cases of working on prompts before they are run."""

from concurrent.futures import ThreadPoolExecutor

from msgspec import structs

from marksheet.evaluators import mapping
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.scorer import Plan
from marksheet.model import limits
from marksheet.model.attempts import Attempt
from marksheet.model.errors import TooLarge
from marksheet.model.generation import Generation
from marksheet.model.runs import Application, Run, RunRequest
from marksheet.service import planning
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.judges import Judges
from marksheet.service.runs import Runs
from marksheet.service.starting import each_variant
from marksheet.service.variants import Variants
from marksheet.store import runs
from marksheet.store.database import Tx

_RECENT_RUNS = 100
_TRIED_AT_ONCE = 8


class Playground(Facet):
    @needs("member")
    def try_out(self, request: RunRequest, variants: dict[str, Application]) -> dict[str, list[Attempt]]:
        """Try each variant on a few rows, side by side. No run is stored. If one is refused, none makes a call."""
        estimates = Variants(self._context).estimate(request, variants)
        if (
            calls := sum(step.calls + step.cached for steps in estimates.values() for step in steps)
        ) > limits.PREVIEW_CALLS:
            raise TooLarge(
                f"A try may ask models {limits.PREVIEW_CALLS} times, not {calls:,}. Use fewer rows, or start the runs."
            )
        requests = [structs.replace(request, name=name, task=task) for name, task in zip(estimates, variants.values())]
        # An estimate needs no key, and a plan does.
        each_variant(requests, lambda each: planning.plan(self._context, each))
        with ThreadPoolExecutor(_TRIED_AT_ONCE) as pool:
            return dict(zip(estimates, pool.map(Judges(self._context).try_task, requests)))

    @needs("member")
    def unaffected(self, request: RunRequest) -> list[str]:
        """The request's evaluators that read nothing which its task writes, and so score every variant alike."""
        with self._db.read() as tx:
            plan = planning.outline(tx, self._context, request, needs_keys=False)

        def is_affected(step: Plan) -> bool:
            inputs = kind_of(step.definition).signature(mapping.known_names(step.mapping, step.fields)).mapped
            read = mapping.needed_fields(step.mapping, inputs, step.fields)
            return read is None or any(step.fields.get(name) != plan.fields.get(name) for name in read)

        return [name for name, step in plan.evaluators.items() if not is_affected(step)]

    @needs("member")
    def generations(self, dataset: Ref) -> dict[int, Application]:
        """Of a dataset's latest runs, newest first, each task that is a prompt and a model, by its run's number."""
        listed = Runs(self._context).list(_RECENT_RUNS, dataset)
        with self._db.read() as tx:
            return {run.id: task for run in listed if (task := _generation(tx, run))}

    @needs("member")
    def of_group(self, run: Ref) -> dict[str, Application]:
        """The tasks of a run's group that are a prompt and a model, by their runs' names."""
        with self._db.read() as tx:
            return {each.name: task for each in runs.group(tx, runs.get(tx, run)) if (task := _generation(tx, each))}


def _generation(tx: Tx, run: Run) -> Application | None:
    if run.task is None or not isinstance(code := runs.frozen(tx, run.id)[run.task.id].definition, Generation):
        return None
    field = code.calling.field if code.calling and code.prefix else None
    given = structs.replace(code, calling=None, prefix="", trials=False)
    return Application(given, run.task.mapping, output_field=field)
