"""The application under test: code that is called on each row, and whose output is stored."""

from collections.abc import Callable
from typing import Any

from marksheet.evaluators.code.row import RowScorer
from marksheet.evaluators.kinds.code import CodeKind
from marksheet.evaluators.scorer import Plan, Scorer
from marksheet.model import limits
from marksheet.model.evaluators import Code


class TaskKind(CodeKind):
    name = "TASK"
    noun = "a task"
    longest_text = limits.OUTPUT_LENGTH

    @staticmethod
    def takes(definition: object) -> bool:
        return isinstance(definition, Code) and definition.calling is not None

    def batching(self, plan: Plan, kept_by: Callable[[Code], str | None]) -> None:
        return None

    def scorer(self, plan: Plan, function: Callable[..., Any] | None) -> Scorer:
        from marksheet.evaluators.code.task import timed

        return RowScorer(timed(self.loaded(plan, function)), self.signature().inputs, self.definition.timeout)
