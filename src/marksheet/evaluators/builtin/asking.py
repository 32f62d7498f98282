"""Built-ins that call a model. Each is a generator that yields its questions, and returns what any built-in may."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping
from marksheet.evaluators.builtin.definition import BuiltinDefinition, builtin
from marksheet.evaluators.dialogue import Script
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Plan
from marksheet.model import limits
from marksheet.model.errors import RowError
from marksheet.model.judges import Usage
from marksheet.model.output_configs import PASS_FAIL, OutputConfig

# Inputs that say how the model is called. They are the same for every row, and the function does not get them.
SETTINGS = {
    each.name: msgspec.structs.replace(each, only_mapped=True)
    for each in (
        Input("model", "text", description="The model, written `connection/model`."),
        Input("parameters", "any", None, 'Further parameters of each request, such as `{"temperature": 0}`.'),
        Input("max_tokens", "number", None, "The most tokens that a reply may have."),
        Input("timeout", "number", limits.JUDGE_SECONDS, "The seconds that one call may take."),
    )
}


def asking(
    output: OutputConfig | None = None, *, calls: int = 1, embeds: bool = False, **options: Any
) -> Callable[[Callable[..., Script]], BuiltinDefinition]:
    """As `builtin`, for a `Script` that makes up to `calls` calls for a row. One that `embeds` has no prompt."""
    settings = [each for name, each in SETTINGS.items() if not (embeds and name == "max_tokens")]

    def define(function: Callable[..., Script]) -> BuiltinDefinition:
        plain = builtin(output, **options)(function)
        return msgspec.structs.replace(plain, inputs=(*plain.inputs, *settings), calls=calls, embeds=embeds)

    return define


def own_inputs(definition: BuiltinDefinition) -> BuiltinDefinition:
    return msgspec.structs.replace(definition, inputs=tuple(i for i in definition.inputs if i.name not in SETTINGS))


class BuiltinDialogue:
    def __init__(self, definition: BuiltinDefinition, plan: Plan) -> None:
        self._definition, self._plan = own_inputs(definition), plan

    def scripts(self, rows: Rows) -> Iterator[Script]:
        columns, constants, errors = mapping.resolve(
            rows, self._plan.mapping, self._definition.inputs, self._plan.fields
        )
        function = self._definition.bind(constants, list(columns))
        for index in range(len(rows)):
            yield _script(function, columns, index, errors.get(index))

    def results(self, outcomes: Sequence[Any], consistency: Usage) -> Results:
        results = Results(len(outcomes))
        results.put(np.arange(len(outcomes)), outcomes)
        results.conform(self._plan.output, self._definition.output.values == PASS_FAIL.values)
        return results


def _script(function: Callable[..., Script], columns: Mapping[str, list[Any]], index: int, error: str | None) -> Script:
    if error:
        raise RowError(error)
    return (yield from function(*(column[index] for column in columns.values())))
