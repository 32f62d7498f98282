"""Checks evaluators and their output configs, and stores their versions."""

from itertools import count
from typing import Any

from marksheet.evaluators.inputs import schema_of
from marksheet.evaluators.judge import placeholders
from marksheet.evaluators.runner import RETIRED, mapped_inputs, signature_of
from marksheet.model import limits
from marksheet.model.errors import Conflict, InvalidInput, NotFound, choices, shown
from marksheet.model.evaluators import (
    PASS_FAIL,
    Builtin,
    Code,
    Definition,
    Evaluator,
    EvaluatorVersion,
    Grants,
    Judge,
    LinkSpec,
    OutputConfig,
    Shared,
)
from marksheet.model.judges import PAIRWISE
from marksheet.model.names import check_name
from marksheet.service.context import Context
from marksheet.store import evaluators, prompts
from marksheet.store.database import Tx

_KINDS = {Code: "CODE", Judge: "LLM"}
_RESERVED_PARAMETERS = {"model", "messages", "system", "response_format", "stream", "n", "tools", "tool_choice"}


def obtain(tx: Tx, context: Context, spec: LinkSpec) -> Evaluator:
    """The evaluator that a spec names, or a new one with its first version."""
    definition = spec.definition
    if isinstance(definition, Shared):
        if (shared := evaluators.get(tx, definition.evaluator_id)).retired:
            raise InvalidInput(RETIRED.format(shared.name))
        return shared
    if isinstance(definition, Builtin):
        known = {each.name: each for each in evaluators.builtins(tx)}
        if definition.name not in known:
            raise NotFound(f"There is no built-in {shown(definition.name)}. {choices(definition.name, known)}")
        return known[definition.name]
    evaluator_id = evaluators.create(
        tx, name=spec.name, kind=_KINDS[type(definition)], input_schema={}, **defaults(spec)
    )
    add_version(tx, context, evaluators.get(tx, evaluator_id), definition, spec.version_name, spec.prompt_version_id)
    return evaluators.get(tx, evaluator_id)


def defaults(spec: LinkSpec) -> dict[str, Any]:
    """What a link that shares this evaluator gets, unless it sets its own."""
    return {"description": spec.description, "output_config": spec.output or OutputConfig()}


def add_version(
    tx: Tx,
    context: Context,
    evaluator: Evaluator,
    definition: Code | Judge,
    name: str | None,
    prompt_version_id: int | None,
) -> None:
    if evaluator.kind != _KINDS[type(definition)]:
        raise InvalidInput(f"{evaluator.name!r} is a {evaluator.kind} evaluator, and cannot take this version.")
    if isinstance(definition, Code) and definition.calling:
        raise InvalidInput("An evaluator cannot have `calling`, which marks a run's task.")
    schema = checked_schema(definition)
    taken = evaluators.version_names(tx, evaluator.id)
    if name is None:
        name = next(free for number in count(len(taken) + 1) if (free := f"v{number}") not in taken)
    elif check_name("version_name", name) in taken:
        raise Conflict(f"version_name {name!r} is taken. {evaluator.name!r} has the versions {', '.join(taken)}.")
    prompt = None
    if isinstance(definition, Judge):
        based_on = prompts.in_use(tx, evaluator.id) if prompt_version_id is None else prompt_version_id
        prompt = prompts.save(tx, evaluator.name, definition, based_on, context.user_id)
    values = {"name": name, "definition": definition, "prompt_version_id": prompt, "user_id": context.user_id}
    evaluators.add_version(tx, evaluator_id=evaluator.id, **values)
    evaluators.update(tx, evaluator.id, input_schema=schema)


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


def checked_schema(definition: Code | Judge) -> dict[str, Any]:
    if not 0 < definition.timeout <= 1e6:
        raise InvalidInput(f"The timeout must be a number of seconds above 0, not {definition.timeout}.")
    if isinstance(definition, Judge):
        _check_judge(definition)
    else:
        _check_code(definition)
    return schema_of(mapped_inputs(signature_of(definition)))


def _check_judge(judge: Judge) -> None:
    if not any(message.role == "user" and message.content.strip() for message in judge.messages):
        raise InvalidInput("A judge's prompt needs a user message that is not empty.")
    if not all(check_name("A judge's model", judge.model).partition("/")):
        raise InvalidInput(f"The model {judge.model!r} must be written connection/model, as in openai/{judge.model}.")
    if not 1 <= judge.repeats <= limits.REPEATS:
        raise InvalidInput(f"repeats must be 1 to {limits.REPEATS}, not {judge.repeats}.")
    if reserved := sorted(_RESERVED_PARAMETERS.intersection(judge.parameters)):
        raise InvalidInput(f"A judge cannot set the parameter {reserved[0]!r}, which Marksheet decides. Leave it out.")
    if not isinstance(judge.parameters.get("output_config", {}), dict):
        raise InvalidInput("The parameter output_config must be an object.")
    placeholders.check(judge)
    names = {each.name for each in signature_of(judge).inputs}
    if judge.pairwise and not names >= {"a", "b"}:
        raise InvalidInput("A pairwise prompt must show {{a}} first and {{b}} second.")


def _check_code(code: Code) -> None:
    if not 256 <= code.memory_mb < 2**31:
        raise InvalidInput(f"The memory limit must be 256 MB or more, not {code.memory_mb}.")
    if code.scope not in ("auto", "rows", "whole"):
        raise InvalidInput(f"The scope cannot be {shown(code.scope)}. Choose from: auto, rows, whole.")


def check_labels(definition: Definition, output: OutputConfig) -> None:
    if isinstance(definition, Judge) and len(output.values) < 2:
        raise InvalidInput("A judge needs two labels or more to choose from, as in labels = { good = 1, bad = 0 }.")
    if isinstance(definition, Judge) and definition.pairwise and output.values != PAIRWISE.values:
        raise InvalidInput("A pairwise judge's labels are a, b, tie and inconsistent, and cannot be changed.")


def check_output(output: OutputConfig | None, evaluator: Evaluator | None = None) -> None:
    if output is None:
        return
    labels = [choice.label for choice in output.values]
    numbers = [output.lower, output.upper, output.threshold, *(choice.score for choice in output.values)]
    if not all(number is None or abs(number) <= 1e300 for number in numbers):
        raise InvalidInput("An output config's scores and bounds must be finite numbers.")
    if (output.kind == "categorical") != bool(labels):
        raise InvalidInput("A categorical output config needs labels, and no other kind takes them.")
    for label in labels:
        check_name("A label", label)
    if len({label.lower() for label in labels}) < len(labels):
        raise InvalidInput(f"The labels {shown(labels)} must differ from one another, in more than case.")
    if output.lower is not None and output.upper is not None and output.lower >= output.upper:
        raise InvalidInput(f"The lower bound {output.lower:g} must be below the upper bound {output.upper:g}.")
    if labels and evaluator and evaluator.kind == "BUILTIN" and evaluator.output.values == PASS_FAIL.values:
        if len(labels) == 1:
            raise InvalidInput(f"{evaluator.name} passes or fails, so it needs two labels.")
        scores = {choice.score for choice in output.values} - {None}
        if len(scores) < 2 and {label.lower() for label in labels} != {"true", "false"}:
            raise InvalidInput(
                f"{evaluator.name} passes or fails, and the labels {shown(labels)} do not say which is which. "
                "Give the label of a pass the highest score, and that of a fail the lowest."
            )
