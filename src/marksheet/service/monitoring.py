"""Use cases of following a watch's scores over time, and of getting from a bad period to its rows."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from marksheet.model import limits
from marksheet.model.browsing import DatapointQuery
from marksheet.model.catalog import PAGE
from marksheet.model.curating import Copied
from marksheet.model.datasets import Dataset
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.links import Link
from marksheet.model.output_configs import OutputConfig
from marksheet.model.periods import (
    LENGTH,
    MOST,
    SHOWN,
    By,
    FailedRow,
    FailedRows,
    FailureQuery,
    History,
    Period,
    PeriodScores,
    in_utc,
    start_of,
)
from marksheet.model.runs import series_name, split_name
from marksheet.model.totals import Totals
from marksheet.model.watches import Hour, Scored, Sums
from marksheet.service import definitions, watching
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.curating import Curating
from marksheet.service.datasets import numbered_version
from marksheet.service.failures import worst_passing
from marksheet.stats.intervals import bounds_of
from marksheet.stats.periods import LOOK_BACK, Sample, is_worse
from marksheet.stats.totals import output_shown
from marksheet.store import datasets, links, traffic, watches
from marksheet.store.columns import now
from marksheet.store.database import Database, Tx
from marksheet.store.reading import rows_by_id

_SHOWN_FIELDS = ("input", "output")
_SIGNS = {"MAXIMIZE": 1, "MINIMIZE": -1, "NONE": 0}


class _Scale(NamedTuple):
    """How to read a series' scores under one fingerprint."""

    output: OutputConfig
    is_rate: bool

    @property
    def sign(self) -> int:
        return _SIGNS[self.output.direction]


def _scales(hours: dict[datetime, Hour], key: str) -> dict[str, _Scale]:
    found: dict[str, list[Scored]] = {}
    for hour in hours.values():
        for fingerprint, scored in hour.scored.items():
            found.setdefault(fingerprint, []).append(scored)
    scales = {}
    for fingerprint, own in found.items():
        named = {
            k: Totals(direction=sums.direction) for each in own for k, sums in each.series.items() if sums.direction
        }
        output = output_shown(structs.replace(named.pop("", Totals()), keyed=named), own[-1].output, key or None)
        sums = [each.series[key] for each in own if key in each.series]
        is_binary = any(each.numbers for each in sums) and not any(each.fractions for each in sums)
        scales[fingerprint] = _Scale(output, is_binary and not output.is_unbounded)
    return scales


def _keys(hours: dict[datetime, Hour]) -> list[str]:
    every = (scored for hour in hours.values() for scored in hour.scored.values())
    return sorted({key for scored in every for key, sums in scored.series.items() if sums.scored})


def _history(name: str, hours: dict[datetime, Hour], key: str, current: str, by: By, since: datetime) -> History:
    """`hours` reach back far enough to judge the first period. Only periods of one fingerprint are compared."""
    scales, grouped = _scales(hours, key), dict[datetime, dict[datetime, Hour]]()
    for start, hour in hours.items():
        if hour.states:
            grouped.setdefault(start_of(start, by), {})[start] = hour
    periods, samples = list[Period](), {fingerprint: dict[datetime, Sample]() for fingerprint in scales}
    for start, by_start in grouped.items():
        own, weighted = by_start.values(), _weighted(by_start)
        states = sum((Counter(hour.states) for hour in own), Counter())
        left_out = states["unsampled"] + states["over_budget"]
        volume = Period(start, start + LENGTH[by], states.total(), states["waiting"], left_out)
        met = sorted(dict.fromkeys(fingerprint for hour in own for fingerprint in hour.scored), key=current.__eq__)
        periods += [volume] * (start >= since and not met)
        for fingerprint in met:
            parts = [(weight, hour.scored[fingerprint]) for weight, hour in weighted if fingerprint in hour.scored]
            sums = [(weight, scored.series.get(key) or Sums()) for weight, scored in parts]
            sample, first = Sample.of(sums), start - LOOK_BACK[by] * LENGTH[by]
            if start >= since:
                period = structs.replace(
                    volume,
                    fingerprint=fingerprint,
                    current=fingerprint == current,
                    scored=sum(each.scored for _, each in sums),
                    errors=sum(scored.errors for _, scored in parts),
                    labels=dict(sum((Counter(each.labels) for _, each in sums), Counter()).most_common()),
                )
                earlier = [each for then, each in samples[fingerprint].items() if then >= first]
                periods.append(_judged(period, sample, earlier, scales[fingerprint], by) if sample.usable else period)
            if sample.usable:
                samples[fingerprint][start] = sample
    drawn = [scales[each.fingerprint] for each in periods if each.fingerprint and each.mean is not None]
    direction = drawn[-1].output.direction if drawn else "NONE"
    return History(name, direction, bool(drawn) and all(each.is_rate for each in drawn), periods)


