"""Use cases of kinds of failure: a model proposes them, and an ordinary judge sorts the failures into them."""

from collections import Counter
from typing import Any

import numpy as np
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.datasets import selection as selections
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import ABSENT
from marksheet.datasets.text import as_text
from marksheet.evaluators.judge import kinds
from marksheet.evaluators.kinds import kind_of
from marksheet.model.analysis import Matching
from marksheet.model.datasets import Selection
from marksheet.model.errors import Conflict, InvalidInput, NotFound, choices, shown
from marksheet.model.kinds import Example, FailureKind, KindsRequest, Sorting
from marksheet.model.links import Link, LinkSpec
from marksheet.model.names import identifier, unused
from marksheet.model.runs import Run, RunRequest, Series
from marksheet.service import planning
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.explaining.outcomes import outcomes
from marksheet.service.previews import is_cancelled
from marksheet.service.starting import start_run, start_runs
from marksheet.service.views import RunView
from marksheet.store import calls, evaluators, links, runs
from marksheet.store.database import Tx

_EXAMPLES, _CHECK_CHARACTERS = 3, 2_000


def _failed(view: RunView, series: Series, against: Ref | None, matching: Matching) -> Indexes:
    found = outcomes(view, series, against, matching)
    return np.unique(found.positions[found.failed])


def _listed(view: RunView, positions: Indexes) -> str:
    return selections.packed(view.numbers()[positions])


def _check(view: RunView, series: Series) -> str:
    """What the rows failed, in words for a model. It names no run, so that the cache serves the next one too."""
    with view.db.read() as tx:
        kind = kind_of(runs.frozen(tx, view.run.id)[series.execution_id].definition)
    lines = [f"{series.name}, which is {kind.noun} named {series.evaluator_name}.", kind.about()]
    lines += [f"Its input {name} is the row's {path}." for name, path in series.mapping.path_mapping.items()]
    lines += [f"Its input {name} is {as_text(value)}." for name, value in series.mapping.literal_mapping.items()]
    return "\n".join(filter(None, [*lines, *kind.texts().values()]))[:_CHECK_CHARACTERS]


def _sample(view: RunView, series: Series, failed: Indexes, fields: tuple[str, ...]) -> list[tuple[Any, str]]:
    """It is drawn by the rows' ids, so the same failures make the same question."""
    scores = view.scores(series, ("position", "id", "score", "label", "rationale"))
    table = arrays.take(scores.table, scores.among(failed, view.size))
    drawn = np.sort(np.argsort(selections.lots(table["id"].to_pylist(), 0), kind="stable")[: kinds.SAMPLE])
    results, objects = arrays.take(table, drawn).to_pylist(), list[dict[str, Any]]()
    for _, rows in view.rows_at(np.array([each["position"] for each in results], np.int64)):
        columns = {field: view.path(field).values(rows) for field in fields}
        objects += [dict(zip(columns, values)) for values in zip(*columns.values())] if fields else rows.objects()
    said = (
        [f"{key} {each[key]}" for key in ("score", "label", "rationale") if each[key] is not None] for each in results
    )
    return [({k: v for k, v in row.items() if v is not ABSENT}, ", ".join(own)) for row, own in zip(objects, said)]


def _same(tx: Tx, link: Link, spec: LinkSpec) -> bool:
    held = evaluators.definition(tx, link.evaluator)[1], link.mapping, link.output
    return link.on_request and held == (spec.definition, spec.mapping, spec.output)


