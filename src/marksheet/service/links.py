"""Use cases of evaluators and of their links to datasets."""

import builtins
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import UNSET, structs

from marksheet.evaluators.inputs import schema_of
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.builtin import AskingKind
from marksheet.evaluators.mapping import by_name
from marksheet.model.datasets import Dataset
from marksheet.model.errors import Conflict, InvalidInput, NotFound, counted, shown
from marksheet.model.evaluators import (
    CALLS_MODEL,
    Authored,
    Definition,
    Evaluator,
    EvaluatorVersion,
    Grants,
    Intake,
    Judge,
)
from marksheet.model.links import Checking, Detachment, InputMapping, Link, LinkChange, LinkSpec
from marksheet.model.names import check_identifier, check_name
from marksheet.model.output_configs import OutputConfig
from marksheet.model.remedies import remedy
from marksheet.service import definitions, revising
from marksheet.service.batches import check_none_await
from marksheet.service.context import Context, Facet, Ref, needs
from marksheet.store import batches, datasets, evaluators, labels, links, runs, watches
from marksheet.store.database import Tx


def _typed_mapping(
    dataset: Dataset, definition: Definition, mapping: InputMapping, words: Mapping[str, str] = {}
) -> InputMapping:
    return kind_of(definition).typed_mapping(mapping, dataset.version.fields if dataset.version else {}, words)


def _check_free(tx: Tx, dataset: Dataset, name: str) -> str:
    if links.named(tx, dataset.id, check_identifier(name)):
        raise Conflict(
            f"The dataset {dataset.name!r} already has an evaluator named {name!r}. Choose another name. "
            f"To change that evaluator instead, {remedy('new_version')}."
        )
    return name


def check_names_differ(specs: Sequence[LinkSpec]) -> None:
    for name, count in Counter(spec.name for spec in specs).items():
        if count > 1:
            raise InvalidInput(f"Two evaluators are named {name!r}. Give each a name of its own.")


def _settings(tx: Tx, dataset: Dataset, evaluator: Evaluator, spec: LinkSpec) -> links.Settings:
    _, definition = evaluators.definition(tx, evaluator)
    output = spec.output
    if output is None and not isinstance(spec.definition, Authored):
        current = definitions.current_output(tx, evaluator)
        output = None if current == evaluator.output else current
    definitions.check_output(output or evaluator.output, definition)
    return {
        "evaluator_id": evaluator.id,
        "input_mapping": _typed_mapping(dataset, definition, spec.mapping, spec.words),
        "output_config": output,
        "description": spec.description,
    }


def attach(tx: Tx, context: Context, dataset: Dataset, spec: LinkSpec, criteria_id: int | None = None) -> Link:
    name, evaluator = _check_free(tx, dataset, spec.name), definitions.obtain(tx, context, spec)
    if criteria_id is None:
        labels.vacate(tx, dataset.id, name)
    settings = _settings(tx, dataset, evaluator, spec)
    return links.get(tx, links.create(tx, dataset.id, name, criteria_id, context.user_id, **settings))


def _check_unbound(link: Link) -> None:
    if link.criteria_id is not None:
        raise Conflict(
            f"{link.name!r} scores a benchmark's criteria, which gives it its name and labels. Use another name."
        )


def _with_examples(tx: Tx, link: Link, new: Authored) -> Authored:
    """A judge keeps the examples that it adopted, since no file or form that describes it holds them."""
    _, latest = evaluators.definition(tx, link.evaluator)
    if isinstance(new, Judge) and isinstance(latest, Judge) and new.examples is UNSET:
        return structs.replace(new, examples=latest.examples, lessons=latest.lessons)
    return new


def _redeclared(tx: Tx, link: Link | None, spec: LinkSpec) -> LinkSpec:
    if link is None or not isinstance(spec.definition, Judge):
        return spec
    return structs.replace(spec, definition=_with_examples(tx, link, spec.definition))


class _Kept(NamedTuple):
    """The evaluator that a link keeps when a spec of its name is declared."""

    evaluator: Evaluator
    new_version: Authored | None
    shared: bool


def _kept(tx: Tx, link: Link, spec: LinkSpec) -> _Kept | None:
    """None if the link is given another evaluator. Other datasets keep the one that they share as it is."""
    _check_unbound(link)
    _, latest = evaluators.definition(tx, link.evaluator)
    if not isinstance(spec.definition, Authored) or type(spec.definition) is not type(latest):
        return None
    changed, shared = spec.definition != latest, len(links.of_evaluators(tx, [link.evaluator.id])) > 1
    return None if changed and shared else _Kept(link.evaluator, spec.definition if changed else None, shared)


