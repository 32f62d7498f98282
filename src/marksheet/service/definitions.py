"""What a link or a spec stands for, and the storing of evaluators and their versions."""

from itertools import count
from typing import NamedTuple

from msgspec import structs

from marksheet.evaluators import output_configs
from marksheet.evaluators.kinds import KINDS, kind_of
from marksheet.evaluators.kinds.builtin import RETIRED
from marksheet.model.errors import Conflict, InvalidInput, NotFound, choices, shown
from marksheet.model.evaluators import (
    Authored,
    Builtin,
    Code,
    Definition,
    Evaluator,
    EvaluatorKind,
    EvaluatorVersion,
    Grants,
)
from marksheet.model.links import InputMapping, Link, LinkSpec, Shared
from marksheet.model.names import check_name
from marksheet.model.output_configs import OutputConfig
from marksheet.service.context import Context
from marksheet.store import evaluators, links, prompts
from marksheet.store.database import Tx


class Resolved(NamedTuple):
    """What a link or a spec stands for. `version` is None for a built-in, and for what is not stored yet."""

    definition: Definition
    mapping: InputMapping
    output: OutputConfig
    version: EvaluatorVersion | None = None


def of_link(tx: Tx, link: Link, version_name: str | None) -> Resolved:
    used, definition = version(tx, link.evaluator, version_name)
    return Resolved(definition, link.mapping, link.output, used)


def of_spec(tx: Tx, spec: LinkSpec, version_name: str | None) -> Resolved:
    """Refuses a definition or an output config that could not be stored."""
    if isinstance(spec.definition, Authored):
        check_evaluator(spec.definition)
        found = Resolved(spec.definition, spec.mapping, spec.output or OutputConfig())
    else:
        evaluator = _stored(tx, spec.definition)
        used, definition = version(tx, evaluator, version_name)
        found = Resolved(definition, spec.mapping, spec.output or current_output(tx, evaluator), used)
    check_output(found.output, found.definition)
    return found


def current_output(tx: Tx, evaluator: Evaluator) -> OutputConfig:
    """What sharing an evaluator starts from: its own config, or the one set last if no link uses that any more."""
    users = [] if evaluator.is_builtin else links.of_evaluators(tx, [evaluator.id])
    if not users or any(link.output == evaluator.output for link in users):
        return evaluator.output
    return max(users, key=lambda link: link.updated_at).output


def _stored(tx: Tx, named: Builtin | Shared) -> Evaluator:
    if isinstance(named, Shared):
        if (shared := evaluators.get(tx, named.evaluator_id)).retired:
            raise InvalidInput(RETIRED.format(shared.name))
        return shared
    known = {each.name: each for each in evaluators.builtins(tx)}
    if named.name not in known:
        raise NotFound(f"There is no built-in {shown(named.name)}. {choices(named.name, known)}")
    return known[named.name]


def obtain(tx: Tx, context: Context, spec: LinkSpec) -> Evaluator:
    """The evaluator that a spec names, or a new one with its first version."""
    if not isinstance(definition := spec.definition, Authored):
        return _stored(tx, definition)
    evaluator_id = evaluators.create(tx, spec.name, check_evaluator(definition), input_schema={}, **defaults(spec))
    add_version(tx, context, evaluators.get(tx, evaluator_id), definition, spec.version_name, spec.prompt_version_id)
    return evaluators.get(tx, evaluator_id)


def defaults(spec: LinkSpec) -> evaluators.Defaults:
    """What a link that shares this evaluator gets, unless it sets its own."""
    return {"description": spec.description, "output_config": spec.output or OutputConfig()}


def check_evaluator(definition: Authored) -> EvaluatorKind:
    """Returns the kind under which it is stored."""
    kind = kind_of(definition)
    if kind.name == "TASK":
        raise InvalidInput("An evaluator cannot have `calling`, which marks a run's task.")
    kind.check()
    return kind.name


def next_version_name(tx: Tx, evaluator: Evaluator | None, name: str | None) -> str:
    """The name of the version that is added next: `name`, if that is free. None is a new evaluator."""
    taken = evaluators.version_names(tx, evaluator.id) if evaluator else []
    if name is None:
        return next(free for number in count(len(taken) + 1) if (free := f"v{number}") not in taken)
    if check_name("version_name", name) in taken and evaluator:
        raise Conflict(f"version_name {name!r} is taken. {evaluator.name!r} has the versions {', '.join(taken)}.")
    return name


def add_version(
    tx: Tx,
    context: Context,
    evaluator: Evaluator,
    definition: Authored,
    name: str | None,
    prompt_version_id: int | None,
) -> None:
    kind = kind_of(definition)
    if evaluator.kind != check_evaluator(definition):
        raise InvalidInput(f"{evaluator.name!r} is {KINDS[evaluator.kind].noun}, so {kind.noun} cannot be its version.")
    name, prompt = next_version_name(tx, evaluator, name), None
    if asked := kind.prompt():
        # Phoenix's API shows a judge's messages as a prompt, with versions of its own.
        based_on = prompts.in_use(tx, evaluator.id) if prompt_version_id is None else prompt_version_id
        prompt = prompts.save(tx, evaluator.name, asked, based_on, context.user_id)
    evaluators.add_version(tx, evaluator.id, name, definition, prompt, context.user_id)
    evaluators.update(tx, evaluator.id, input_schema=kind.input_schema())


def keep_grants(tx: Tx, before: EvaluatorVersion | None, evaluator: Evaluator) -> None:
    """Grants are given to code, so the latest version has those of `before` if only its limits are different."""
    if before is None or before.grants == Grants() or not isinstance(was := before.definition, Code):
        return
    after, now = evaluators.definition(tx, evaluator)
    same = isinstance(now, Code) and was == structs.replace(
        now, timeout=was.timeout, memory_mb=was.memory_mb, scope=was.scope, cache=was.cache
    )
    if after and same:
        evaluators.set_grants(tx, after.id, before.grants)


def version(tx: Tx, evaluator: Evaluator, name: str | None) -> tuple[EvaluatorVersion | None, Definition]:
    """The version of this name, or the latest."""
    if evaluator.retired:
        raise InvalidInput(RETIRED.format(evaluator.name))
    if name is not None and name not in (names := evaluators.version_names(tx, evaluator.id)):
        raise NotFound(f"version_name {shown(name)} is no version of {evaluator.name!r}. {choices(name, names)}")
    return evaluators.definition(tx, evaluator, name)


def confinement(context: Context, version: EvaluatorVersion | None) -> Grants | None:
    """Code is confined if a server runs it, and wherever it runs if it came through one."""
    if context.served or (version and version.user_id is not None):
        return version.grants if version else Grants()
    return None


def check_output(output: OutputConfig, definition: Definition) -> None:
    output_configs.check(output)
    kind_of(definition).check_output(output)