class Kinds(Facet):
    @needs("member")
    def start(self, request: KindsRequest) -> Run:
        """Start a run that sorts a run's failures into kinds. If a model is to propose them, that is awaited first.

        The proposal counts toward the run's cost and caps. Its judge runs only on request, and replaces no evaluator.
        """
        if (request.model is None) == (request.judge is None):
            raise InvalidInput("Give either a model, to propose kinds, or the name of a stored judge of kinds.")
        if request.judge is not None and request.fields:
            raise InvalidInput("A stored judge reads the fields that its prompt names. Leave out the fields.")
        view = RunView(self._db, request.run)
        run, series = view.run, view.run.series_named(request.evaluator)
        if run.status == "running":
            raise InvalidInput(f"Run {run.id} has not ended, so its failures are not all known. Wait for it.")
        if not len(failed := _failed(view, series, request.against, request.matching)):
            what = "failed" if request.against is None else "got worse on"
            raise InvalidInput(f"No row of run {run.id} {what} {series.name}, so there is nothing to sort.")
        selection = Selection(numbers=_listed(view, failed), outputs_of=run.id)
        sorting = RunRequest(run.dataset_id, selection=selection, spending=request.spending)
        if request.model is None:
            link = self._judge(run, request.judge or "")
            return start_run(self._context, structs.replace(sorting, link_ids=(link.id,)))
        check, paths = _check(view, series), {field: field for field in request.fields} or {"row": "$"}
        # Whatever would refuse the run does so before the proposal is paid for.
        draft = self._named(run, series, kinds.judge_of(request.model, check, {"kinds": [["any", ""]]}, paths))
        connection = planning.plan(self._context, structs.replace(sorting, evaluators=(draft,))).connections[draft.name]
        question = kinds.proposing(check, _sample(view, series, failed, request.fields))
        from marksheet.engine.steps.calls.single import ask

        payer = calls.Payer(request.model, self._context.user_id)
        with planning.about(f"{request.model} proposed no kinds"):
            found, key = ask(
                self._db, payer, connection, question, request.spending, lambda: is_cancelled(self._context)
            )
        return self._sort(sorting, self._named(run, series, kinds.judge_of(request.model, check, found, paths)), key)

    def _judge(self, run: Run, name: str) -> Link:
        with self._db.read() as tx:
            known = {link.name: link for link in links.of_dataset(tx, run.dataset_id) if link.output.values}
        if name not in known:
            raise NotFound(f"The dataset has no evaluator {shown(name)} that gives labels. {choices(name, known)}")
        return known[name]

    def _named(self, run: Run, series: Series, spec: LinkSpec) -> LinkSpec:
        """With the name of the same judge, if that is stored, or else a free one: nobody's edits are replaced."""
        with self._db.read() as tx:
            attached = {link.name: link for link in links.of_dataset(tx, run.dataset_id)}
            if same := next((link for link in attached.values() if _same(tx, link, spec)), None):
                return structs.replace(spec, name=same.name, description=same.description)
        name = unused(f"{identifier(series.name)}_kinds", attached)
        return structs.replace(spec, name=name, description=f"Sorts the failures of {series.name} into kinds.")

    def _sort(self, request: RunRequest, spec: LinkSpec, proposal_key: str) -> Run:
        def versions(tx: Tx, link: Link | None) -> int:
            return len(evaluators.version_names(tx, link.evaluator.id)) if link else 1

        assert isinstance(request.dataset, int)
        with self._db.read() as tx:
            before = versions(tx, links.named(tx, request.dataset, spec.name))

        def also(tx: Tx, run: Run) -> None:
            link = links.named(tx, run.dataset_id, spec.name)
            if link is None or versions(tx, link) != before:
                raise Conflict(f"Someone changed the evaluator {spec.name!r} just now. Ask again.")
            links.update(tx, link.id, on_request=True)
            calls.hand_over(tx, proposal_key, run.executions[0].id)

        return start_runs(self._context, [structs.replace(request, evaluators=(spec,))], also=also)[0]

    @needs("viewer")
    def get(self, run: Ref) -> Sorting:
        """The kinds into which a run's first evaluator has sorted its rows so far."""
        view = RunView(self._db, run)
        series = view.run.series_named(None)
        with self._db.read() as tx:
            texts = kind_of(runs.frozen(tx, view.run.id)[series.execution_id].definition).texts().values()
        table = view.scores(series, ("position", "id", "label", "rationale")).table
        labels = table["label"].to_pylist()
        counts = Counter(dict.fromkeys((each.label for each in series.output.values), 0))
        counts.update(filter(None, labels))
        found = []
        for name, rows in counts.most_common():
            first = [index for index, label in enumerate(labels) if label == name][:_EXAMPLES]
            examples = [Example(table["id"][n].as_py(), table["rationale"][n].as_py()) for n in first]
            found.append(FailureKind(name, kinds.description_in(texts, name), rows, examples))
        return Sorting(view.run, series.name, found, view.size - counts.total())

    @needs("viewer")
    def latest(
        self, run: Ref, evaluator: str | None = None, against: Ref | None = None, matching: Matching = Matching()
    ) -> Sorting | None:
        """The last sorting of just these failures by a judge of kinds, if there is one."""
        view = RunView(self._db, run)
        with self._db.read() as tx:
            judges = [link for link in links.of_dataset(tx, view.run.dataset_id) if link.on_request]
            made = [each for link in judges for each in runs.of_link(tx, link.id) if len(each.executions) == 1]
        if not (made := [each for each in made if each.version_id == view.run.version_id]):
            return None
        listed = _listed(view, _failed(view, view.run.series_named(evaluator), against, matching))
        same = [each.id for each in made if each.selection.numbers == listed]
        return self.get(max(same)) if same else None