def foresee(tx: Tx, dataset: Dataset | None, spec: LinkSpec, version_name: str | None) -> definitions.Resolved:
    """What the link would stand for once `declare` had made it. Nothing is written."""
    name = check_identifier(spec.name)
    link = links.named(tx, dataset.id, name) if dataset else None
    spec = _redeclared(tx, link, spec)
    kept = _kept(tx, link, spec) if link else None
    if kept and kept.shared:
        spec = structs.replace(spec, output=spec.output or kept.evaluator.output)
    found = definitions.of_spec(tx, spec, version_name)
    if not isinstance(spec.definition, Authored):
        return found
    if not kept or kept.new_version:
        added = definitions.next_version_name(tx, kept.evaluator if kept else None, spec.version_name)
        if version_name in (None, added):
            return found
        if not kept:
            raise NotFound(f"version_name {shown(version_name)} is no version of {name!r}, which has only {added}.")
    used, definition = definitions.version(tx, kept.evaluator, version_name)
    return found._replace(definition=definition, version=used)


def declare(tx: Tx, context: Context, dataset: Dataset, spec: LinkSpec) -> Link:
    """Make a dataset's link of this name match the spec. Changed source is a new version of the same evaluator."""
    if (link := links.named(tx, dataset.id, check_identifier(spec.name))) is None:
        return attach(tx, context, dataset, spec)
    (before, _), spec = evaluators.definition(tx, link.evaluator), _redeclared(tx, link, spec)
    if (kept := _kept(tx, link, spec)) is None:
        evaluator = definitions.obtain(tx, context, spec)
    else:
        if new := kept.new_version:
            definitions.add_version(tx, context, kept.evaluator, new, spec.version_name, spec.prompt_version_id)
        if not kept.shared:
            evaluators.update(tx, kept.evaluator.id, **definitions.defaults(spec))
        evaluator = evaluators.get(tx, kept.evaluator.id)
    if isinstance(spec.definition, Authored):
        definitions.keep_grants(tx, before, evaluator)
    links.update(tx, link.id, **_settings(tx, dataset, evaluator, spec))
    links.drop_unlinked(tx, [link.evaluator.id])
    return links.get(tx, link.id)


def _revise(tx: Tx, context: Context, link: Link, change: LinkChange, new: Authored, checking: Checking) -> Evaluator:
    """Give a link a new version. Returns its evaluator, which may now be a copy."""
    evaluator, (before, was) = link.evaluator, evaluators.definition(tx, link.evaluator)
    output = link.output if change.output is UNSET else change.output or evaluator.output
    if change.reach == "copy" and type(new) is type(was) and revising.others(tx, link):
        copy = LinkSpec(change.name or link.name, new, output=output, description=evaluator.description)
        evaluator = definitions.obtain(tx, context, structs.replace(copy, version_name=change.version_name))
    else:
        definitions.add_version(tx, context, evaluator, new, change.version_name, change.prompt_version_id)
        if change.reach != "regardless":
            revising.check_harmless(tx, link, was, new)
        if output != link.output:
            revising.pass_on(tx, link, output)
    revising.check_connection(tx, new, was, checking)
    definitions.keep_grants(tx, before, evaluator)
    return evaluator


def detach(tx: Tx, link_ids: Sequence[int], with_prompts: bool = False) -> list[int]:
    check_none_await(batches.runs_awaiting(tx, link_ids=link_ids))
    runs.cancel_links(tx, link_ids)
    return links.delete(tx, link_ids, with_prompts)


class Evaluators(Facet):
    @needs("viewer")
    def builtins(self) -> list[Evaluator]:
        """The installed built-ins."""
        with self._db.read() as tx:
            return evaluators.builtins(tx)

    @needs("viewer")
    def versions(self, evaluator_id: int) -> list[EvaluatorVersion]:
        """An evaluator's versions, oldest first."""
        with self._db.read() as tx:
            return evaluators.versions(tx, [evaluators.get(tx, evaluator_id).id])

    @needs("member")
    def intake(self, dataset: Ref, definition: Definition) -> Intake:
        """The inputs that a definition would have on a dataset. Nothing is run or stored."""
        with self._db.read() as tx:
            version = datasets.get(tx, dataset).version
        shape = (kind := kind_of(definition)).signature(fields := version.fields if version else {})
        named = by_name(InputMapping(), shape.mapped, fields)
        mark = {CALLS_MODEL: True} if isinstance(kind, AskingKind) else {}
        return Intake(schema_of(shape.inputs) | mark, shape.frame, shape.open_ended, named)

    @needs("viewer")
    def output(self, evaluator_id: int) -> OutputConfig:
        """The labels and direction that a dataset gets if it shares an evaluator now."""
        with self._db.read() as tx:
            return definitions.current_output(tx, evaluators.get(tx, evaluator_id))

    @needs("admin")
    def grant(self, evaluator_id: int, grants: Grants, version_name: str | None = None) -> EvaluatorVersion:
        """Set what one version of a code evaluator may use when it is confined. New code starts with nothing."""
        for path in (*grants.read, *grants.write):
            if not os.path.isabs(check_name("A granted path", path)):
                raise InvalidInput(f"The path {path!r} must be absolute, as the workers see it.")
        for name in grants.variables:
            if not name.isidentifier():
                raise InvalidInput(f"{shown(name)} is not the name of a variable. Give the name alone.")
        with self._db.write() as tx:
            evaluator = evaluators.get(tx, evaluator_id)
            version, definition = definitions.version(tx, evaluator, version_name)
            if version is None or not kind_of(definition).start().users_code:
                raise InvalidInput(f"{evaluator.name!r} is not a code evaluator, so it needs no grants.")
            evaluators.set_grants(tx, version.id, grants)
            return structs.replace(version, grants=grants)


