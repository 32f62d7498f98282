"""Works out which rows a request means: an earlier run's, those of a query, a sample, and each once for each trial."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

import numpy as np
from msgspec import structs

from marksheet.datasets import selection as selections
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.model.datasets import SOURCE_ROW, DatasetVersion, Selection
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.queries import RowQuery
from marksheet.model.remedies import remedy
from marksheet.model.runs import INDEPENDENT, Run, RunRequest
from marksheet.service.datasets import numbered_version
from marksheet.store import blocks, datasets, runs, slices, units
from marksheet.store.database import Database, Tx
from marksheet.store.reading import stored_blocks

if TYPE_CHECKING:
    from marksheet.stats.scores import Mask

MOST_TRIALS = 1000
_MOST_ROWS = 100_000_000


def settled(db: Database, request: RunRequest) -> RunRequest:
    """The request with its rows listed, and their version named, if only reading can tell which they are."""
    asked = request.selection
    is_pinned = request.upload_id is not None or request.dataset_version is not None
    is_narrowed = request.only != RowQuery()
    if not is_narrowed and (
        (asked.numbers is not None and is_pinned)
        or (asked.sample is None and asked.outputs_of is None and request.trials == 1)
    ):
        return request
    _check(request)
    within = described = Selection()
    with db.read() as tx:
        if asked.outputs_of is not None:
            earlier = runs.get(tx, asked.outputs_of)
            request, within = _scoring_again(tx, request, earlier), earlier.selection
            described = structs.replace(within, outputs_of=earlier.id if earlier.task else within.outputs_of)
        source: DatasetVersion | blocks.Datasource
        if request.upload_id is None:
            source = numbered_version(tx, datasets.get(tx, request.dataset), request.dataset_version)
            request = structs.replace(request, dataset_version=source.number)
            spans = blocks.spans(tx, source.id, Selection())
        else:
            source, spans = blocks.datasource(tx, request.upload_id), blocks.upload_spans(tx, request.upload_id)
    wanted = Selection(asked.splits, numbers=asked.numbers)
    selections.size(structs.replace(wanted, rows=asked.rows), source.splits)
    if request.trials > 1 and any(span.origin.id_field and not span.origin.trial for span in spans):
        _check_ids((Rows.of([block]) for block in stored_blocks(db, spans, source.fields, ())), request.trials)
    unit = request.trial_of
    path = units.path_of(unit, source.fields) if unit and unit != INDEPENDENT else None
    stored = stored_blocks(db, blocks.narrowed(spans, within), source.fields, path.fields if path else ())
    numbers, ranks, start = [], [], 0
    met = _meeting(db, request, source, spans) if is_narrowed else None
    for rows in selections.selected(stored, within):
        if met is not None:
            rows, start = rows.take(np.flatnonzero(met[start : start + len(rows)])), start + len(rows)
        if not len(rows := rows.take(selections.indexes(rows, wanted))):
            continue
        numbers.append(rows.numbers)
        if asked.sample is None:
            ranks.append(rows.sources().numbers)
        else:
            cases = units.keys(rows, path, unit).to_pylist() if path and unit else rows.sources().ids
            ranks.append(selections.lots(cases, asked.seed))
    if not numbers and is_narrowed:
        raise InvalidInput("No row meets all that is asked for, so there is nothing to score.")
    if is_narrowed:
        described = structs.replace(described, rows=None, sample=None)
    if not numbers:
        raise InvalidInput(f"Run {asked.outputs_of} took none of the rows that are asked for. Ask for others.")
    kept = _lowest(np.concatenate(numbers), np.concatenate(ranks), asked.sample or asked.rows)
    if asked.sample or asked.rows or not described.sample:
        described = structs.replace(described, seed=asked.seed)
    if asked.sample or asked.rows:
        described = structs.replace(described, rows=asked.rows, sample=asked.sample)
    chosen = structs.replace(described, splits=asked.splits or described.splits, numbers=selections.packed(kept))
    return structs.replace(request, selection=chosen, only=RowQuery())


def _meeting(
    db: Database, request: RunRequest, source: DatasetVersion | blocks.Datasource, spans: list[blocks.Span]
) -> "Mask":
    """Which rows of the earlier run, or else of the source, meet the request's query."""
    from marksheet.service import filters
    from marksheet.service.views import RunView, VersionView

    only = request.only
    if request.selection.outputs_of is not None:
        earlier = RunView(db, request.selection.outputs_of)
        if earlier.run.status == "running":
            raise InvalidInput(f"Run {earlier.run.id} is still running, so its results may change. Wait for it.")
        return np.bincount(filters.in_run(earlier, only), minlength=earlier.size) > 0
    if only != RowQuery(failed=only.failed, where=only.where, slice=only.slice):
        raise InvalidInput(f"That query is about the rows of a run. Name the run with {remedy('outputs_of')}.")
    named = []
    if only.slice is not None:
        with db.read() as tx:
            dataset = datasets.get(tx, request.dataset)
            named = slices.of_dataset(tx, dataset.id)
            current = blocks.spans(tx, dataset.version.id, Selection()) if dataset.version else []
        if request.upload_id is not None and any(each.name == only.slice and not each.rule for each in named):
            if not dataset.version or current != spans:
                raise InvalidInput(
                    f"The slice {only.slice!r} lists rows of the stored dataset, and these rows differ from its "
                    f"current version. Import them first, and then run the dataset {dataset.name!r}."
                )
            source = dataset.version
    # A rule reads only the fields and the spans, which an upload has too.
    view = VersionView(db, cast(DatasetVersion, source), named, Selection(), source.rows, "these rows")
    view.spans = spans
    return filters.selected(view, only)


