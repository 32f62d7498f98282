"""A task's output answers the row that it was given, so it leaves a row whose question is edited."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import structs

from marksheet.datasets.rewriting import plain
from marksheet.datasets.rows import ABSENT
from marksheet.engine.ingest import reaches
from marksheet.model.datasets import LATENCY, DatasetVersion, Field, Reach, Writing
from marksheet.model.runs import Execution
from marksheet.store import blocks, datasets, runs
from marksheet.store.database import Tx

if TYPE_CHECKING:
    from marksheet.evaluators.kinds import Kind

_encode = msgspec.json.Encoder(order="sorted").encode


def read_by(kind: "Kind[Any]", task: Execution, fields: Mapping[str, Field]) -> tuple[str, ...]:
    """The fields that a task is given, apart from those that it writes beside its output."""
    needed, own = kind.needed_fields(task.mapping, fields), {*kind.beside(), LATENCY}
    return tuple(name for name in fields if name not in own and (needed is None or name in needed))


class Writings:
    """What wrote the added fields of a version's spans."""

    def __init__(self, tx: Tx, version: DatasetVersion) -> None:
        self._tx, self._version = tx, version

    def of(self, span: blocks.Span) -> list[Writing]:
        """Stores of earlier releases do not record it, so there the dataset's runs tell. If those were pruned, the
        outputs may have come from any field."""
        found = list(span.origin.writings or ())
        left = [name for name in span.origin.produced if not any(name in each.names for each in found)]
        for field in left:
            if field in self._by_runs:
                names, reads = self._by_runs[field]
                within = {name: parts for name, parts in reads.items() if parts}
                found.append(Writing(tuple(name for name in names if name in left), tuple(reads), within=within))
        if LATENCY in left and not any(LATENCY in each.names for each in found):
            # Where a join has replaced the output, only what was written beside it is left.
            beside = {LATENCY, *(name for names, _ in self._by_runs.values() for name in list(names)[1:])}
            if outputs := [name for name in left if name not in beside]:
                others = tuple(name for name in self._version.fields if name not in left)
                found.append(Writing(tuple(dict.fromkeys([*outputs, *left])), others))
        return found

    @cached_property
    def _by_runs(self) -> dict[str, tuple[dict[str, None], dict[str, tuple[Reach, ...]]]]:
        """For each output field, all that any run wrote with it, and all that any read for it. No parts is all."""
        from marksheet.evaluators.kinds import kind_of

        found: dict[str, tuple[dict[str, None], dict[str, tuple[Reach, ...]]]] = {}
        for run in runs.newest(self._tx, None, self._version.dataset_id):
            kind = run.task and kind_of(runs.frozen(self._tx, run.id)[run.task.id].definition)
            if run.task and kind and (calling := kind.calling()):
                names, reads = found.setdefault(calling.field, ({}, {}))
                names |= dict.fromkeys([calling.field, *kind.beside(), LATENCY])
                fields = datasets.version(self._tx, run.version_id).fields
                within = reaches.within(kind, run.task.mapping, fields)
                for name in (name for name in read_by(kind, run.task, fields) if name != calling.field):
                    is_whole = name not in within or reads.get(name) == ()
                    reads[name] = () if is_whole else tuple(dict.fromkeys([*reads.get(name, ()), *within[name]]))
        return found


def _digest(*values: Any) -> str:
    return hashlib.sha256(_encode([None if value is ABSENT else plain(value) for value in values])).hexdigest()[:16]


def question(writing: Writing, row: Mapping[str, Any]) -> str:
    """A digest of what the task would be given of this row."""
    return _digest(*(reaches.seen(writing, name, row.get(name, ABSENT)) for name in writing.reads))


def with_inherited(new: Writing, earlier: Sequence[Writing]) -> Writing:
    """A task that read the output which it replaces, directly or through others, also answers what that did."""
    output, reads = new.names[0], tuple(name for name in new.reads if name not in new.names)
    old = next((each for each in earlier if each.names[0] == output), None)
    if old is None or not (output in new.reads or new.fed_back):
        return structs.replace(new, reads=reads)
    reads = tuple(dict.fromkeys([*reads, *(name for name in old.reads if name not in new.names)]))
    parts = {name: [each.within.get(name, ()) for each in (new, old) if name in each.reads] for name in reads}
    within = {name: tuple(dict.fromkeys(sum(own, ()))) for name, own in parts.items() if all(own)}
    return Writing(new.names, reads, fed_back=tuple(dict.fromkeys(new.fed_back + old.fed_back)), within=within)


class Outdating:
    """Takes the outputs that changes outdate from the rows of one span, and counts those rows."""

    def __init__(self, writings: list[Writing]) -> None:
        self.writings = [structs.replace(each, outdated=dict(each.outdated)) for each in writings]
        self.rows = 0

    def settle(
        self, id_: str, row: Mapping[str, Any], changes: dict[str, Any], from_file: bool, by_task: bool = False
    ) -> None:
        """Complete a row's `changes`. An output that they set stays, unless a file only repeats an outdated one, as
        an export does that is edited and imported a second time."""
        for each in self.writings if from_file else ():
            if each.outdated and each.names[0] in changes:
                now = question(each, {**row, **changes})
                if each.outdated.get(_digest(id_, changes[each.names[0]]), now) != now:
                    for name in each.names:
                        changes.pop(name, None)
        waiting, lost = list(self.writings), False
        # One task may have read the output of another.
        while due := [
            each
            for each in waiting
            if any(
                name in changes and reaches.differs(each, name, row.get(name, ABSENT), changes[name])
                for name in (each.sources if by_task else each.reads)
            )
        ]:
            waiting = [each for each in waiting if each not in due]
            for each in due:
                gone = [name for name in each.names if name in row and name not in changes]
                changes |= dict.fromkeys(gone, ABSENT)
                if each.names[0] in gone:
                    each.outdated[_digest(id_, row[each.names[0]])] = question(each, row)
                    lost = True
        self.rows += lost
