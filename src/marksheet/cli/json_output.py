"""What `--json` prints. Scripts depend on these keys, so they are spelled out rather than taken from the model."""

from typing import Any

from msgspec import structs

from marksheet.model.benchmarks import Benchmark, Criteria, Slice
from marksheet.model.datasets import Dataset, DatasetVersion
from marksheet.model.evaluators import Evaluator, EvaluatorVersion
from marksheet.model.links import Link
from marksheet.model.runs import Execution, Run
from marksheet.model.summaries import common_errors, entries

Shape = dict[str, Any]


def run(run: Run, logs: dict[int, str] | None = None) -> Shape:
    return {
        "run": run.id,
        "name": run.name,
        "status": run.status,
        "reason": run.reason,
        "dataset": run.dataset,
        "version": run.version,
        "rows": run.rows,
        "sample": run.selection.sample and {"size": run.selection.sample, "seed": run.selection.seed},
        "outputs_of": run.selection.outputs_of,
        "trial_of": run.trial_of,
        **({"group": run.group_id} if run.group_id else {}),
        "created_at": run.created_at,
        "finished_at": run.finished_at,
        "task": run.task and _task(run.task) | ({"logs": logs[run.task.id]} if logs else {}),
        "evaluators": [shape for step in run.executions for shape in _series(step, logs)],
        **({"saved": run.saving} if run.saving else {}),
    }


def _task(task: Execution) -> Shape:
    summary = task.summary
    return {
        "status": task.status,
        "reason": task.reason,
        "errors": summary.errors,
        "common_errors": common_errors(task),
        "outputs": summary.scored,
        "cached": summary.cached,
        **({"usage": structs.asdict(task.usage) | {"cost": task.usage.cost}} if task.usage else {}),
        "latency": {
            "median": summary.latency and summary.latency.median,
            "p95": summary.latency and summary.latency.p95,
            "mean": summary.mean,
            "ci": summary.ci,
            "distribution": summary.distribution,
        },
    }


def _series(step: Execution, logs: dict[int, str] | None) -> list[Shape]:
    """What the step printed goes with its first series."""
    return [
        structs.asdict(entry) | ({"logs": "" if number else logs[step.id]} if logs else {})
        for number, entry in enumerate(entries([step]))
    ]


def dataset(dataset: Dataset) -> Shape:
    empty: Shape = {"version": None, "rows": 0, "fields": {}, "splits": {}, "source": None}
    current = dataset_version(dataset.version) if dataset.version else empty
    return {"name": dataset.name, "description": dataset.description, **current, "created_at": dataset.created_at}


def dataset_version(version: DatasetVersion) -> Shape:
    return {
        "version": version.number,
        "rows": version.rows,
        "fields": field_types(version),
        "splits": version.splits,
        "created_at": version.created_at,
        "source": version.source,
    }


def field_types(version: DatasetVersion) -> dict[str, list[str]]:
    """What each field holds, in a user's words."""
    words = {"int": "integer", "long": "integer", "huge": "integer", "bool": "boolean", "gap": "missing"}
    return {name: sorted({words.get(kind, kind) for kind in field.kinds}) for name, field in version.fields.items()}


def evaluator(evaluator: Evaluator) -> Shape:
    return {
        "name": evaluator.name,
        "kind": evaluator.kind,
        "description": evaluator.description,
        "input_schema": evaluator.input_schema,
        "output": evaluator.output,
    }


def link(link: Link) -> Shape:
    return {
        **evaluator(link.evaluator),
        "name": link.name,
        "evaluator": link.evaluator.name,
        "description": link.description,
        "output": link.output,
        "paths": link.mapping.path_mapping,
        "literals": link.mapping.literal_mapping,
        "defaulted": link.mapping.defaulted or (),
        "on_request": link.on_request,
    }


def evaluator_version(version: EvaluatorVersion) -> Shape:
    return {
        "name": version.name,
        "created_at": version.created_at,
        "code": version.definition,
        "grants": version.grants,
    }


def slice_(slice_: Slice, ids: int | None) -> Shape:
    return {"name": slice_.name, "description": slice_.description, "rule": slice_.rule, "ids": ids}


def benchmark(benchmark: Benchmark, dataset: Dataset, criteria: list[Criteria]) -> Shape:
    return {
        "benchmark": benchmark.id,
        "name": benchmark.name,
        "description": benchmark.description,
        "dataset": dataset.name,
        "criteria": [{"name": one.name, "evaluator": one.key, "labels": one.label_map} for one in criteria],
    }
