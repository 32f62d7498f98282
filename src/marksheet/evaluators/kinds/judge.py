"""A prompt, and the model that answers it with one of the link's labels."""

from collections.abc import Collection, Mapping

import msgspec

from marksheet.evaluators import mapping
from marksheet.evaluators.code.signature import Signature
from marksheet.evaluators.judge import placeholders, template
from marksheet.evaluators.judge.prompt import Prompt, written
from marksheet.evaluators.kinds.base import CallsModel, Kind, Reads, check_model, message_texts
from marksheet.evaluators.scorer import Plan
from marksheet.model import limits
from marksheet.model.datasets import Field
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Judge
from marksheet.model.judges import PAIRWISE
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import OutputConfig
from marksheet.model.remedies import remedy


class JudgeKind(Kind[Judge]):
    name = "LLM"
    noun = "a judge"
    calls_model = True

    @staticmethod
    def takes(definition: object) -> bool:
        return isinstance(definition, Judge)

    def signature(self, known: Collection[str] = ()) -> Signature:
        judge = self.definition
        return Signature(
            False, template.inputs(template.parse_all(judge.messages, judge.template_format), known), False
        )

    def reads(self, fields: Mapping[str, Field]) -> Reads:
        judge = self.definition
        parsed = (template.parse(message.content, judge.template_format) for message in judge.messages)
        return Reads({part for nodes in parsed for name, _ in template.names(nodes) for part in name.split(".")})

    def check(self) -> None:
        judge = self.definition
        check_model(self.noun, self.start(), judge.messages, ["tool_choice"])
        if not any(message.role == "user" and message.content.strip() for message in judge.messages):
            raise InvalidInput("A judge's prompt needs a user message that is not empty.")
        if not 1 <= judge.repeats <= limits.REPEATS:
            raise InvalidInput(f"repeats must be 1 to {limits.REPEATS}, not {judge.repeats}.")
        placeholders.check(judge.messages, judge.template_format)
        if judge.pairwise and not {each.name for each in self.signature().inputs} >= {"a", "b"}:
            raise InvalidInput("A pairwise prompt must show {{a}} first and {{b}} second.")

    def check_output(self, output: OutputConfig) -> None:
        if len(output.values) < 2:
            raise InvalidInput(f"A judge needs two labels or more to choose from, as in {remedy('two_labels')}.")
        if self.definition.pairwise and output.values != PAIRWISE.values:
            raise InvalidInput("A pairwise judge's labels are a, b, tie and inconsistent, and cannot be changed.")

    def typed_mapping(
        self, given: InputMapping, fields: Collection[str], words: Mapping[str, str] = {}
    ) -> InputMapping:
        known = mapping.known_names(given, fields)
        placeholders.check(self.definition.messages, self.definition.template_format, {*known, *words})
        typed = super().typed_mapping(given, fields, words)
        placeholders.check_reads_rows(self.signature(known).inputs, typed, fields)
        return typed

    def meaning(self) -> object:
        return msgspec.structs.replace(self.definition, timeout=0, lessons=msgspec.UNSET)

    def texts(self) -> dict[str, str]:
        judge = self.definition
        found = message_texts(judge.messages)
        if judge.examples:
            found["Examples"] = "\n".join(written(each.shown, each.label) for each in judge.examples)
        return found

    def settings(self) -> dict[str, object]:
        judge = self.definition
        plain = {name: getattr(judge, name) for name in ("model", "repeats", "parameters", "pairwise")}
        return {**plain, "timeout": f"{judge.timeout:g} s", "template": judge.template_format.lower()}

    def prompt(self) -> Judge:
        return self.definition

    def start(self) -> CallsModel:
        judge = self.definition
        return CallsModel(judge.model, judge.parameters, judge.repeats * (2 if judge.pairwise else 1), judge.timeout)

    def dialogue(self, plan: Plan) -> Prompt:
        return Prompt(plan)
