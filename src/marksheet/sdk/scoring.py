"""`marksheet.run`, the short way."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from msgspec import structs

from marksheet.client import scoring
from marksheet.client.drafts import link_specs
from marksheet.client.tasks import applications
from marksheet.engine.processes import forkserver
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Spending
from marksheet.model.queries import RowQuery
from marksheet.model.runs import RunRequest
from marksheet.sdk import specs, uploads
from marksheet.sdk.arguments import at_least_one, checks_arguments
from marksheet.sdk.connection import current
from marksheet.sdk.datasets import Dataset
from marksheet.sdk.evaluators import Evaluator, selection
from marksheet.sdk.live import Holder
from marksheet.sdk.runs import Run
from marksheet.sdk.variants import Variants

UNNAMED = "dataframe"


@checks_arguments
def run(
    data: Dataset | Run | uploads.Data,
    evaluators: specs.Described | Iterable[specs.Described] | None = None,
    *,
    task: specs.DescribedTask | None = None,
    output_field: str | None = None,
    concurrency: int | None = None,
    name: str | None = None,
    dataset: str | None = None,
    dataset_version: int | None = None,
    evaluator_versions: Mapping[str, str] | None = None,
    id_field: str | None = None,
    trial_of: str | None = None,
    split: str | None = None,
    failed: str | None = None,
    where: str | None = None,
    slice: str | None = None,
    num_rows: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    trials: int | None = None,
    until_decided: bool = False,
    sync: bool = True,
    cache: bool = True,
    max_cost: float | None = None,
    max_calls: int | None = None,
    batch: bool = False,
    **file: Unpack[uploads.FileOptions],
) -> Run | Any:  # Several variants give `Variants`. Naming it would fail the type check of every ordinary call.
    """Score `data` and store the results, as the command `marksheet run` does.

    `data` is a DataFrame, a list of dicts or a file's path, which becomes the current version of `dataset`, or it
    is a stored dataset or its name. Ids come from `id_field`, else a unique field `id`, else the row numbers.
    A frame from `get_dataframe` keeps its ids. A file takes `format`, `encoding`, `delimiter`, `sheet`,
    `header_row`, `types`, `decimal` and `rows_at`, as the command does. Given an earlier `Run`, its rows and outputs
    are scored again, or only those that `failed` an evaluator. `where` (a rule) and `slice` also select rows.
    `sample` takes so many rows at random, which `seed` decides.

    `evaluators` is one or a list of: any callable; a string as `-e` takes it; a TOML config's path; a dict with a
    config's keys; an `Evaluator`. Without it, those attached to the dataset run.

    `dataset_version` is the number of a stored dataset's version, and `evaluator_versions` names evaluators' versions,
    as in `{"check": "v1"}`. By default the current ones run.

    `task` is your application: any callable, plain or async; a string as `--task` takes it; or a dict with the keys
    of a config's `[task]`. It is called on each row first, `concurrency` calls at a time, and what it returns is
    stored in `output_field` for the evaluators to score. `marksheet.generate` makes a task of prompts and models.
    Each prompt by each model is a run, and several are returned as `Variants`.

    Rows that share a value of the field `trial_of` are trials of one case, and every interval, comparison and gate
    counts cases. "none" says that the rows are independent. `trials` calls the task so often for each row.

    With `until_decided`, rows are taken in the random order of `seed`, and the run stops once the gates of the configs
    among `evaluators` are settled. Its status is then "decided", and `resume` scores the rest.

    A callable gives what it would return if you called it now. The run's `caveats` say what that gave up, if anything.
    With `sync=False` or on a server its source must be stored, and it is refused unless that is all of it.

    The call waits, and raises `JobFailedException` or `JobCancelledException` unless the run completes. With
    `sync=False` it returns once the data is stored, and the work goes on after this process exits. Judges reuse
    cached verdicts unless `cache` is off, and stop at either cap. With `batch`, calls cost half and may take a day.

    >>> marksheet.run("answers.jsonl", ["exact_match actual=@response expected=@reference", my_check]).summary()
    """
    if evaluators == []:
        raise InvalidInput("evaluators is empty. Name one, as in 'exact_match', or pass None for those attached.")
    described: list[Any] = [] if evaluators is None else evaluators if isinstance(evaluators, list) else [evaluators]
    rows = structs.replace(selection(split, num_rows), sample=at_least_one("sample", sample), seed=seed)
    if isinstance(data, Run):
        rows, data = structs.replace(rows, outputs_of=data.uid), Dataset._at(data._connection, data._record.dataset_id)
    if sync:
        forkserver.warm(pandas=any(not isinstance(one, str) or ".py" in one for one in described))
    connection = data._connection if isinstance(data, Dataset) else current()
    service = connection.service

    if isinstance(data, str) and not scoring.is_file(uploads.filename(data)):
        data = Dataset._at(connection, scoring.stored_dataset(service, data).id)
    target: int | str
    if isinstance(data, Dataset):
        if dataset is not None or id_field is not None or any(value is not None for value in file.values()):
            raise InvalidInput("dataset, id_field and file options are for new rows, and data is a stored dataset.")
        target = data.uid
    elif dataset is not None:
        target = dataset
    else:
        target = scoring.dataset_name(os.fspath(data)) if isinstance(data, str | os.PathLike) else UNNAMED

    # An evaluator of this very dataset runs as it is. One of another dataset is shared with it.
    attached = [one for one in described if isinstance(one, Evaluator) and _belongs(one, target)]
    link_ids = tuple(one._uid_in(connection) for one in attached)
    holder = Holder(connection, sync)
    config = specs.configured(connection, [one for one in described if one not in attached], holder.capture)
    declared = link_specs(service, config.drafts)
    for draft, spec in zip(config.drafts, declared):
        holder.evaluator(draft, spec)
    chosen = (None if rows.outputs_of else config.task) if task is None else specs.task(task, holder.capture)
    tasks = applications(chosen, output_field, at_least_one("concurrency", concurrency))
    if chosen and not chosen.generations:
        holder.task(chosen.call, tasks[""], bool(concurrency or chosen.concurrency))
    upload_id = None if isinstance(data, Dataset) else uploads.upload(service, data, file, id_field=id_field).id
    request = RunRequest(
        target,
        upload_id,
        declared,
        link_ids,
        dataset_version=dataset_version,
        evaluator_versions=dict(evaluator_versions or {}),
        selection=rows,
        name=name,
        background=not sync,
        spending=Spending(cache, max_cost, max_calls, batch),
        trial_of=trial_of,
        only=RowQuery(failed=failed, where=where, slice=slice),
    )
    request = config.completed(request, at_least_one("trials", trials), bool(tasks), until_decided)
    runs = [Run._at(connection, each.id) for each in scoring.start(holder.service, request, tasks)]
    started = runs[0] if len(runs) == 1 else Variants(runs)
    return started.wait() if sync else started


def _belongs(evaluator: Evaluator, dataset: int | str) -> bool:
    own = evaluator._service.datasets.get(evaluator._link.dataset_id)
    return dataset in (own.id, own.name)
