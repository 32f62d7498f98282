"""Use cases of slices."""

import builtins
from collections.abc import Collection, Container, Iterator
from itertools import islice, starmap
from typing import Any

from marksheet.datasets.rows import Rows
from marksheet.evaluators import paths, rules
from marksheet.model.benchmarks import Rule, Slice
from marksheet.model.catalog import PAGE, Member, MemberPage, check_page
from marksheet.model.datasets import DatasetVersion, Selection
from marksheet.model.errors import Conflict, InvalidInput, NotFound, choices, shown
from marksheet.model.names import check_name
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.datasets import current_version
from marksheet.store import blocks, datasets, slices
from marksheet.store.database import Database, Tx
from marksheet.store.reading import rows_by_id, stored_blocks


def check_known(ids: Collection[str], known: Container[str], dataset: str) -> None:
    if unknown := [id_ for id_ in ids if id_ not in known]:
        others = f", nor {len(unknown) - 1} more of the ids given" if len(unknown) > 1 else ""
        raise InvalidInput(f"The dataset {dataset!r} has no datapoint {shown(unknown[0])}{others}. Check the ids.")


def _find(tx: Tx, dataset: Ref, ref: Ref) -> Slice:
    every = slices.of_dataset(tx, datasets.get(tx, dataset).id)
    if (found := next((each for each in every if ref in (each.id, each.name)), None)) is None:
        raise NotFound(f"The dataset has no slice {shown(ref)}. {choices(str(ref), [each.name for each in every])}")
    return found


def _listed(tx: Tx, slice_id: int) -> set[str]:
    if (found := slices.get(tx, slice_id)).rule:
        raise InvalidInput(f"The slice {found.name!r} has a rule, which decides its rows. Make another for chosen ids.")
    return set(slices.members(tx, slice_id).to_pylist())


def values_by_id(db: Database, version: DatasetVersion, text: str, start: int = 0) -> Iterator[tuple[str, Any]]:
    """From the position `start` on."""
    path = paths.parse(text, version.fields)
    with db.read() as tx:
        spans = [span for span in blocks.spans(tx, version.id, Selection()) if span.start + span.size > start]
    for span, block in zip(spans, stored_blocks(db, spans, version.fields, path.fields)):
        yield from islice(zip((rows := Rows.of([block])).ids, path.values(rows)), max(start - span.start, 0), None)


class Slices(Facet):
    @needs("member")
    def create(
        self,
        dataset: Ref,
        name: str,
        description: str = "",
        rule: Rule | None = None,
        ids: builtins.list[str] | None = None,
    ) -> Slice:
        """Make a slice, of the rows that meet a rule, or else of those with these ids."""
        if rule and ids:
            raise InvalidInput("A slice takes a rule or ids, not both.")
        known = self._known(dataset, ids) if ids else None
        with self._db.write() as tx:
            found = datasets.get(tx, dataset)
            dataset_id, fields = found.id, found.version.fields if found.version else {}
            if rule and (read := paths.parse(rule.path, fields).fields) and fields and read.isdisjoint(fields):
                raise InvalidInput(f"No row has {shown(rule.path)}. {choices(rule.path, fields)}")
            if check_name("A slice's name", name) in {each.name for each in slices.of_dataset(tx, dataset_id)}:
                raise Conflict(f"The dataset already has a slice named {name!r}. Choose another name.")
            made = slices.create(tx, dataset_id=dataset_id, name=name, description=description, rule=rule)
            if known:
                slices.set_members(tx, made.id, known)
            return made

    def _known(self, dataset: Ref, ids: builtins.list[str]) -> set[str]:
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
        known = {id_ for rows in rows_by_id(self._db, current_version(found), set(ids), ()) for id_ in rows.ids}
        check_known(ids, known, found.name)
        return known

    @needs("viewer")
    def get(self, dataset: Ref, slice: Ref) -> Slice:
        """A slice, by name or id."""
        with self._db.read() as tx:
            return _find(tx, dataset, slice)

    @needs("viewer")
    def list(self, dataset: Ref) -> builtins.list[Slice]:
        """A dataset's slices, oldest first."""
        with self._db.read() as tx:
            return slices.of_dataset(tx, datasets.get(tx, dataset).id)

    @needs("member")
    def add(self, slice_id: int, ids: builtins.list[str]) -> None:
        """Add datapoints of the dataset's current version to a slice."""
        with self._db.read() as tx:
            dataset_id = slices.get(tx, slice_id).dataset_id
        known = self._known(dataset_id, ids)
        with self._db.write() as tx:
            slices.set_members(tx, slice_id, _listed(tx, slice_id) | known)

    @needs("member")
    def remove(self, slice_id: int, ids: builtins.list[str]) -> None:
        """Take datapoints out of a slice."""
        with self._db.write() as tx:
            slices.set_members(tx, slice_id, _listed(tx, slice_id).difference(ids))

    @needs("viewer")
    def ids(self, slice_id: int) -> builtins.list[str]:
        """The ids of a slice's members."""
        return [id_ for _, id_ in self._members(slice_id, 0, None)]

    @needs("viewer")
    def page(self, slice_id: int, start: int = 0, first: int = PAGE) -> MemberPage:
        """A slice's members from a position on. A rule's positions are those in the dataset's current version."""
        check_page(first, start)
        return MemberPage.of(starmap(Member, self._members(slice_id, start, first + 1)), first)

    def _members(self, slice_id: int, start: int, enough: int | None) -> Iterator[tuple[int, str]]:
        with self._db.read() as tx:
            if (rule := (found := slices.get(tx, slice_id)).rule) is None:
                return enumerate(slices.members(tx, slice_id)[start:][:enough].to_pylist(), start)
            version = current_version(datasets.get(tx, found.dataset_id))
        test, values = rules.test_of(rule), enumerate(values_by_id(self._db, version, rule.path, start), start)
        return ((position, id_) for position, (id_, value) in values if test(value))

    @needs("member")
    def delete(self, dataset: Ref, slice: Ref) -> None:
        """Delete a slice. Its datapoints stay."""
        with self._db.write() as tx:
            slices.delete(tx, _find(tx, dataset, slice).id)
