"""A Python function of the user's, which scores one row or a frame of them."""

import ast
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, ClassVar

from marksheet.evaluators import mapping
from marksheet.evaluators.code.live import is_unstored, unpickled
from marksheet.evaluators.code.loading import load
from marksheet.evaluators.code.row import RowScorer
from marksheet.evaluators.code.signature import Signature, parse, signature
from marksheet.evaluators.kinds.base import InChildren, Kind, Reads, check_timeout
from marksheet.evaluators.scorer import Plan, Scorer
from marksheet.model.datasets import Field
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Code, StepKind
from marksheet.model.links import InputMapping
from marksheet.model.runs import Batching


class CodeKind(Kind[Code]):
    name: ClassVar[StepKind] = "CODE"
    noun = "code"

    @staticmethod
    def takes(definition: object) -> bool:
        return isinstance(definition, Code) and not definition.calling

    def signature(self, known: Collection[str] = ()) -> Signature:
        return signature(self.definition)

    def reads(self, fields: Mapping[str, Field]) -> Reads:
        from marksheet.evaluators.reach import Reach

        code = self.definition
        sources = [code.source, *(module.source for module in code.modules.values())]
        nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
        words = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        words |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        if is_unstored(code):
            return Reads(words, unknown=True)
        reach = Reach(code.source, code.function)
        if not self.signature().frame:
            return Reads(words, unknown=reach.computes_keys())
        columns = reach.columns(fields)
        return Reads(words, columns or (), unknown=columns is None)

    def needed_fields(self, given: InputMapping, fields: Mapping[str, Field]) -> set[str] | None:
        if not self.signature().frame:
            return super().needed_fields(given, fields)
        from marksheet.evaluators.code.picking import picked_fields

        picked, mapped = picked_fields(self.definition, fields), mapping.needed_fields(given, (), fields)
        return None if picked is None or mapped is None else picked | mapped

    def spelled_fields(self, fields: Collection[str]) -> list[str]:
        return [name for name in fields if re.search(rf"""['".]{re.escape(name)}(?!\w)""", self.definition.source)]

    def check(self) -> None:
        code = self.definition
        check_timeout(code.timeout)
        if not 256 <= code.memory_mb < 2**31:
            raise InvalidInput(f"The memory limit must be 256 MB or more, not {code.memory_mb}.")
        if code.scope not in ("auto", "rows", "whole"):
            raise InvalidInput(f"The scope cannot be {shown(code.scope)}. Choose from: auto, rows, whole.")
        self.signature()

    def meaning(self) -> object:
        code = self.definition
        written = code.source, code.function, [module.source for module in code.modules.values()]
        return (written, code.live.digest) if code.live and code.live.unstored else written

    def about(self) -> str | None:
        code = self.definition
        with suppress(InvalidInput):
            for node in reversed(parse(code.source, code.filename).body):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.function:
                    return ast.get_docstring(node)
        return None

    def texts(self) -> dict[str, str]:
        code = self.definition
        return {code.filename: code.source} | {each.filename: each.source for each in code.modules.values()}

    def settings(self) -> dict[str, object]:
        code = self.definition
        limits = {"timeout": f"{code.timeout:g} s", "memory": f"{code.memory_mb} MB"}
        return {"function": code.function, "scope": code.scope, **limits} | ({"cache": "on"} if code.cache else {})

    def start(self) -> InChildren:
        return InChildren(self.definition.timeout, self.definition.memory_mb, users_code=True)

    def batching(self, plan: Plan, kept_by: Callable[[Code], str | None]) -> Batching | None:
        code = self.definition
        if self.signature().frame:
            from marksheet.evaluators.code import locality

            return locality.batching(code, plan)
        if code.scope == "whole":
            return Batching("whole", "its scope is whole", declared=True)
        if code.scope == "auto" and (name := kept_by(code)):
            return Batching("whole", f"it may change `{name}` between rows, so one process takes them in order")
        return None

    def loaded(self, plan: Plan, function: Callable[..., Any] | None) -> Callable[..., Any]:
        return function or (unpickled(plan.pickled) if plan.pickled else load(self.definition))

    def scorer(self, plan: Plan, function: Callable[..., Any] | None) -> Scorer:
        function, takes = self.loaded(plan, function), self.signature()
        if takes.frame:
            from marksheet.evaluators.code.frame import FrameScorer

            return FrameScorer(function, takes.inputs, plan, self.needed_fields(plan.mapping, plan.fields))
        return RowScorer(function, takes.inputs, self.definition.timeout)