def _weighted(hours: dict[datetime, Hour]) -> list[tuple[float, Hour]]:
    """The hours that have results, and how many rows each result stands for.

    A judge's budget reaches a different share of each hour, so each counts by its traffic. A small sample misses most
    quiet hours altogether, and these count with the nearest that it reached (collapsed strata).
    """
    volumes = {start: 0 for start, hour in hours.items() if hour.scored}
    for start, hour in hours.items() if volumes else ():
        nearest = start if hour.scored else min((abs(each - start), each) for each in volumes)[1]
        volumes[nearest] += sum(hour.states.values())
    return [(rows / hours[start].states["done"], hours[start]) for start, rows in volumes.items()]


def _judged(period: Period, own: Sample, earlier: list[Sample], scale: _Scale, by: By) -> Period:
    period = structs.replace(period, mean=own.mean, ci=own.interval(bounds_of(scale.output), scale.is_rate))
    if not earlier:
        return period
    before = Sample.joined(earlier)
    return structs.replace(period, before=before.mean, worse=is_worse(own, before, earlier, scale.sign, by))


def _scores(tx: Tx, dataset: Dataset, by: By, last: int, latest: datetime) -> PeriodScores:
    until = start_of(latest, by) + LENGTH[by]
    since, series = until - last * LENGTH[by], []
    for link in links.of_dataset(tx, dataset.id):
        hours = watches.hours(tx, link.id, since - LOOK_BACK[by] * LENGTH[by], until)
        if any(hour.states for hour in hours.values()):
            current = watching.fingerprint(definitions.of_link(tx, link, None))
            for key in _keys(hours) or [""]:
                series.append(_history(series_name(link.name, key or None), hours, key, current, by, since))
    return PeriodScores(dataset.name, by, since, until, series)


def _link(tx: Tx, dataset: Dataset, name: str) -> Link:
    known = {link.name: link for link in links.of_dataset(tx, dataset.id)}
    if name not in known:
        raise NotFound(f"The dataset {dataset.name!r} has no evaluator {shown(name)}. {choices(name, known)}")
    return known[name]


def _failed(tx: Tx, dataset: Dataset, query: FailureQuery) -> FailedRows:
    """All of them, without their data. Each row is held to the pass mark that it was scored under."""
    until = in_utc(query.until or now())
    since = in_utc(query.since) if query.since else until - LENGTH["day"]
    if since > until:
        raise InvalidInput(f"The start, {since.isoformat()}, is after the end, {until.isoformat()}. Swap them.")
    if query.worse_than is not None and query.worse_than != query.worse_than:
        raise InvalidInput("The score that rows must be worse than is NaN. Give a number.")
    name, key = split_name(query.evaluator)
    link = _link(tx, dataset, name)
    # A few scores may all be 0 or 1 by chance, so the hours before help to tell whether these are passes and failures.
    hours = watches.hours(tx, link.id, start_of(since, "hour") - LOOK_BACK["hour"] * LENGTH["hour"], until)
    if (keys := _keys(hours)) and (key or "") not in keys:
        known = [series_name(name, each or None) for each in keys]
        raise NotFound(f"There is no series {shown(query.evaluator)}. {choices(query.evaluator, known)}")
    scales = _scales(hours, key or "")
    marks = {fingerprint: worst_passing(*scale) for fingerprint, scale in scales.items()}
    found, only_failures = list[tuple[float, FailedRow]](), True
    for row in watches.rows(tx, link.id, since, until):
        for each in row.results or ():
            if each.key == key and each.score is not None and row.fingerprint in scales:
                sign = scales[row.fingerprint].sign or 1
                mark = marks[row.fingerprint] if query.worse_than is None else query.worse_than
                only_failures &= mark is not None
                if mark is None or sign * each.score < sign * mark:
                    session = None if row.session is None else str(row.session)
                    result = each.score, each.label, each.rationale
                    failed = FailedRow(row.id, row.started_at, session, *result, None, {}, row.version or 0)
                    found.append((sign * each.score, failed))
    rows = [row for _, row in sorted(found, key=lambda pair: pair[0])]
    return FailedRows(since, until, len(rows), only_failures, dataset.version.number if dataset.version else 0, rows)