class Links(Facet):
    @needs("viewer")
    def list(self, dataset: Ref | None = None) -> builtins.list[Link]:
        """The links of one dataset, or of all."""
        with self._db.read() as tx:
            return links.of_dataset(tx, None if dataset is None else datasets.get(tx, dataset).id)

    @needs("viewer")
    def get(self, link_id: int) -> Link:
        """A link, by id."""
        with self._db.read() as tx:
            return links.get(tx, link_id)

    @needs("member")
    def attach(self, dataset: Ref, spec: LinkSpec, checking: Checking = "present") -> Link:
        """Attach a built-in, a stored evaluator or a new one to a dataset."""
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
        revising.check_paths(self._db, found, spec.mapping, InputMapping(), checking)
        with self._db.write() as tx:
            link = attach(tx, self._context, datasets.get(tx, dataset), spec)
            revising.check_connection(tx, evaluators.definition(tx, link.evaluator)[1], None, checking)
            return link

    @needs("member")
    def declare(self, dataset: Ref, specs: builtins.list[LinkSpec]) -> builtins.list[Link]:
        """Attach all of these or none, as a run does: an evaluator that has one's name is changed to match it."""
        check_names_differ(specs)
        with self._db.read() as tx:
            found = datasets.get(tx, dataset)
            known = {link.name: link.mapping for link in links.of_dataset(tx, found.id)}
        for spec in specs:
            revising.check_paths(self._db, found, spec.mapping, known.get(spec.name, InputMapping()), "present")
        with self._db.write() as tx:
            declared = [declare(tx, self._context, datasets.get(tx, found.id), spec) for spec in specs]
            for link in declared:
                revising.check_connection(tx, evaluators.definition(tx, link.evaluator)[1], None, "present")
            return declared

    @needs("member")
    def update(self, link_id: int, change: LinkChange, checking: Checking = "present") -> Link:
        """Change a link, or give its evaluator a new version. Past executions keep what they used."""
        if change.mapping:
            with self._db.read() as tx:
                dataset = datasets.get(tx, (link := links.get(tx, link_id)).dataset_id)
            revising.check_paths(self._db, dataset, change.mapping, link.mapping, checking)
        with self._db.write() as tx:
            revising.check_current(tx, link := links.get(tx, link_id), change.based_on)
            dataset, values, evaluator = datasets.get(tx, link.dataset_id), links.Changes(), link.evaluator
            if change.definition is not None:
                new = _with_examples(tx, link, change.definition)
                evaluator = _revise(tx, self._context, link, change, new, checking)
                values["evaluator_id"] = evaluator.id
            _, definition = evaluators.definition(tx, evaluator)
            if change.name is not UNSET and change.name != link.name:
                _check_unbound(link)
                values["name"] = _check_free(tx, dataset, change.name)
                labels.rename(tx, dataset.id, link.name, change.name)
            if change.mapping is not UNSET or change.definition is not None:
                mapping = link.mapping if change.mapping is UNSET else change.mapping or InputMapping()
                values["input_mapping"] = _typed_mapping(dataset, definition, mapping)
            if change.output is not UNSET and change.output != link.output:
                _check_unbound(link)
                values["output_config"] = change.output
            if change.description is not UNSET:
                values["description"] = change.description
            links.update(tx, link_id, **values)
            link = links.get(tx, link_id)
            definitions.check_output(link.output, definition)
            return link

    @needs("viewer")
    def detachment(self, link_id: int) -> Detachment:
        """What detaching a link would delete, cancel and keep."""
        with self._db.read() as tx:
            link = links.get(tx, link_id)
            orphans, prompts = links.left_unused(tx, [link_id])
            others, watched = revising.others(tx, link), watches.count_results(tx, link_id)
            states = [e.status for run in runs.of_link(tx, link_id) for e in run.executions if e.link_id == link_id]
        running = sum(state in ("running", "unknown") for state in states)
        return Detachment(bool(orphans), prompts, others, running, len(states) - running, watched)

    @needs("member")
    def detach(
        self, link_ids: builtins.list[int], delete_prompts: bool = False, force: bool = False
    ) -> builtins.list[int]:
        """Delete links, and return the ids that existed. Their finished executions stay readable.

        One that has results from a watch needs `force`, and they go too.
        """
        with self._db.write() as tx:
            for link_id in () if force else link_ids:
                if count := watches.count_results(tx, link_id):
                    raise Conflict(
                        f"{links.get(tx, link_id).name!r} has {counted(count, 'result')} from a watch, which would be "
                        f"lost. To change the evaluator and keep its results, {remedy('new_version')}. "
                        f"To delete them too, {remedy('force')}."
                    )
            return detach(tx, link_ids, delete_prompts)
