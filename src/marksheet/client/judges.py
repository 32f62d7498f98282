"""A judge as a user describes it: a prompt and labels, or the name of a ready-made one, and a model."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from marksheet.client.entries import Entry
from marksheet.evaluators.judge import template
from marksheet.evaluators.judge.ready import READY, SYSTEM
from marksheet.llm.completions import TOKEN_PARAMETERS
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Judge, Message
from marksheet.model.judges import PAIRWISE, Protocol
from marksheet.model.output_configs import Choice, OutputConfig

# The keys that only a judge takes.
KEYS = ("model", "prompt", "system", "parameters", "max_tokens", "repeats")


def usual_protocol(connection: str) -> Protocol:
    """What a connection of this name speaks, unless the user says."""
    return "anthropic" if connection.strip() == "anthropic" else "openai"


def is_judge(use: str) -> bool:
    return use == "judge" or use in READY


def judge(entry: Entry, place: str) -> Judge:
    ready = READY.get(entry.use)
    if not entry.model:
        raise InvalidInput(f"{place}: a judge needs a model, written connection/model, as in model=openai/gpt-5-mini.")
    if not (prompt := entry.prompt or (ready and ready.prompt)):
        raise InvalidInput(f"{place}: a judge needs a prompt, as in prompt='Is this polite? {{{{response}}}}'.")
    system = entry.system or (SYSTEM if ready else None)
    messages = (*([Message("system", system)] if system else []), Message("user", prompt))
    style = template.format_of(message.content for message in messages)
    given = {key: value for key in ("repeats", "timeout") if (value := getattr(entry, key)) is not None}
    parameters = capped(entry.parameters or {}, entry.max_tokens, place)
    return Judge(messages, entry.model, style, parameters, pairwise=entry.use == "pairwise", **given)


def ready_made(name: str) -> Judge:
    """As it is before a model is chosen."""
    return structs.replace(judge(Entry(name, model="unset"), name), model="")


def capped(parameters: Mapping[str, Any], max_tokens: int | None, place: str) -> dict[str, Any]:
    """The token cap has a setting of its own, and is stored as one of the parameters."""
    if max_tokens is None:
        return dict(parameters)
    if twice := [name for name in TOKEN_PARAMETERS if name in parameters]:
        raise InvalidInput(f"{place}: max_tokens is given, and so is {twice[0]} among the parameters. Keep one.")
    return {**parameters, "max_tokens": max_tokens}


def output(use: str) -> OutputConfig | None:
    if use == "pairwise" or use not in READY:
        return PAIRWISE if use in READY else None
    return OutputConfig("categorical", READY[use].direction, tuple(Choice(*pair) for pair in READY[use].labels.items()))


def labels(text: str, place: str) -> dict[str, str] | list[str]:
    """Labels as typed on a command line: `good:1,bad:0`, or `red,green` for labels without scores."""
    pairs = [part.strip().rpartition(":") for part in text.split(",")]
    if len({bool(colon) for _, colon, _ in pairs}) > 1:
        raise InvalidInput(f"{place}: labels={shown(text)} scores only some labels. Write them all as good:1,bad:0.")
    return (
        {label.strip(): score.strip() for label, _, score in pairs} if pairs[0][1] else [label for _, _, label in pairs]
    )
