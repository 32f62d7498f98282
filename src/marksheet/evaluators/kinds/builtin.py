"""An evaluator that is installed, and is stored only by its name."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from marksheet.datasets.rows import Rows
from marksheet.evaluators import builtin
from marksheet.evaluators.builtin.scorer import BuiltinScorer
from marksheet.evaluators.code.signature import Signature
from marksheet.evaluators.kinds.base import Kind
from marksheet.evaluators.scorer import Plan
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import PASS_FAIL, Builtin, OutputConfig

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
