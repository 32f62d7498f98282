"""What it takes to tell who is right in a dispute: the row, and the evaluator's reasons."""

from typing import Any

import numpy as np
from msgspec import structs

from marksheet.model.analysis import Dispute
from marksheet.model.runs import Series
from marksheet.service.subjects import Subject
from marksheet.service.views import RunView
from marksheet.store import results


def explained(view: RunView, subject: Subject, series: Series, disputes: list[Dispute]) -> list[Dispute]:
    """Each row has first the fields that the evaluator read."""
    if not disputes:
        return []
    positions = np.sort([each.position for each in disputes])
    with view.db.read() as tx:
        given = results.at(tx, series.execution_id, positions, series.key)
    found: dict[int, dict[str, Any]] = {}
    fields: dict[int, list[str]] = {}
    for places, rows in view.rows_at(positions):
        for place, row, inputs in zip(places, rows.objects(), subject.inputs(rows)):
            read = {name for each in inputs.values() for name in each.fields}
            fields[place] = [name for name in row if name in read]
            found[place] = dict.fromkeys(fields[place]) | row
    return [
        structs.replace(
            each, rationale=given[each.position].rationale, row=found[each.position], read=fields[each.position]
        )
        for each in disputes
    ]
