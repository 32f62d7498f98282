"""Which rows a judge may learn from, and so which rows cannot measure it.

Examples are chosen for being mistakes, so leaving out only them would flatter the judge. A dataset's cases are
therefore split by lot, whether labelled or not, and all of one part are set aside. The lot depends on nothing but the
case, so every later drawing splits alike.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from marksheet.datasets.rows import Rows
from marksheet.evaluators import shown
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Definition, Judge
from marksheet.model.examples import Lesson
from marksheet.model.runs import INDEPENDENT
from marksheet.service.views import RunView
from marksheet.stats.scores import Floats, Mask
from marksheet.store import units

LEARNING_SHARE = 1 / 3


def cases(view: RunView, trial_of: str | None) -> list[str]:
    """The case of each position. Where the rows do not all have the field, it is the row that a trial repeats."""
    if trial_of not in (None, INDEPENDENT):
        with suppress(InvalidInput):
            if found := units.of_run(view.db, view.run, trial_of):
                return list(map(found.keys.to_pylist().__getitem__, found.units.tolist()))
    return [id_ for rows in view.batches(()) for id_ in rows.sources().ids]


def lots(keys: Sequence[str]) -> Floats:
    """A number from 0 to 1 for each case, unrelated to the lots by which runs draw samples."""
    digests = b"".join(hashlib.blake2b(key.encode(), digest_size=4, person=b"examples").digest() for key in keys)
    return np.frombuffer(digests, ">u4").astype(np.float64) / 2**32


def digests(rows: Rows, fields: Sequence[str]) -> Iterator[tuple[str, str]]:
    return zip(rows.ids, (shown.digest(row, fields) for row in rows.objects()))


def _studied(view: RunView, lesson: Lesson) -> Mask:
    """The lesson's own rows: by id, and by content those that now have another id or are in another dataset."""
    here = [each for rows in view.batches(None) for each in digests(rows, lesson.fields)]
    in_place = lesson.rows.items() & set(here)
    moved = {digest for _, digest in lesson.rows.items() - in_place}
    ids = lesson.rows.keys() if lesson.dataset_id == view.run.dataset_id else {id_ for id_, _ in in_place}
    return np.array([id_ in ids or digest in moved for id_, digest in here], np.bool_)


def set_aside(view: RunView, definition: Definition | None) -> Mask:
    """The positions that do not count toward this evaluator's agreement or corrected rate."""
    found = np.zeros(view.size, np.bool_)
    if not isinstance(definition, Judge) or not definition.examples:
        return found
    for lesson in definition.lessons or ():
        studied, keys = _studied(view, lesson), cases(view, lesson.trial_of)
        for grouping in (np.array(keys, object), view.units()):
            if grouping is not None:
                taken = set(grouping[studied].tolist())
                found |= np.array([each in taken for each in grouping.tolist()], np.bool_)
        if lesson.dataset_id == view.run.dataset_id:
            found |= lots(keys) < LEARNING_SHARE
    return found
