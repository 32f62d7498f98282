"""Moves the fields that a run's task wrote from its pieces to the dataset version that its evaluators score."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import pieces, selection
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.engine.ingest import reaches
from marksheet.engine.ingest.extending import extend
from marksheet.engine.ingest.outdating import read_by
from marksheet.evaluators.kinds import Kind
from marksheet.evaluators.results import Results
from marksheet.model.datasets import LATENCY, Selection
from marksheet.model.runs import Execution, Run
from marksheet.store import blocks, datasets, leases, results, runs, traffic
from marksheet.store.database import Database
from marksheet.store.reading import result_tables, stored_blocks

_decode = msgspec.json.Decoder().decode


def store_outputs(
    db: Database, lease: leases.Lease, run: Run, task: Execution, input_version_id: int, kind: Kind[Any]
) -> int | None:
    """Returns the id of the version that has the outputs of the completed `task`, unless the lease is lost."""
    # A task's outputs are only ever added to, so a version that has as many has the same.
    if run.version_id != input_version_id and _count(db, run) == task.summary.scored:
        return run.version_id
    with db.read() as tx:
        version = datasets.version(tx, input_version_id)
        sizes = {span.first: span.size for span in blocks.spans(tx, version.id, run.selection)}
        stale = written_by_tasks(blocks.spans(tx, version.id, Selection()), _field(kind))
    fields = written(db, run, task, kind)

    def additions(span: blocks.Span, rows: Rows) -> Iterator[dict[str, Any]]:
        chosen = set(selection.indexes(rows, run.selection)[: sizes.get(span.first, 0)].tolist())
        return (next(fields) if index in chosen else {} for index in range(len(rows)))

    replaced = tuple(dict.fromkeys([*names(kind), *stale]))
    given = tuple(name for name in read_by(kind, task, version.fields) if name not in replaced[1:])
    within = reaches.within(kind, task.mapping, version.fields)
    source = extend(db, version, f"the outputs of run {run.id}", replaced, additions, made_from=given, within=within)
    with db.write() as tx:
        if not leases.renew(tx, lease):
            blocks.release(tx, [source.id])
            return None
        current = datasets.get(tx, run.dataset_id).version
        published = datasets.add_version(tx, run.dataset_id, source, None)
        if datasets.is_corrected(tx, version):
            datasets.set_edit_of(tx, published, version)
        stands_for_all = task.summary.done == version.rows and run.group_id is None
        # Traces join the current version, which must go on telling what production did.
        stands_for_all = stands_for_all and not traffic.is_traffic(tx, run.dataset_id)
        # A dataset that has moved on stays where it is. The version that trials read was never current.
        if stands_for_all and current and current.id in (input_version_id, run.version_id):
            datasets.update(tx, run.dataset_id, current_version=published.number)
        runs.update(tx, run.id, version_id=published.id)
        results.drop_columns(tx, task.id, {pieces.OUTPUT, pieces.BESIDE})
        return published.id


def missing(db: Database, run: Run) -> Iterator[pa.Table]:
    """Errors for the rows that have no output, of a run that scores another's outputs."""
    with db.read() as tx:
        fields, spans = datasets.version(tx, run.version_id).fields, blocks.spans(tx, run.version_id, run.selection)
    for span, rows in zip(spans, selection.selected(stored_blocks(db, spans, fields, [LATENCY]), run.selection)):
        if len(gaps := np.flatnonzero([latency is ABSENT for latency in rows.values(LATENCY)])):
            errors = Results(len(gaps))
            for index in range(len(gaps)):
                errors.fail(index, f"The task gave no output for this row in run {run.selection.outputs_of}.")
            yield errors.table(gaps + span.start, rows.take(gaps).id_array)


def names(kind: Kind[Any]) -> tuple[str, ...]:
    """The fields that a task writes."""
    return _field(kind), *kind.beside(), LATENCY


def _field(kind: Kind[Any]) -> str:
    calling = kind.calling()
    assert calling
    return calling.field


def written_by_tasks(spans: list[blocks.Span], field: str) -> list[str]:
    """What earlier tasks wrote together with this field. It describes their outputs, and so goes when those do."""
    layers = (names for span in spans for _, names in span.layers if field in names and LATENCY in names)
    return list(dict.fromkeys(name for names in layers for name in names))


def written(db: Database, run: Run, task: Execution, kind: Kind[Any]) -> Iterator[dict[str, Any]]:
    """The fields of each selected row, if it has any. Those from before a retry have moved to the run's version."""
    fields, parts = (_field(kind), *kind.beside()), ("position", "error", pieces.OUTPUT, pieces.BESIDE, LATENCY)
    tables = result_tables(db, task.id, parts)
    stored = (row for table in tables for row in zip(*(table[part].to_pylist() for part in parts)))
    row = next(stored, None)
    for position, earlier in enumerate(_values(db, run, fields)):
        if row is None or row[0] != position:
            yield {}
            continue
        (_, error, output, others, latency), row = row, next(stored, None)
        if error is not None:
            yield {}
        elif output is None:
            yield {**dict(zip(fields, earlier)), LATENCY: latency}
        else:
            yield {fields[0]: _decode(output), **(_decode(others) if others else {}), LATENCY: latency}


def _values(db: Database, run: Run, names: tuple[str, ...], missing: Any = None) -> Iterator[tuple[Any, ...]]:
    with db.read() as tx:
        fields, spans = datasets.version(tx, run.version_id).fields, blocks.spans(tx, run.version_id, run.selection)
    for rows in selection.selected(stored_blocks(db, spans, fields, names), run.selection):
        yield from zip(*(rows.values(name, missing) for name in names))


def _count(db: Database, run: Run) -> int:
    """A row with an output has the field of its latency, which is null if the output came from a batch."""
    return sum(latency is not ABSENT for (latency,) in _values(db, run, (LATENCY,), ABSENT))