def _by_version(listed: Iterable[FailedRow]) -> dict[int, set[str]]:
    """The rows' ids, by the version that has them as they were scored, oldest first."""
    ids: dict[int, set[str]] = {}
    for each in listed:
        ids.setdefault(each.scored_in, set()).add(each.id)
    return dict(sorted(ids.items()))


def _with_data(db: Database, dataset: Dataset, listed: list[FailedRow]) -> list[FailedRow]:
    positions, data = dict[str, int](), dict[str, dict[str, Any]]()
    for rows in rows_by_id(db, dataset.version, {each.id for each in listed}, ()) if dataset.version else ():
        positions.update(zip(rows.ids, rows.numbers.tolist()))
    for number, ids in _by_version(listed).items():
        with db.read() as tx:
            version = numbered_version(tx, dataset, number)
        names = [name for name in _SHOWN_FIELDS if name in version.fields]
        for rows in rows_by_id(db, version, ids, names):
            for id_, *values in zip(rows.ids, *(rows.values(name, None) for name in names)):
                data[id_] = {name: value for name, value in zip(names, values) if value is not None}
    return [structs.replace(each, position=positions.get(each.id), data=data.get(each.id, {})) for each in listed]


class Monitoring(Facet):
    @needs("viewer")
    def is_traffic(self, dataset: Ref) -> bool:
        """Whether a dataset was made by traces that were sent, and so can be watched."""
        with self._db.read() as tx:
            return traffic.is_traffic(tx, datasets.get(tx, dataset).id)

    @needs("viewer")
    def scores(
        self, dataset: Ref, by: By = "hour", last: int | None = None, at: datetime | None = None
    ) -> PeriodScores:
        """A watched dataset's scores in the `last` hours or days, up to the one that holds `at`, by default now."""
        if by not in LENGTH:
            raise InvalidInput(f"Scores cannot go by {shown(by)}. {choices(by, LENGTH)}")
        if last is not None and not 1 <= last <= MOST[by]:
            raise InvalidInput(f"The number of {by}s is {last:,}. Give one from 1 to {MOST[by]}.")
        with self._db.read() as tx:
            return _scores(tx, datasets.get(tx, dataset), by, last or SHOWN[by], in_utc(at or now()))

    @needs("viewer")
    def recent(self) -> list[PeriodScores]:
        """For each dataset whose watch is on, this hour and the last, and then today and yesterday."""
        with self._db.read() as tx:
            watched, moment = [datasets.get(tx, each) for each in watches.watched_datasets(tx)], now()
            return [_scores(tx, dataset, by, 2, moment) for dataset in watched for by in LENGTH]

    @needs("viewer")
    def failures(self, dataset: Ref, query: FailureQuery, offset: int = 0, limit: int = PAGE) -> FailedRows:
        """One page of the watched rows that failed, worst first."""
        if offset < 0 or not 0 <= limit <= limits.PAGE_ROWS:
            raise InvalidInput(f"The offset must be 0 or more, and the number of rows from 0 to {limits.PAGE_ROWS:,}.")
        with self._db.read() as tx:
            found = _failed(tx, source := datasets.get(tx, dataset), query)
        return structs.replace(found, rows=_with_data(self._db, source, found.rows[offset:][:limit]))

    @needs("member")
    def copy_failures(self, dataset: Ref, source: Ref, query: FailureQuery, ids: list[str] | None = None) -> Copied:
        """Copy the watched rows of `source` that failed, as they were scored, into a dataset that is made if need be.

        With `ids`, only those of the rows that `failures` lists.
        """
        with self._db.read() as tx:
            found = _failed(tx, watched := datasets.get(tx, source), query)
        if ids is None and not found.only_failures:
            raise InvalidInput(
                f"Nothing says which results of {query.evaluator} are failures. Say which score they are worse than."
            )
        listed = {each.id: each for each in found.rows}
        if strays := [id_ for id_ in ids or () if id_ not in listed]:
            raise NotFound(
                f"The row {shown(strays[0])} is not among the failures of {query.evaluator}. List them again."
            )
        chosen = _by_version(listed[id_] for id_ in (listed if ids is None else ids))
        copy = partial(Curating(self._context).copy_from_dataset, dataset, watched.id)
        parts = [copy(DatapointQuery(number), list(own)) for number, own in chosen.items()] or [copy(ids=[])]
        added, repeats = sum(each.added for each in parts), sum(each.repeats for each in parts)
        outdated = [id_ for each in parts for id_ in each.outdated]
        return Copied(parts[-1].dataset, parts[0].before, added, repeats, outdated)
