"""Use cases of slices."""

import builtins
from collections.abc import Collection, Container, Iterator
from itertools import islice, starmap
from typing import Any

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.rows import Rows
from marksheet.evaluators import paths
from marksheet.evaluators.rules import Inapplicable, Matcher
from marksheet.model.benchmarks import Rule, Slice, SliceSize
from marksheet.model.catalog import PAGE, Member, MemberPage, check_page
from marksheet.model.datasets import Dataset, DatasetVersion, Selection
from marksheet.model.errors import Conflict, InvalidInput, NotFound, choices, shown
from marksheet.model.names import check_name
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.datasets import numbered_version
from marksheet.service.members import Follower, gone_note
from marksheet.service.views import indexes_in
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


def _listed(tx: Tx, slice_id: int) -> dict[int, set[str]]:
    if (found := slices.get(tx, slice_id)).rule:
        raise InvalidInput(f"The slice {found.name!r} has a rule, which decides its rows. Make another for chosen ids.")
    return {version: set(ids.to_pylist()) for version, ids in slices.members(tx, found).items()}


def _store(tx: Tx, slice_: Slice, chosen: dict[int, set[str]]) -> None:
    if not chosen.keys() <= {each.id for each in datasets.versions(tx, slice_.dataset_id)}:
        raise Conflict("The version that had these rows has just been deleted. Try again.")
    slices.set_members(tx, slice_.id, chosen)


def _add(tx: Tx, slice_: Slice, version: DatasetVersion, ids: Collection[str]) -> None:
    chosen = _listed(tx, slice_.id)
    chosen.setdefault(version.id, set()).update(ids)
    _store(tx, slice_, chosen)


def _batches(
    db: Database, version: DatasetVersion, names: Collection[str] | None, start: int = 0
) -> Iterator[tuple[int, Rows]]:
    """The blocks that hold the position `start` or a later one, each with the position of its first row."""
    with db.read() as tx:
        spans = [span for span in blocks.spans(tx, version.id, Selection()) if span.start + span.size > start]
    for span, block in zip(spans, stored_blocks(db, spans, version.fields, names)):
        yield span.start, Rows.of([block])


def _ruled(db: Database, version: DatasetVersion, rule: Rule, start: int) -> Iterator[tuple[int, str]]:
    matcher = Matcher(rule, version.fields)
    for first, rows in _batches(db, version, matcher.fields, start):
        met = np.flatnonzero(matcher.mask(rows, {})).tolist()
        yield from ((first + index, rows.ids[index]) for index in met if first + index >= start)
    if not start:
        matcher.finish()


def _rule_size(db: Database, version: DatasetVersion, rule: Rule) -> SliceSize:
    matcher = Matcher(rule, version.fields)
    size = sum(int(matcher.mask(rows, {}).sum()) for _, rows in _batches(db, version, matcher.fields))
    return SliceSize(size, (note := matcher.finish()) and f"It {note}")


def _present(db: Database, version: DatasetVersion, slice_: Slice) -> tuple[builtins.list[str], int]:
    """The ids of the chosen rows that a version has, and how many it lacks."""
    ids, gone = Follower(db, version).ids(slice_)
    among = pa.chunked_array([rows.id_array for _, rows in _batches(db, version, ())])
    found = arrays.take(pa.Table.from_arrays([ids], ["id"]), np.flatnonzero(indexes_in(ids, among) >= 0))
    return sorted(found["id"].to_pylist()), gone + len(ids) - len(found)


def values_by_id(db: Database, version: DatasetVersion, text: str, start: int = 0) -> Iterator[tuple[str, Any]]:
    """From the position `start` on."""
    path = paths.parse(text, version.fields)
    for first, rows in _batches(db, version, path.fields, start):
        yield from islice(zip(rows.ids, path.values(rows)), max(start - first, 0), None)


