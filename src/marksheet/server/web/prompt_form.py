"""Prompts and models as their form has them: what the form starts from, and the variants that its text makes."""

from collections.abc import Mapping
from typing import Any

import msgspec

from marksheet.client.judges import capped
from marksheet.model import limits
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Message
from marksheet.model.generation import Generation
from marksheet.model.runs import Application
from marksheet.model.variants import variant_name
from marksheet.server.web.datapoints import as_text

_PARTS = {"prompts": ("label", "system", "user", "conversation"), "models": ("model",)}
_SETTINGS = ("max_tokens", "parameters", "schema", "tools", "timeout", "output_field")


class PromptForm:
    """Each prompt and model has a key, which ends its fields' names. `prompts` and `models` list the keys."""

    def __init__(self, typed: Mapping[str, str]) -> None:
        self.typed = dict(typed)
        self.keys = {group: self._keys(group) for group in _PARTS}

    def __getitem__(self, name: str) -> str:
        return self.typed.get(name, "")

    def _keys(self, group: str) -> list[int]:
        """After the pressed button, if it adds or removes one. A new prompt starts as a copy of the last."""
        keys = list(dict.fromkeys(int(word) for word in self[group].split() if word.isdecimal() and len(word) < 9))
        keys = keys[: limits.VARIANTS] or [1]
        if self["add"] == group and len(keys) < limits.VARIANTS:
            new = max(keys) + 1
            for part in _PARTS[group]:
                self.typed[f"{part}.{new}"] = "" if part in ("label", "model") else self[f"{part}.{keys[-1]}"]
            return [*keys, new]
        return [key for key in keys if self["remove"] != f"{group}.{key}"] or keys

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self[f"model.{key}"].strip() for key in self.keys["models"]))))

    @property
    def output_field(self) -> str | None:
        return self["output_field"] or None

    @property
    def has_settings(self) -> bool:
        return any(self[name] for name in _SETTINGS)

    def variants(self) -> dict[str, Application]:
        prompts = self._prompts()
        if not self.models:
            raise InvalidInput("No model is chosen. Name one as connection/model.")
        settings = {
            "parameters": capped(
                self._json("parameters", dict[str, Any], 'a JSON object, such as {"temperature": 0}') or {},
                self._json("max_tokens", int, "a whole number"),
                "The form",
            ),
            "schema": self._json("schema", dict[str, Any], "a JSON schema"),
            "tools": self._json("tools", tuple[dict[str, Any], ...], "a JSON list of tools") or (),
            "timeout": limits.GENERATION_SECONDS if (t := self._json("timeout", float, "a number")) is None else t,
        }
        return {
            variant_name(label, model): Application(
                Generation(model, messages, conversation, **settings), output_field=self.output_field
            )
            for label, (messages, conversation) in prompts.items()
            for model in self.models
        }

    def _prompts(self) -> dict[str, tuple[tuple[Message, ...], str | None]]:
        found = {}
        for key in self.keys["prompts"]:
            label = self[f"label.{key}"].strip() or f"prompt{key}"
            texts = Message("system", self[f"system.{key}"]), Message("user", self[f"user.{key}"])
            conversation = self[f"conversation.{key}"] or None
            if not (texts[1].content.strip() or conversation):
                raise InvalidInput(f"The prompt {shown(label)} is empty. Write its message, with {{name}} for a field.")
            if label in found:
                raise InvalidInput(f"Two prompts are named {shown(label)}. Give each a name of its own.")
            found[label] = tuple(each for each in texts if each.content.strip()), conversation
        return found

    def _json(self, name: str, shape: Any, wanted: str) -> Any:
        try:
            return msgspec.json.decode(self[name], type=shape) if self[name].strip() else None
        except (ValueError, RecursionError):
            raise InvalidInput(f"The field {name!r} must be {wanted}, not {shown(self[name])}.") from None


def filled(tasks: Mapping[str, Application]) -> PromptForm | None:
    """The form that makes these runs' tasks again. None where it has no fields for some of what they do."""
    prompts: dict[tuple[str, ...], None] = {}
    models: dict[tuple[str, ...], None] = {}
    typed = {}
    for name, task in tasks.items():
        if not isinstance(code := task.code, Generation):
            return None
        label = name.removesuffix(f"@{code.model}").rpartition(":")[2] if name.endswith(f"@{code.model}") else ""
        texts = {each.role: each.content for each in code.messages}
        prompts[label, texts.get("system", ""), texts.get("user", ""), code.conversation or ""] = None
        models[code.model,] = None
        parameters = dict(code.parameters)
        timeout = None if code.timeout == limits.GENERATION_SECONDS else code.timeout
        values = (
            parameters.pop("max_tokens", None),
            parameters,
            code.schema,
            list(code.tools),
            timeout,
            task.output_field,
        )
        typed = {setting: as_text(value) if value else "" for setting, value in zip(_SETTINGS, values)}
    for group, items in (("prompts", prompts), ("models", models)):
        typed[group] = " ".join(map(str, range(1, len(items) + 1)))
        typed |= {f"{part}.{n}": text for n, item in enumerate(items, 1) for part, text in zip(_PARTS[group], item)}
    try:
        made = list((form := PromptForm(typed)).variants().values())
    except InvalidInput:
        return None
    return form if len(made) == len(tasks) and all(task in made for task in tasks.values()) else None
