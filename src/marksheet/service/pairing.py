"""Pairs the rows and the evaluators of two runs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.datasets.text import as_text
from marksheet.model.analysis import Change, EvaluatorComparison, GroupDifference
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Execution
from marksheet.service.views import Members, RunView, indexes_in
from marksheet.stats import paired
from marksheet.stats.scores import Scores

_GIVE_IDS = "Give the rows ids, in a field `id` or with --id FIELD."


@dataclass
class Pairs:
    """The rows that have a result in both runs, as indexes into each one's results."""

    base: Scores
    new: Scores
    in_base: Indexes
    in_new: Indexes

    def __post_init__(self) -> None:
        self.before, self.after = self.base.score[self.in_base], self.new.score[self.in_new]
        self.both = ~np.isnan(self.before) & ~np.isnan(self.after)
        self.now_errors = ~np.isnan(self.before) & self.new.error[self.in_new]
        self.is_rate = self.base.execution.summary.pass_rate and self.new.execution.summary.pass_rate


class Pairing:
    def __init__(self, base: RunView, new: RunView) -> None:
        self.base, self.new = base, new
        self._checked = base.version.id == new.version.id or not (base.version.numbered or new.version.numbered)

    def evaluators(self) -> tuple[list[tuple[Execution, Execution]], list[str]]:
        """Executions of the same name, and notes on the rest. Two runs of one evaluator each are always paired."""
        before, after = ({each.name: each for each in view.run.executions} for view in (self.base, self.new))
        if len(before) == len(after) == 1:
            return [(*before.values(), *after.values())], []  # type: ignore[list-item]
        if not (shared := [name for name in after if name in before]):
            raise InvalidInput(
                f"The runs share no evaluator: run {self.base.run.id} has {', '.join(before)}, and run "
                f"{self.new.run.id} has {', '.join(after)}. Give those to compare the same name."
            )
        alone = [
            f"{name} is only in run {each.run_id}." for name, each in (before | after).items() if name not in shared
        ]
        return [(before[name], after[name]) for name in shared], alone

    def rows(self, base: Execution, new: Execution) -> Pairs:
        before, after = self.base.scores(base), self.new.scores(new)
        if before.table["id"].equals(after.table["id"]):
            in_base = in_new = np.arange(len(after.table))
        else:
            places = indexes_in(after.table["id"], before.table["id"])
            in_base, in_new = places[places >= 0], np.flatnonzero(places >= 0)
        if len(before.table) and len(after.table) and not len(in_new):
            raise InvalidInput(
                f"The runs share no id: run {base.run_id} starts with {before.id_at(0)!r}, and run {new.run_id} with "
                f"{after.id_at(0)!r}. Score the same datapoints in both."
            )
        if not self._checked and len(in_new):
            self._check_correspond(before.position[in_base], after.position[in_new])
            self._checked = len(before.table) == self.base.run.rows and len(after.table) == self.new.run.rows
        return Pairs(before, after, in_base, in_new)

    def _check_correspond(self, in_base: Indexes, in_new: Indexes) -> None:
        """Row numbers pair rows rightly only if some field that tells rows apart is the same in both runs."""
        shared = [name for name in self.new.version.fields if name in self.base.version.fields]
        first, second = (next(view.batches(None)) for view in (self.base, self.new))
        head = (in_base < len(first)) & (in_new < len(second))
        variety = {}
        for name in shared:
            before, after = _hashes(first, name)[in_base[head]], _hashes(second, name)[in_new[head]]
            if (before == after).all():
                variety[name] = len(np.unique(after))
            elif len(np.unique(after)) > max(len(after) // 2, 2) and (np.sort(before) == np.sort(after)).all():
                raise InvalidInput(
                    f"The ids are only row numbers, and {name!r} shows that the rows were reordered. {_GIVE_IDS}"
                )
        for name in sorted(
            variety,
            key=lambda name: (variety[name] < head.sum() / 2, self.new.version.fields[name].wide, -variety[name]),
        ):
            before, after = (
                np.concatenate([_hashes(rows, name) for rows in view.batches([name])]) for view in (self.base, self.new)
            )
            if len(differing := np.flatnonzero(before[in_base] != after[in_new])):
                raise InvalidInput(
                    f"The ids are only row numbers, and from row {in_new[differing[0]] + 1:,} the runs have different "
                    f"values of {name!r}. {_GIVE_IDS}"
                )
            if len(in_new) == 1 or (after[in_new] != after[in_new[0]]).any():
                return
        raise InvalidInput(
            f"The ids are only row numbers, and no field shows that the two runs' rows correspond. {_GIVE_IDS}"
        )


def _hashes(rows: Rows, name: str) -> Indexes:
    values = rows.values(name, None)
    texts = values if set(map(type, values)) == {str} else map(as_text, values)
    return np.fromiter(map(hash, texts), np.int64, len(values))


def _notes(base: Execution, new: Execution) -> Iterator[str]:
    if base.name != new.name:
        yield f"In the base run the evaluator is named {base.name}."
    if base.fingerprint != new.fingerprint:
        versions = [f"{each.evaluator_name} {each.version_name or ''}".strip() for each in (base, new)]
        yield f"The runs used different evaluator versions: {versions[0]}, then {versions[1]}."
    if base.mapping != new.mapping:
        yield "The runs used different input mappings."
    if base.output != new.output:
        yield "The runs used different labels, bounds or directions."
    if new.output.direction == "NONE":
        yield "The evaluator does not say which way is better, so there is no verdict, and a rise counts as improved."
    yield from (
        f"Run {each.run_id} is {each.status}, so rows are missing."
        for each in (base, new)
        if each.status != "completed"
    )


def compared(pairs: Pairs, groups: list[Members], rows: int, listed: slice) -> EvaluatorComparison:
    """`groups` hold positions of the new run, which has so many `rows`."""
    base, new, both = pairs.base.execution, pairs.new.execution, pairs.both
    direction, before, after = new.output.direction, pairs.before, pairs.after
    overall = paired.difference(before[both], after[both], pairs.is_rate, direction)
    slot = np.full(rows, -1)
    slot[pairs.new.position[pairs.in_new[both]]] = np.flatnonzero(both)
    parts = [slot[group.positions] for group in groups]
    each = [
        paired.difference(before[part[part >= 0]], after[part[part >= 0]], pairs.is_rate, direction) for part in parts
    ]
    adjusted = [
        structs.replace(
            GroupDifference(**structs.asdict(one), kind=group.kind, name=group.name),
            p=p,
            verdict=one.verdict if p is not None and p < 0.05 else "inconclusive",
        )
        for group, one, p in zip(groups, each, paired.holm([one.p for one in each]))
    ]
    gain = (before - after) if direction == "MINIMIZE" else (after - before)
    worse = np.flatnonzero(gain < 0)
    worst = worse[np.argsort(gain[worse], kind="stable")][listed]
    ids = arrays.take(pairs.new.table.select(["id"]), pairs.in_new[worst])["id"].to_pylist()
    places = pairs.base.position[pairs.in_base[worst]], pairs.new.position[pairs.in_new[worst]]
    notes = [*_notes(base, new), *([] if overall.ci else ["Too few rows have a score in both runs for an interval."])]
    return EvaluatorComparison(
        **structs.asdict(overall),
        name=new.name,
        base_execution=base.id,
        new_execution=new.id,
        direction=direction,
        pass_rate=pairs.is_rate,
        unpaired=len(pairs.base.table) + len(pairs.new.table) - len(pairs.in_new) - overall.paired,
        new_errors=int(pairs.now_errors.sum()),
        notes=notes,
        regressions=list(map(Change, ids, *(values.tolist() for values in (before[worst], after[worst], *places)))),
        groups=adjusted,
    )
