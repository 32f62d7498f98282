"""Use cases of benchmarks and their criteria."""

import builtins
from collections.abc import Iterable

from msgspec import structs

from marksheet.datasets.selection import canonical
from marksheet.evaluators import output_configs
from marksheet.model.benchmarks import (
    ABSTAIN,
    ABSTAIN_LABEL,
    Benchmark,
    BenchmarkConfig,
    Criteria,
    CriteriaSpec,
    Revision,
)
from marksheet.model.datasets import Selection
from marksheet.model.errors import Conflict, InvalidInput, choices, shown
from marksheet.model.links import Link, LinkSpec
from marksheet.model.names import check_name, identifier, unused
from marksheet.model.runs import Run, RunRequest
from marksheet.service.context import Context, Facet, Ref, needs
from marksheet.service.datasets import current_version
from marksheet.service.links import attach
from marksheet.service.starting import start_run
from marksheet.store import benchmarks, datasets, evaluators, labels, links, runs
from marksheet.store.database import Tx


def _free_name(what: str, name: str, others: Iterable[Benchmark | Criteria]) -> str:
    if check_name(f"A {what}'s name", name) in {other.name for other in others}:
        raise Conflict(f"There is already a {what} named {name!r}. Choose another name.")
    return name


def _changes(
    what: str, revision: Revision, own: Benchmark | Criteria, all_: Iterable[Benchmark | Criteria]
) -> benchmarks.Changes:
    if revision.name not in (None, own.name):
        _free_name(what, revision.name or "", all_)
    return {
        "name": own.name if revision.name is None else revision.name,
        "description": own.description if revision.description is None else revision.description,
        "archived": own.archived if revision.archived is None else revision.archived,
    }


def _create(tx: Tx, name: str, dataset: Ref, description: str | None) -> Benchmark:
    dataset_id = datasets.get(tx, dataset).id
    name = _free_name("benchmark", name, benchmarks.every(tx, dataset_id))
    return benchmarks.create(tx, name=name, dataset_id=dataset_id, description=description)


def _without_abstaining(label_map: dict[str, int]) -> dict[str, int]:
    given = {name: value for name, value in label_map.items() if (name, value) != (ABSTAIN_LABEL, ABSTAIN)}
    if not given or not all(type(value) is int and abs(value) <= 2**53 for value in given.values()):
        raise InvalidInput(
            f"label_map must map names to integers, as in {{'no': 0, 'yes': 1}}, not {shown(label_map)}."
        )
    if ABSTAIN in given.values() or ABSTAIN_LABEL in given:
        raise InvalidInput(f"label_map cannot use {ABSTAIN} or {ABSTAIN_LABEL!r} otherwise: they mean abstaining.")
    if len(set(given.values())) < len(given):
        raise InvalidInput(f"label_map must give each label an integer of its own, not {shown(label_map)}.")
    return given


def _create_criteria(tx: Tx, context: Context, benchmark: Benchmark, spec: CriteriaSpec) -> Criteria:
    name = _free_name("criteria", spec.name, benchmarks.criteria_of(tx, benchmark.id))
    taken = {
        *benchmarks.criteria_by_key(tx, benchmark.dataset_id),
        *(link.name for link in links.of_dataset(tx, benchmark.dataset_id)),
    }
    criteria = benchmarks.create_criteria(
        tx,
        benchmark_id=benchmark.id,
        name=name,
        key=unused(identifier(name), taken),
        description=spec.description,
        label_map=_without_abstaining(spec.label_map),
        requires_rationale=spec.requires_rationale,
    )
    output_configs.check(criteria.output)
    labels.vacate(tx, benchmark.dataset_id, criteria.key)
    if spec.evaluator:
        _attach(tx, context, criteria, spec.evaluator)
    return benchmarks.criteria(tx, criteria.id)


def _attach(tx: Tx, context: Context, criteria: Criteria, spec: LinkSpec) -> Link:
    if criteria.link_id is not None:
        raise Conflict(
            f"The criteria {criteria.name!r} already has the evaluator {criteria.link_id}. "
            "Give that one a new version with its update()."
        )
    description = criteria.description if spec.description is None else spec.description
    spec = structs.replace(spec, name=criteria.key, output=criteria.output, description=description)
    return attach(tx, context, datasets.get(tx, criteria.dataset_id), spec, criteria.id)


def _spec(tx: Tx, criteria: Criteria) -> CriteriaSpec:
    evaluator = None
    if criteria.link_id is not None:
        link = links.get(tx, criteria.link_id)
        version, definition = evaluators.definition(tx, link.evaluator)
        evaluator = LinkSpec(
            link.name, definition, link.mapping, None, link.description, version.name if version else None
        )
    return CriteriaSpec(criteria.name, criteria.label_map, criteria.description, criteria.requires_rationale, evaluator)


def _default_splits(splits: dict[str, int]) -> list[str]:
    usual = [split for split in splits if canonical(split) in ("train", "valid")]
    if not usual and len(splits) > 1:
        raise InvalidInput(f"The dataset has no train or valid split, so name the splits to run. {choices('', splits)}")
    return usual or list(splits)


