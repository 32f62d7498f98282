"""Use cases of ground truth."""

import math
from itertools import starmap

from marksheet.datasets.rows import ABSENT
from marksheet.model.benchmarks import Criteria, Label
from marksheet.model.catalog import PAGE, Member, MemberPage, check_page
from marksheet.model.datasets import DatasetVersion
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.names import check_identifier
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.datasets import numbered_version
from marksheet.service.slices import check_known, values_by_id
from marksheet.store import benchmarks, datasets
from marksheet.store import labels as stored


def _checked(id_: str, label: Label, criteria: Criteria | None) -> Label:
    if criteria is None:
        if not isinstance(label, str | int | float) or (isinstance(label, float) and not math.isfinite(label)):
            raise InvalidInput(f"The label of {shown(id_)} is {shown(label)}. Give a text, a number or a boolean.")
        return label
    valid = criteria.true_labels
    if isinstance(label, str) and label in valid:
        return label
    for name, value in valid.items():
        if label in (value, str(value)):
            return name
    raise InvalidInput(
        f"The label of {shown(id_)} is {shown(label)}, which the criteria {criteria.name!r} lacks. "
        f"{choices(str(label), [f'{name} ({value})' for name, value in valid.items()])}"
    )


class Labels(Facet):
    @needs("member")
    def add(self, dataset: Ref, name: str, labels: dict[str, Label], version: int | None = None) -> int:
        """Store ground truth for the evaluator or criteria of this name, by datapoint id. Returns how many.

        The labels are for the datapoints as one version has them, by default the current one.
        """
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
            criteria = benchmarks.criteria_by_key(tx, found.id).get(check_identifier(name))
            chosen = numbered_version(tx, found, version)
        checked = {id_: _checked(id_, label, criteria) for id_, label in labels.items()}
        digests = stored.digests(self._db, chosen, checked)
        check_known(checked, digests, found.name)
        if checked:
            with self._db.write() as tx:
                datasets.get(tx, found.id)
                stored.put(tx, chosen, name, checked, digests, self._context.user_id)
        return len(checked)

    @needs("viewer")
    def get(self, dataset: Ref, name: str, version: int | None = None) -> dict[str, Label]:
        """Ground truth by datapoint id. A label does not carry over to a datapoint that has changed."""
        chosen = self._version(dataset, version)
        return stored.valid_for(self._db, chosen, name) if chosen else {}

    @needs("viewer")
    def page(
        self, dataset: Ref, name: str, version: int | None = None, start: int = 0, first: int = PAGE
    ) -> MemberPage:
        """The same ground truth, from a position on."""
        check_page(first, start)
        chosen = self._version(dataset, version)
        valid = stored.valid_from(self._db, chosen, name, start, first + 1) if chosen else ()
        return MemberPage.of(starmap(Member, valid), first)

    def _version(self, dataset: Ref, number: int | None) -> DatasetVersion | None:
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
            return numbered_version(tx, found, number) if found.version else None

    @needs("member")
    def from_field(self, dataset: Ref, name: str, path: str, version: int | None = None) -> int:
        """Store a field's values as ground truth. Rows where it is empty get none."""
        with self._db.read() as tx:
            chosen = numbered_version(tx, datasets.get(tx, dataset), version)
        given = {id_: value for id_, value in values_by_id(self._db, chosen, path) if value not in (None, "", ABSENT)}
        if not given:
            raise InvalidInput(f"No row has a value at {shown(path)}. {choices(path, chosen.fields)}")
        return self.add(dataset, name, given, chosen.number)
