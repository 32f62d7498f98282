"""An evaluator that is installed, and is stored only by its name."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain
from typing import Any

from marksheet.datasets.rows import Rows
from marksheet.evaluators import builtin
from marksheet.evaluators.builtin.asking import SETTINGS, BuiltinDialogue
from marksheet.evaluators.builtin.scorer import BuiltinScorer
from marksheet.evaluators.code.signature import Signature
from marksheet.evaluators.kinds.base import CallsModel, Kind, check_model
from marksheet.evaluators.scorer import Plan
from marksheet.model import limits
from marksheet.model.errors import InvalidInput, RowError, shown
from marksheet.model.evaluators import Builtin
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import PASS_FAIL, OutputConfig

RETIRED = "The built-in {!r} is no longer installed. Install it again, or detach it."


class BuiltinKind(Kind[Builtin]):
    name = "BUILTIN"
    noun = "a built-in"
    graded_inputs = frozenset({"actual", "text"})

    @staticmethod
    def takes(definition: object) -> bool:
        return isinstance(definition, Builtin)

    def _installed(self) -> builtin.BuiltinDefinition:
        if (found := builtin.find(self.definition.name)) is None:
            raise InvalidInput(RETIRED.format(self.definition.name))
        found.check_available()
        return found

    def signature(self, known: Collection[str] = ()) -> Signature:
        return Signature(False, self._installed().inputs, False)

    def check(self) -> None:
        self._installed()

    def check_output(self, output: OutputConfig) -> None:
        found, labels = builtin.find(self.definition.name), [choice.label for choice in output.values]
        if not (labels and found and found.output.values == PASS_FAIL.values):
            return
        if len(labels) == 1:
            raise InvalidInput(f"{found.name} passes or fails, so it needs two labels.")
        scores = {choice.score for choice in output.values} - {None}
        if len(scores) < 2 and {label.lower() for label in labels} != {"true", "false"}:
            raise InvalidInput(
                f"{found.name} passes or fails, and the labels {shown(labels)} do not say which is which. "
                "Give the label of a pass the highest score, and that of a fail the lowest."
            )

    def check_rows(self, plan: Plan, batches: Callable[[], Iterable[Rows]]) -> None:
        super().check_rows(plan, batches)
        self.scorer(plan, None).check(batches())

    def scorer(self, plan: Plan, function: Callable[..., Any] | None) -> BuiltinScorer:
        return BuiltinScorer(self._installed(), plan.mapping, plan.fields)


class AskingKind(BuiltinKind):
    """A built-in that calls a model. Its link names the model among its literals."""

    calls_model = True
    graded_inputs = frozenset({"actual", "output", "response", "messages", "contexts"})

    @staticmethod
    def takes(definition: object) -> bool:
        return isinstance(definition, Builtin) and bool((found := builtin.find(definition.name)) and found.calls)

    def typed_mapping(
        self, given: InputMapping, fields: Collection[str], words: Mapping[str, str] = {}
    ) -> InputMapping:
        typed = super().typed_mapping(given, fields, words)
        if mapped := sorted(SETTINGS.keys() & typed.path_mapping.keys() - typed.literal_mapping.keys()):
            raise InvalidInput(f"Input {mapped[0]!r} is the same for every row. Give it a value, not a path.")
        settings = typed.literal_mapping
        if not settings.get("model"):
            raise InvalidInput("It needs a model, written connection/model, as in model=openai/MODEL.")
        if not isinstance(parameters := settings.get("parameters") or {}, dict):
            raise InvalidInput(f"Input 'parameters' must be a JSON object, but is {shown(parameters)}.")
        if (cap := settings.get("max_tokens")) is not None:
            if type(cap) is not int or cap < 1:
                raise InvalidInput(f"Input 'max_tokens' must be a whole number above 0, but is {shown(cap)}.")
            if twice := sorted(parameters.keys() & {"max_tokens", "max_completion_tokens"}):
                raise InvalidInput(f"max_tokens is given, and so is {twice[0]} among the parameters. Keep one.")
        check_model(self.noun, AskingKind(self.planned(typed)).start(), (), ["tool_choice"])
        return typed

    def check_rows(self, plan: Plan, batches: Callable[[], Iterable[Rows]]) -> None:
        """Refuses inputs whose shape is wrong in every row."""
        super().check_rows(plan, batches)
        first = None
        for script in chain.from_iterable(map(self.dialogue(plan).scripts, batches())):
            try:
                next(script, None)
                return
            except RowError as error:
                first = first or error.message
        if first:
            raise InvalidInput(first)

    def planned(self, typed: InputMapping) -> Builtin:
        given = typed.literal_mapping
        return Builtin(self.definition.name, {name: given[name] for name in SETTINGS if given.get(name) is not None})

    def meaning(self) -> object:
        """Its settings are in its mapping."""
        return Builtin(self.definition.name)

    def start(self) -> CallsModel:
        given = self.definition.settings or {}
        cap = {"max_tokens": given["max_tokens"]} if "max_tokens" in given else {}
        parameters, seconds = {**(given.get("parameters") or {}), **cap}, given.get("timeout", limits.JUDGE_SECONDS)
        found = self._installed()
        return CallsModel(str(given.get("model", "")), parameters, found.calls, seconds, embeds=found.embeds)

    def dialogue(self, plan: Plan) -> BuiltinDialogue:
        return BuiltinDialogue(self._installed(), plan)