class Benchmarks(Facet):
    @needs("member")
    def create(self, name: str, dataset: Ref, description: str | None = None) -> Benchmark:
        """Make a benchmark, with no criteria yet."""
        with self._db.write() as tx:
            return _create(tx, name, dataset, description)

    @needs("viewer")
    def get(self, benchmark_id: int) -> Benchmark:
        """A benchmark, by id."""
        with self._db.read() as tx:
            return benchmarks.get(tx, benchmark_id)

    @needs("viewer")
    def list(self, include_archived: bool = False) -> builtins.list[Benchmark]:
        """The benchmarks, oldest first."""
        with self._db.read() as tx:
            return [each for each in benchmarks.every(tx) if include_archived or not each.archived]

    @needs("member")
    def update(self, benchmark_id: int, revision: Revision) -> Benchmark:
        """Rename, describe or archive a benchmark."""
        with self._db.write() as tx:
            own = benchmarks.get(tx, benchmark_id)
            benchmarks.update(tx, own.id, **_changes("benchmark", revision, own, benchmarks.every(tx, own.dataset_id)))
            return benchmarks.get(tx, own.id)

    @needs("member")
    def execute(
        self,
        benchmark_id: int,
        splits: builtins.list[str] | None = None,
        criteria_ids: builtins.list[int] | None = None,
        name: str | None = None,
        trial_of: str | None = None,
    ) -> Run:
        """Start a background run of the criteria named, or of all that have an evaluator and are not archived."""
        with self._db.read() as tx:
            benchmark = benchmarks.get(tx, benchmark_id)
            every = benchmarks.criteria_of(tx, benchmark.id)
            ready = {each.id: each.link_id for each in every if each.link_id is not None}
            if criteria_ids is None:
                criteria_ids = [each.id for each in every if each.id in ready and not each.archived]
            if not criteria_ids:
                raise InvalidInput(
                    f"The benchmark {benchmark.name!r} has nothing to run. Give a criteria an evaluator."
                )
            if wrong := [id_ for id_ in criteria_ids if id_ not in ready]:
                raise InvalidInput(
                    f"criteria_uids: {wrong[0]} is not a criteria of this benchmark that has an evaluator. "
                    f"{choices('', map(str, ready))}"
                )
            if splits is None:
                splits = _default_splits(current_version(datasets.get(tx, benchmark.dataset_id)).splits)
        link_ids, rows = tuple(ready[id_] for id_ in criteria_ids), Selection(tuple(splits))
        request = RunRequest(
            benchmark.dataset_id, link_ids=link_ids, selection=rows, name=name, background=True, trial_of=trial_of
        )
        return start_run(self._context, request, benchmark.id)

    @needs("viewer")
    def runs(self, benchmark_id: int) -> builtins.list[Run]:
        """A benchmark's runs, oldest first."""
        with self._db.read() as tx:
            return runs.of_benchmark(tx, benchmarks.get(tx, benchmark_id).id)

    @needs("viewer")
    def config(self, benchmark_id: int) -> BenchmarkConfig:
        """A benchmark's criteria that are not archived, with the latest version of each evaluator."""
        with self._db.read() as tx:
            benchmark = benchmarks.get(tx, benchmark_id)
            specs = tuple(_spec(tx, each) for each in benchmarks.criteria_of(tx, benchmark.id) if not each.archived)
            return BenchmarkConfig(benchmark.name, benchmark.description, specs)

    @needs("member")
    def restore(self, config: BenchmarkConfig, dataset: Ref) -> Benchmark:
        """Make a benchmark from a config."""
        if config.format != 1:
            raise InvalidInput(f"The config has format {config.format}, from a newer Marksheet. Upgrade this one.")
        with self._db.write() as tx:
            benchmark = _create(tx, config.name, dataset, config.description)
            for spec in config.criteria:
                _create_criteria(tx, self._context, benchmark, spec)
            return benchmark


class CriteriaFacet(Facet):
    @needs("member")
    def create(self, benchmark_id: int, spec: CriteriaSpec) -> Criteria:
        """Add a criteria to a benchmark."""
        with self._db.write() as tx:
            return _create_criteria(tx, self._context, benchmarks.get(tx, benchmark_id), spec)

    @needs("viewer")
    def get(self, criteria_id: int) -> Criteria:
        """A criteria, by id."""
        with self._db.read() as tx:
            return benchmarks.criteria(tx, criteria_id)

    @needs("viewer")
    def list(self, benchmark_id: int, include_archived: bool = False) -> builtins.list[Criteria]:
        """A benchmark's criteria, oldest first."""
        with self._db.read() as tx:
            every = benchmarks.criteria_of(tx, benchmarks.get(tx, benchmark_id).id)
            return [each for each in every if include_archived or not each.archived]

    @needs("member")
    def update(self, criteria_id: int, revision: Revision) -> Criteria:
        """Rename, describe or archive a criteria."""
        with self._db.write() as tx:
            own = benchmarks.criteria(tx, criteria_id)
            siblings = benchmarks.criteria_of(tx, own.benchmark_id)
            benchmarks.update_criteria(tx, own.id, **_changes("criteria", revision, own, siblings))
            return benchmarks.criteria(tx, own.id)

    @needs("member")
    def attach(self, criteria_id: int, spec: LinkSpec) -> Link:
        """Give a criteria its one evaluator. The link takes its name and output config from the criteria."""
        with self._db.write() as tx:
            return _attach(tx, self._context, benchmarks.criteria(tx, criteria_id), spec)