class Slices(Facet):
    @needs("member")
    def create(
        self,
        dataset: Ref,
        name: str,
        description: str = "",
        rule: Rule | None = None,
        ids: builtins.list[str] | None = None,
        version: int | None = None,
    ) -> Slice:
        """Make a slice, of the rows that meet a rule, or else of those with these ids in a version."""
        if rule and ids:
            raise InvalidInput("A slice takes a rule or ids, not both.")
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
        chosen = None
        if ids:
            source, cases = self._cases(found, ids, version)
            chosen = {source.id: cases}
        if rule and found.version:
            _rule_size(self._db, found.version, rule)
        elif rule:
            Matcher(rule, ())
        with self._db.write() as tx:
            datasets.get(tx, found.id)
            if check_name("A slice's name", name) in {each.name for each in slices.of_dataset(tx, found.id)}:
                raise Conflict(f"The dataset already has a slice named {name!r}. Choose another name.")
            made = slices.create(tx, dataset_id=found.id, name=name, description=description, rule=rule)
            if chosen:
                _store(tx, made, chosen)
            return made

    @needs("member")
    def include(self, dataset: Ref, name: str, ids: builtins.list[str], version: int | None = None) -> Slice:
        """Put rows of a version, by default the current one, in the slice of this name, which is made if it is new."""
        if not ids:
            raise InvalidInput("No row was chosen for the slice. Choose at least one.")
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
        source, cases = self._cases(found, ids, version)
        with self._db.write() as tx:
            known = {each.name: each for each in slices.of_dataset(tx, datasets.get(tx, found.id).id)}
            made = known.get(check_name("A slice's name", name)) or slices.create(
                tx, dataset_id=found.id, name=name, description="", rule=None
            )
            _add(tx, made, source, cases)
            return made

    def _cases(
        self, dataset: Dataset, ids: builtins.list[str], number: int | None = None
    ) -> tuple[DatasetVersion, set[str]]:
        """A version that has these ids, and the rows that they are trials of. A slice holds a case with all of them."""
        with self._db.read() as tx:
            version = numbered_version(tx, dataset, number)
        found = rows_by_id(self._db, version, set(ids), ())
        sources = {id_: source for rows in found for id_, source in zip(rows.ids, rows.sources().ids)}
        check_known(ids, sources, dataset.name)
        return version, set(sources.values())

    def _with_dataset(self, slice_id: int) -> tuple[Slice, Dataset]:
        with self._db.read() as tx:
            return (found := slices.get(tx, slice_id)), datasets.get(tx, found.dataset_id)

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
        found, dataset = self._with_dataset(slice_id)
        version, cases = self._cases(dataset, ids)
        with self._db.write() as tx:
            _add(tx, found, version, cases)

    @needs("member")
    def remove(self, slice_id: int, ids: builtins.list[str]) -> None:
        """Take datapoints out of a slice, by the ids that they have in the dataset's current version."""
        found, dataset = self._with_dataset(slice_id)
        unwanted = Follower(self._db, dataset.version).sources(found, set(ids)) if dataset.version else {}
        with self._db.write() as tx:
            _store(tx, found, {key: own - unwanted.get(key, set()) for key, own in _listed(tx, slice_id).items()})

    @needs("viewer")
    def size(self, slice_id: int) -> SliceSize:
        """How many rows of the dataset's current version are in a slice, or why that cannot be said."""
        found, dataset = self._with_dataset(slice_id)
        if dataset.version is None:
            return SliceSize(0, None)
        try:
            if found.rule:
                return _rule_size(self._db, dataset.version, found.rule)
            ids, gone = _present(self._db, dataset.version, found)
        except Inapplicable as error:
            return SliceSize(None, error.message)
        return SliceSize(len(ids), (note := gone_note(gone)) and f"It {note}")

    @needs("viewer")
    def ids(self, slice_id: int) -> builtins.list[str]:
        """The ids of a slice's members in the dataset's current version."""
        return [id_ for _, id_ in self._members(slice_id, 0)]

    @needs("viewer")
    def page(self, slice_id: int, start: int = 0, first: int = PAGE) -> MemberPage:
        """A slice's members from a position on. A rule's positions are those in the dataset's current version."""
        check_page(first, start)
        return MemberPage.of(starmap(Member, self._members(slice_id, start)), first)

    def _members(self, slice_id: int, start: int) -> Iterator[tuple[int, str]]:
        found, dataset = self._with_dataset(slice_id)
        if dataset.version is None:
            return iter(())
        if found.rule:
            return _ruled(self._db, dataset.version, found.rule, start)
        return enumerate(_present(self._db, dataset.version, found)[0][start:], start)

    @needs("member")
    def delete(self, dataset: Ref, slice: Ref) -> None:
        """Delete a slice. Its datapoints stay."""
        with self._db.write() as tx:
            slices.delete(tx, _find(tx, dataset, slice).id)