def _lowest(numbers: Indexes, ranks: Indexes, count: int | None) -> Indexes:
    """The trials of one case share a rank, and so are kept or left together."""
    if count is None:
        return numbers
    ordered = np.sort(ranks)
    highest = int(ordered[np.append(True, ordered[1:] != ordered[:-1])][:count][-1])
    return numbers[ranks <= highest]


def _check(request: RunRequest) -> None:
    asked = request.selection
    if asked.sample is not None and asked.sample < 1:
        raise InvalidInput(f"A sample must have 1 row or more, not {asked.sample}.")
    if asked.sample is not None and asked.rows is not None:
        raise InvalidInput(f"Take the first rows with {remedy('rows')} or a sample with {remedy('sample')}, not both.")


def _scoring_again(tx: Tx, request: RunRequest, earlier: Run) -> RunRequest:
    """The request on the version that holds an earlier run's outputs, with that run's unit of sampling."""
    given = {"new rows": request.upload_id, "a task": request.task, "a dataset's version": request.dataset_version}
    if extra := next((name for name, value in given.items() if value is not None), None):
        raise InvalidInput(f"{remedy('outputs_of')} scores what run {earlier.id} made, so it cannot take {extra}.")
    if request.dataset not in (earlier.dataset, earlier.dataset_id):
        raise InvalidInput(f"Run {earlier.id} is of the dataset {earlier.dataset!r}, not {shown(request.dataset)}.")
    is_unwritten = earlier.status != "completed" and runs.setting(tx, earlier.id)[1] == earlier.version_id
    if earlier.task and (earlier.task.status != "completed" or is_unwritten):
        advice = "Wait for it" if earlier.status == "running" else f"Finish it with {remedy('resume', earlier.id)}"
        raise InvalidInput(f"The task of run {earlier.id} has not completed, so its outputs are not stored. {advice}.")
    return structs.replace(request, dataset_version=earlier.version, trial_of=request.trial_of or earlier.trial_of)


def _check_ids(batches: Iterable[Rows], trials: int) -> None:
    ids = {id_ for rows in batches for id_ in rows.ids}
    suffixes = set(map(str, range(2, min(trials, MOST_TRIALS) + 1)))
    for id_ in sorted(each for each in ids if "#" in each):
        source, _, number = id_.rpartition("#")
        if number in suffixes and source in ids:
            raise InvalidInput(
                f"Trial {number} of the row {shown(source)} would have the id {shown(id_)}, which another row has. "
                f"Give the rows other ids, with {remedy('id_field')}."
            )


def with_trials(
    request: RunRequest, rows: int, spans: list[blocks.Span]
) -> tuple[Selection, list[blocks.Span], str | None]:
    """The selection, the spans and the unit of sampling of a settled request, whose version has so many `rows`."""
    selection, trials, trial_of = request.selection, request.trials, request.trial_of
    has_trials = any(span.origin.trial for span in spans)
    if trials == 1:
        return selection, spans, SOURCE_ROW if has_trials and trial_of is None else trial_of
    most = max(1, min(MOST_TRIALS, _MOST_ROWS // rows))
    if not 1 <= trials <= most:
        raise InvalidInput(f"The number of trials must be 1 to {most:,}, not {trials:,}.")
    if request.task is None:
        raise InvalidInput(
            f"{remedy('trials')} calls a task several times, and this run has none. If the rows are trials already, "
            f"name the field that those of one case share with {remedy('trial_of')}."
        )
    if has_trials:
        raise InvalidInput("This version holds trials already. Name the version that they were made of.")
    if trial_of == INDEPENDENT:
        raise InvalidInput(f"The trials of one row are not independent. Leave out {remedy('trial_of', INDEPENDENT)}.")
    if selection.numbers is not None:
        numbers = selections.unpacked(selection.numbers) + rows * np.arange(trials)[:, None]
        selection = structs.replace(selection, numbers=selections.packed(numbers.ravel()))
    return selection, blocks.repeated(spans, rows, trials), trial_of or SOURCE_ROW
