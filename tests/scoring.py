"""Short ways to put rows and evaluators through a service."""

import io
import json
import textwrap

import sqlalchemy as sa

from marksheet.datasets.rows import Rows
from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.model.evaluators import Builtin, Code
from marksheet.model.links import InputMapping, LinkSpec
from marksheet.model.runs import RunRequest
from marksheet.store import tables


def upload(service, rows, **options):
    data = "".join(json.dumps(row) + "\n" for row in rows).encode()
    return service.datasets.upload(io.BytesIO(data), ImportOptions(ReadOptions("rows.jsonl"), **options))


def publish(service, rows, name="data", append=False, **options):
    return service.datasets.publish(upload(service, rows, **options).id, name, append)


def stored_rows(service, name="data", **options):
    return Rows.of(list(service.datasets.blocks(name, **options)))


def code(source, name="check", output=None, paths=None, literals=None, **settings):
    mapping = InputMapping(literals or {}, paths or {})
    return LinkSpec(name, Code(textwrap.dedent(source), **settings), mapping, output)


def builtin(use, name=None, output=None, literals=None, **paths):
    return LinkSpec(name or use, Builtin(use), InputMapping(literals or {}, paths), output)


def finish(service, run):
    while run.status == "running":
        run = service.runs.get(run.id, wait=5)
    return run


def score(service, rows, *specs, **options):
    """Run evaluators on rows. Returns the run, and its results as records."""
    request = RunRequest("data", None if rows is None else upload(service, rows).id, specs, **options)
    run = finish(service, service.runs.start(request))
    return run, records(service, run)


def records(service, run):
    return [record for table in service.runs.results(run.id) for record in table.to_pylist()]


def column(results, name):
    return [result[name] for result in results]


def counts(service):
    """How many rows each table has, apart from the built-ins."""
    with service._context.db.read() as tx:
        found = {t.name: tx.scalar(sa.select(sa.func.count()).select_from(t)) for t in tables.metadata.sorted_tables}
    found["evaluators"] -= found.pop("builtin_evaluators")
    return {name: count for name, count in found.items() if count}
