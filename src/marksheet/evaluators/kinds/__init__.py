"""The kinds of step. Each is one module behind the interface `Kind`, and is listed here."""

from typing import Any

from marksheet.evaluators.kinds.base import Kind
from marksheet.evaluators.kinds.builtin import AskingKind, BuiltinKind
from marksheet.evaluators.kinds.code import CodeKind
from marksheet.evaluators.kinds.generation import GenerationKind
from marksheet.evaluators.kinds.judge import JudgeKind
from marksheet.evaluators.kinds.task import TaskKind
from marksheet.model.generation import StepDefinition

__all__ = ["KINDS", "Kind", "kind_of"]

# By the name under which each is stored. A generation is stored as a task, and `AskingKind` as a built-in.
KINDS: dict[str, type[Kind[Any]]] = {kind.name: kind for kind in (BuiltinKind, CodeKind, JudgeKind, TaskKind)}


def kind_of(definition: StepDefinition) -> Kind[Any]:
    every: list[type[Kind[Any]]] = [AskingKind, *KINDS.values(), GenerationKind]
    return next(kind for kind in every if kind.takes(definition))(definition)
