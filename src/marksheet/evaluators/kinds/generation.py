"""A task that needs no code: a prompt, and the model whose reply is the row's output."""

import json
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from msgspec import structs

from marksheet.evaluators import mapping
from marksheet.evaluators.code.signature import Signature
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.judge import placeholders, template
from marksheet.evaluators.kinds.base import CallsModel, Kind, check_model, message_texts
from marksheet.evaluators.scorer import Plan
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Calling
from marksheet.model.generation import Generation
from marksheet.model.links import InputMapping

if TYPE_CHECKING:
    from marksheet.evaluators.generation.dialogue import Generating


class GenerationKind(Kind[Generation]):
    name = "TASK"
    noun = "a generation"
    calls_model = True

    @staticmethod
    def takes(definition: object) -> bool:
        return isinstance(definition, Generation)

    def signature(self, known: Collection[str] = ()) -> Signature:
        task = self.definition
        inputs = template.inputs(template.parse_all(task.messages, task.template_format), known)
        if task.conversation is not None:
            inputs = (*(each for each in inputs if each.name != task.conversation), Input(task.conversation))
        return Signature(False, inputs, False)

    def check(self) -> None:
        from marksheet.evaluators.generation import messages, schemas

        task = self.definition
        check_model(self.noun, self.start(), task.messages)
        if task.conversation is None and not any(m.role == "user" and m.content.strip() for m in task.messages):
            raise InvalidInput("A generation needs a prompt that is not empty, or the field of each row's messages.")
        if not messages.of_tools(task.tools) and "tool_choice" in task.parameters:
            raise InvalidInput("The parameter 'tool_choice' is set, and no tools are offered.")
        if task.schema is not None:
            schemas.checker(task.schema)

    def typed_mapping(
        self, given: InputMapping, fields: Collection[str], words: Mapping[str, str] = {}
    ) -> InputMapping:
        task, known = self.definition, mapping.known_names(given, fields)
        if task.conversation is None or task.template_format != "NONE":
            style = task.template_format or template.format_of(each.content for each in task.messages)
            placeholders.check(task.messages, style, {*known, *words}, "model", task.conversation is not None)
        typed = super().typed_mapping(given, fields, words)
        placeholders.check_reads_rows(self.signature(known).inputs, typed, fields, "model")
        return typed

    def meaning(self) -> object:
        return structs.replace(self.definition, timeout=0, calling=None, prefix="", trials=False)

    def texts(self) -> dict[str, str]:
        task = self.definition
        shapes = {"Tools": task.tools, "Schema": task.schema}
        texts = message_texts(task.messages)
        return texts | {title: json.dumps(own, indent=2, ensure_ascii=False) for title, own in shapes.items() if own}

    def settings(self) -> dict[str, object]:
        task = self.definition
        own = {"model": task.model, "parameters": task.parameters, "conversation": task.conversation}
        return {name: value for name, value in own.items() if value} | {"timeout": f"{task.timeout:g} s"}

    def calling(self) -> Calling | None:
        return self.definition.calling

    def beside(self) -> tuple[str, ...]:
        return tuple(self.definition.beside.values())

    def start(self) -> CallsModel:
        task = self.definition
        at_once = task.calling.concurrency if task.calling else 0
        return CallsModel(task.model, task.parameters, 1, task.timeout, at_once or None)

    def dialogue(self, plan: Plan) -> "Generating":
        from marksheet.evaluators.generation.dialogue import Generating

        return Generating(plan, self.signature(mapping.known_names(plan.mapping, plan.fields)).inputs)
