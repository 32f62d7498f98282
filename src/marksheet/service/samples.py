"""The random sample of the rows of a series that people label."""

from collections.abc import Collection

import numpy as np

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.model.labels import Held
from marksheet.model.runs import Series
from marksheet.service.subjects import Subject
from marksheet.service.views import RunView, indexes_in
from marksheet.stats.agreement import carried_sample
from marksheet.stats.scores import Scores
from marksheet.store import labels, results
from marksheet.store.database import Database

COLUMNS = ("position", "id", "score", "label")


def _answered(scores: Scores) -> Indexes:
    return np.flatnonzero(scores.scored)


def indexes(ids: Collection[str], scores: Scores) -> dict[int, str]:
    """Those of some ids that have a result, by its index."""
    found = dict(zip(indexes_in(arrays.texts(list(ids)), scores.table["id"]).tolist(), ids)) if ids else {}
    found.pop(-1, None)
    return found


def ids_at(db: Database, series: Series, positions: list[int]) -> list[str]:
    with db.read() as tx:
        found = results.at(tx, series.execution_id, np.array(positions, np.int64), series.key)
    return [found[position].id for position in positions]


def drawn(subject: Subject, held: Held, view: RunView, series: Series) -> list[int]:
    """The positions of the sample of a series, in the order to label them.

    One that has drawn none takes over that of another run of its question, if the labels given there all hold here.
    """
    with subject.db.read() as tx:
        others = labels.sampled(tx, subject.question.dataset_id, subject.questions, series.key)
    if own := next((each for each in others if each.id == series.execution_id), None):
        return own.sample
    if not held.given or not others or series.status != "completed":
        return []
    now = view.scores(series, COLUMNS)
    for other in reversed(others):
        source = RunView(subject.db, other.run_id)
        (theirs,) = (each for each in source.run.series if (each.execution_id, each.key) == (other.id, series.key))
        then = source.scores(theirs, COLUMNS)
        sample = np.searchsorted(then.position, other.sample)
        given = Subject.of(subject.db, other.id, series.key).held().given
        labelled = given.keys() & set(map(then.id_at, sample.tolist()))
        if labelled and labelled <= held.given.keys():
            places = indexes_in(then.table["id"], now.table["id"])
            carried = carried_sample(places[sample], places[_answered(then)], _answered(now), series.execution_id)
            return list(now.position[carried].tolist())
    return []


def extended(sample: list[int], scores: Scores, size: int) -> list[int]:
    free = np.setdiff1d(scores.position[_answered(scores)], sample)
    more = np.random.default_rng().choice(free, min(max(size - len(sample), 0), len(free)), replace=False)
    return [*sample, *more.tolist()]
