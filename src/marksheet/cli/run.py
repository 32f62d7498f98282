"""`marksheet run`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import structs

from marksheet.cli import junit, options, selecting
from marksheet.cli.cluster import cluster_option
from marksheet.cli.following import following
from marksheet.cli.output import write_json
from marksheet.cli.startup import reading_ahead
from marksheet.client import exports, scoring
from marksheet.client.drafts import link_specs
from marksheet.client.tasks import applications, parse_task
from marksheet.engine.processes import forkserver
from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.model.errors import InvalidInput, NotFound, shown
from marksheet.model.evaluators import Code
from marksheet.model.judges import Spending
from marksheet.model.queries import RowQuery
from marksheet.model.runs import Application, RunRequest

if TYPE_CHECKING:
    from marksheet.service import Service


@click.command()
@click.argument("data", required=False)
@click.option("--outputs-of", metavar="RUN", help="Score that run's rows and outputs, in place of DATA.")
@options.evaluators
@options.task
@click.option("--name", metavar="NAME", help="A name for the run.")
@click.option("--trials", metavar="N", type=click.IntRange(1, 2**62), help="Call the task N times for each row.")
@options.trial_of
@click.option("--dataset", metavar="NAME", help="Where to store the file. Default: by its name.")
@click.option("--dataset-version", metavar="N", type=int, help="A stored dataset's version. Default: the current one.")
@click.option(
    "--evaluator-version",
    "versions",
    metavar="NAME=VERSION",
    multiple=True,
    help="An evaluator's version, as in check=v1. Default: its latest.",
)
@click.option("--out", "-o", metavar="FILE", type=Path, help="Also write the results: .jsonl, .csv or .parquet.")
@click.option("--estimate", is_flag=True, help="Show the prompts, calls and cost. Call and store nothing.")
@click.option("--no-cache", is_flag=True, help="Call models and cached code again, whatever they gave before.")
@click.option("--until-decided", is_flag=True, help="Draw rows at random, and stop once the gates are settled.")
@click.option("--batch", is_flag=True, help="Call the models through their batch APIs: half price, within a day.")
@options.junit
@options.spending
@selecting.only
@options.rows
@click.option("--sample", metavar="N", type=click.IntRange(1, 2**62), help="Only N rows, drawn at random.")
@click.option(
    "--seed", metavar="S", type=click.IntRange(0, 2**62), default=0, help="What decides the draw. Default: 0."
)
@options.file
@options.as_json
@cluster_option
@options.url
def run(
    data: str | None,
    outputs_of: str | None,
    expressions: tuple[str, ...],
    config: Path | None,
    task: str | None,
    output_field: str | None,
    concurrency: int | None,
    name: str | None,
    trials: int | None,
    trial_of: str | None,
    dataset: str | None,
    dataset_version: int | None,
    versions: tuple[str, ...],
    out: Path | None,
    estimate: bool,
    no_cache: bool,
    batch: bool,
    until_decided: bool,
    junit_file: Path | None,
    max_cost: float | None,
    max_calls: int | None,
    only: RowQuery,
    splits: tuple[str, ...],
    rows: int | None,
    sample: int | None,
    seed: int,
    as_json: bool,
    cluster: str | None,
    url: str | None,
    **reading: Any,
) -> None:
    """Score a file, - for standard input, or a stored dataset.

    With no evaluator named, the dataset's attached evaluators run. The exit status is 1 if a gate of the config fails.

    \b
    marksheet run answers.jsonl -e 'length text=@response' -e checks.py
    marksheet run questions.jsonl --task app.py:answer -c marksheet.toml
    marksheet run questions.jsonl --task 'generate model=openai/gpt-5-mini prompt="Answer: {question}"'
    """
    if (data is None) == (outputs_of is None):
        raise click.UsageError("Give either DATA, which is a file or a stored dataset, or --outputs-of RUN.")
    settings = options.configured(expressions, config)
    forkserver.warm(pandas=any(draft.code for draft in settings.drafts))
    if junit_file:
        if not settings.gates:
            raise InvalidInput("--junit writes the checks of gates. Give -c a config with [[gate]] tables.")
        junit.check_target(junit_file)
    is_file = data is not None and scoring.is_file(data)
    file = options.import_options(data or "", **reading)
    with (
        reading_ahead(url, file.read) as begun,
        following(url, as_json, settings.gates, junit_file, cluster) as (service, bars),
    ):
        earlier = None if outputs_of is None else service.runs.get(outputs_of)
        if earlier:
            data, settings = earlier.dataset, structs.replace(settings, task=None)
        data = data or ""
        if not is_file:
            _check_stored(service, data, file, dataset)
        if out:
            _check_out(out, data)
        tasks = applications(settings.task if task is None else parse_task(task), output_field, concurrency)
        request = RunRequest(
            dataset=(dataset or scoring.dataset_name(data)) if is_file else data,
            evaluators=link_specs(service, settings.drafts),
            dataset_version=dataset_version,
            evaluator_versions=_evaluator_versions(versions),
            selection=structs.replace(
                options.selection(splits, rows), sample=sample, seed=seed, outputs_of=earlier.id if earlier else None
            ),
            name=name,
            spending=Spending(not no_cache, max_cost, max_calls, batch),
            trial_of=trial_of,
            only=only,
        )
        request = settings.completed(request, trials, bool(tasks), until_decided)
        if settings.gates:
            service.analysis.check_gates(settings.gates, _evaluator_names(service, request), request.dataset)
        if estimate and any(isinstance(each.code, Code) for each in tasks.values()):
            raise InvalidInput("--estimate needs the outputs, which the task has yet to make. Try --rows 5 instead.")
        if is_file:
            request = structs.replace(request, upload_id=scoring.upload(service, file, bars, begun).id)
        if estimate:
            bars.clear()
            return _estimate(service, request, tasks, as_json)
        finished = scoring.follow(service, scoring.start(service, request, tasks), bars)
        if out:
            exports.write_runs(service, finished, out)
    return None


def _evaluator_versions(pairs: tuple[str, ...]) -> dict[str, str]:
    versions: dict[str, str] = {}
    for pair in pairs:
        name, _, version = pair.partition("=")
        if not version or versions.setdefault(name, version) != version:
            raise InvalidInput(f"--evaluator-version {shown(pair)}: give one version for an evaluator, as in check=v1.")
    return versions


def _evaluator_names(service: "Service", request: RunRequest) -> list[str]:
    try:
        named = [one.name for one in request.evaluators]
        return named or [one.name for one in service.links.list(request.dataset) if not one.on_request]
    except NotFound:
        return []


def _estimate(service: "Service", request: RunRequest, tasks: dict[str, Application], as_json: bool) -> None:
    if len(tasks) > 1:
        found = service.variants.estimate(request, tasks)
        if as_json:
            return write_json([{"name": name, "evaluators": steps} for name, steps in found.items()])
        from marksheet.cli.views import variants

        return variants.estimates(found)
    estimates = service.judges.estimate(scoring.with_task(request, tasks))
    if as_json:
        return write_json({"evaluators": estimates})
    from marksheet.cli.views import judges

    return judges.estimates(estimates)


def _check_stored(service: "Service", data: str, file: ImportOptions, dataset: str | None) -> None:
    scoring.stored_dataset(service, data)
    if dataset or file != ImportOptions(ReadOptions(file.read.filename)):
        raise InvalidInput(f"{shown(data)} is a stored dataset. --dataset, --id and the file options are for files.")


def _check_out(out: Path, data: str) -> None:
    if str(out) == "-":
        raise InvalidInput("--out -: the report goes to standard output. Name a file, or use `marksheet export RUN -`.")
    if out.exists() and os.path.exists(data) and out.samefile(data):
        raise InvalidInput(f"--out {out}: that is the file being scored. Choose another name.")
    exports.check_results(out)
