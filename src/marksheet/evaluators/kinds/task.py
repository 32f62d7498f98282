"""The application under test: code that is called on each row, and whose output is stored."""

import ast
from collections.abc import Callable, Collection
from typing import Any

from marksheet.evaluators.code.signature import parse
from marksheet.evaluators.kinds.code import CodeKind
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Plan, Scorer
from marksheet.model.evaluators import Calling, Code


class TaskKind(CodeKind):
    name = "TASK"
    noun = "a task"

    @staticmethod
    def takes(definition: object) -> bool:
        return isinstance(definition, Code) and definition.calling is not None

    def spelled_fields(self, fields: Collection[str]) -> list[str]:
        # A task passes its row on to an application whose source is not here.
        return []

    def calling(self) -> Calling | None:
        return self.definition.calling

    def batching(self, plan: Plan, kept_by: Callable[[Code], str | None]) -> None:
        return None

    def is_async(self) -> bool:
        code = self.definition
        body = parse(code.source, code.filename).body
        return any(isinstance(node, ast.AsyncFunctionDef) and node.name == code.function for node in body)

    def scorer(self, plan: Plan, function: Callable[..., Any] | None) -> Scorer:
        from marksheet.evaluators.code import task

        return task.TaskScorer(self.loaded(plan, function), self.signature().inputs, self.definition.timeout)

    def results(self, rows: int) -> Results:
        from marksheet.evaluators.code.task import TaskResults

        return TaskResults(rows)
