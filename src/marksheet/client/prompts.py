"""Prompts and models as a user lists them, and the generation that each pair becomes."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from marksheet.client.judges import capped
from marksheet.client.settings import read_settings
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Message, TemplateFormat
from marksheet.model.generation import Generation
from marksheet.model.variants import variant_name

T = TypeVar("T")
Listed = str | dict[str, Any]


class Sampling(Struct, frozen=True, kw_only=True):
    """What goes to the provider. A model's own settings win over a prompt's, and those over the task's."""

    parameters: dict[str, Any] | None = None
    max_tokens: Annotated[int, Meta(gt=0, le=10**9)] | None = None
    temperature: float | None = None


class ModelEntry(Sampling, frozen=True):
    model: str
    name: str | None = None


class PromptEntry(Sampling, frozen=True, kw_only=True):
    """The keys of one prompt. `tools` and `schema` may name a JSON file."""

    prompt: str | None = None
    file: str | None = None
    system: str | None = None
    messages: list[Message] | None = None
    conversation: str | None = None
    template_format: TemplateFormat | None = None
    tools: list[dict[str, Any]] | str | None = None
    schema: dict[str, Any] | str | None = None


class GenerationEntry(PromptEntry, frozen=True, kw_only=True):
    """The keys of a task that generates. Those of a prompt hold for each of `prompts` that does not set them."""

    model: str | None = None
    models: list[Listed] | None = None
    prompts: dict[str, Listed] | list[Listed] | None = None


def generations(entry: GenerationEntry, place: str, folder: Path) -> dict[str, Generation]:
    """Each prompt by each model, under the name of the pair."""
    models, prompts = _models(entry, place), _prompts(entry, place, folder)
    pairs = (
        (variant_name(name, model.name or model.model), _generation(prompt, model, place))
        for name, prompt in prompts.items()
        for model in models
    )
    return _distinct(pairs, "variants", place)


def _distinct(named: Iterable[tuple[str, T]], what: str, place: str) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, each in named:
        if name in found:
            raise InvalidInput(f"{place}: two {what} are named {shown(name)}. Give each a name of its own.")
        found[name] = each
    return found


def _models(entry: GenerationEntry, place: str) -> list[ModelEntry]:
    if entry.model is not None and entry.models is not None:
        raise InvalidInput(f"{place}: model and models are both given. List them all in models.")
    if not (listed := [entry.model] if entry.model else entry.models):
        raise InvalidInput(f"{place}: name a model, written connection/model, as in model=openai/gpt-5-mini.")
    return [
        read_settings(ModelEntry, {"model": one} if isinstance(one, str) else one, f"{place}, model {number}")
        for number, one in enumerate(listed, 1)
    ]


def _prompts(entry: GenerationEntry, place: str, folder: Path) -> dict[str, PromptEntry]:
    own = PromptEntry(**{key: getattr(entry, key) for key in PromptEntry.__struct_fields__})
    shared = _loaded(own, place, folder)
    if entry.prompts is None:
        return {Path(entry.file).stem if entry.file else "": _complete(shared, place)}
    if entry.prompt is not None or entry.file is not None:
        raise InvalidInput(f"{place}: prompts is given, and so is a single prompt. List them all in prompts.")
    if not entry.prompts:
        raise InvalidInput(f'{place}: prompts is empty. Write one, as in prompts = {{ plain = "{{question}}" }}.')
    listed = entry.prompts if isinstance(entry.prompts, dict) else _named(entry.prompts, place)
    found = {}
    for name, one in listed.items():
        where = f"{place}, prompt {shown(name)}"
        own = read_settings(PromptEntry, {"prompt": one} if isinstance(one, str) else one, where)
        found[name] = _complete(_over(shared, _loaded(own, where, folder), where), where)
    return found


def _named(prompts: list[Listed], place: str) -> dict[str, Listed]:
    def name(number: int, one: Listed) -> str:
        return Path(str(one["file"])).stem if isinstance(one, dict) and "file" in one else f"prompt{number}"

    return _distinct(((name(number, one), one) for number, one in enumerate(prompts, 1)), "prompts", place)


def _complete(prompt: PromptEntry, place: str) -> PromptEntry:
    if not (prompt.prompt or prompt.messages or prompt.conversation):
        raise InvalidInput(
            f"{place}: there is nothing to ask. Give a prompt, as in prompt='Answer: {{question}}', the file that "
            "holds one, or as conversation the field that holds each row's messages."
        )
    return prompt


def _parameters(settings: Sampling, place: str) -> dict[str, Any]:
    parameters = capped(settings.parameters or {}, settings.max_tokens, place)
    if settings.temperature is None:
        return parameters
    if "temperature" in parameters:
        raise InvalidInput(f"{place}: temperature is given, and is also among the parameters. Keep one.")
    return parameters | {"temperature": settings.temperature}


def _over(base: PromptEntry, own: PromptEntry, place: str) -> PromptEntry:
    given = {key: value for key, value in structs.asdict(own).items() if value is not None}
    parameters = _parameters(base, place) | _parameters(own, place)
    return structs.replace(base, **given | {"parameters": parameters, "max_tokens": None, "temperature": None})


def _loaded(entry: PromptEntry, place: str, folder: Path) -> PromptEntry:
    """With the contents of its files in place of their names."""
    if entry.prompt and os.path.isfile(folder / entry.prompt):
        raise InvalidInput(f"{place}: the prompt {shown(entry.prompt)} is a file's name. Give it as file, not prompt.")
    for key in ("tools", "schema"):
        if isinstance(name := getattr(entry, key), str):
            if isinstance(value := _document(path := folder / os.path.expanduser(name), place), str | None):
                raise InvalidInput(f"{place}: {path} must be a .json file that holds the {key}.")
            entry = structs.replace(entry, **{key: getattr(read_settings(PromptEntry, {key: value}, str(path)), key)})
    if entry.file is None:
        return entry
    if entry.prompt is not None:
        raise InvalidInput(f"{place}: prompt and file are both given. Keep one.")
    found = _document(path := folder / os.path.expanduser(entry.file), place)
    table = found if isinstance(found, dict) else {"prompt" if isinstance(found, str) else "messages": found}
    if "file" in table:
        raise InvalidInput(f"{path}: a prompt's file cannot name another. Write the prompt here.")
    held = _loaded(read_settings(PromptEntry, table, str(path)), str(path), path.parent)
    return _over(held, structs.replace(entry, file=None), place)


def _document(path: Path, place: str) -> Any:
    """A .json or .toml file's value, or any other's text without the line ending that editors add."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (suffix := path.suffix.lower()) in (".json", ".toml"):
            return msgspec.json.decode(text) if suffix == ".json" else tomllib.loads(text)
        return text.removesuffix("\n")
    except OSError as error:
        raise InvalidInput(f"{place}: {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{place}: {path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InvalidInput(f"{place}: {path} cannot be read. {error}.") from None


def _generation(prompt: PromptEntry, model: ModelEntry, place: str) -> Generation:
    assert not isinstance(prompt.tools, str) and not isinstance(prompt.schema, str)
    messages = (
        *([Message("system", prompt.system)] if prompt.system else []),
        *(prompt.messages or []),
        *([Message("user", prompt.prompt)] if prompt.prompt else []),
    )
    parameters = _parameters(prompt, place) | _parameters(model, place)
    tools = tuple(prompt.tools or ())
    return Generation(
        model.model, messages, prompt.conversation, prompt.template_format, parameters, tools, prompt.schema
    )
