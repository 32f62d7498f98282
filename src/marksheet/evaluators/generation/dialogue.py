"""One call for each row, whose reply becomes the row's output and the fields beside it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import structs

from marksheet.datasets import arrays, pieces
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.readers.json_values import BadValue, value_of
from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping
from marksheet.evaluators.code.task import Called, TaskResults
from marksheet.evaluators.dialogue import Form, Question, Script
from marksheet.evaluators.generation import messages, schemas
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.judge import template
from marksheet.evaluators.scorer import Plan
from marksheet.evaluators.wrappers import unfenced
from marksheet.model import limits
from marksheet.model.datasets import LATENCY
from marksheet.model.errors import RowError, shown
from marksheet.model.generation import Generation, Reply, Unusable
from marksheet.model.judges import Usage

# Some servers leave a model's reasoning at the start of its text.
_THOUGHT = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)


class Generating:
    """A row's outcome is its `Reply`."""

    def __init__(self, plan: Plan, inputs: Sequence[Input]) -> None:
        task = plan.definition
        assert isinstance(task, Generation)
        self._plan, self.task, self._inputs = plan, task, inputs
        # The output's field comes first.
        self.names = (task.calling.field if task.calling else "output", *task.beside.values(), LATENCY)
        self._templates = template.parse_all(task.messages, task.template_format)
        self._misfit = None if task.schema is None else schemas.checker(task.schema)
        self._form = Form(Reply, self._read, schema=task.schema, tools=messages.of_tools(task.tools))

    def scripts(self, rows: Rows) -> Iterator[Script]:
        columns, constants, errors = mapping.resolve(rows, self._plan.mapping, self._inputs, self._plan.fields)
        for index, id_ in enumerate(rows.ids):
            values = constants | {name: column[index] for name, column in columns.items()}
            yield self._script(id_, values, errors.get(index))

    def _script(self, id_: str, values: Mapping[str, Any], error: str | None) -> Script:
        if error:
            raise RowError(error)
        sent = template.render_all(self._templates, values)
        if (name := self.task.conversation) is not None:
            sent += messages.of_conversation(values[name], name)
        if not any(message.role == "user" and (message.content.strip() or message.result_of) for message in sent):
            raise RowError("The prompt has no user message for this row, or only an empty one.")
        if self.task.conversation is not None and sent[-1].role == "assistant":
            raise RowError("The conversation ends with the assistant's message, which gives the answer away. Drop it.")
        (reply,) = yield [Question(tuple(sent), self._form, id_ if self.task.trials else 0)]
        return reply

    def _read(self, reply: Reply) -> Reply:
        if thought := _THOUGHT.match(reply.text):
            reasoning = reply.reasoning or thought[1].strip() or None
            reply = structs.replace(reply, text=reply.text[thought.end() :], reasoning=reasoning)
        if reply.tool_calls and not self.task.tools:
            raise RowError(f"The model called the tool {shown(reply.tool_calls[0].name)}, and none was offered.")
        if not (reply.text.strip() or reply.tool_calls):
            raise RowError(f"The reply is empty{', though the model reasoned' if reply.reasoning else ''}.")
        if len(reply.text) > limits.OUTPUT_LENGTH:
            raise RowError(f"The reply is over {limits.OUTPUT_LENGTH // limits.MB} MB.")
        if self._misfit and not reply.tool_calls and (misfit := self._misfit(self._output(reply))):
            raise RowError(f"The reply does not fit the schema: {misfit}")
        return reply

    def _output(self, reply: Reply) -> Any:
        if self.task.schema is None:
            return reply.text
        if reply.tool_calls:
            return None
        try:
            return value_of(unfenced(reply.text), set())
        except (ValueError, RecursionError, BadValue):
            raise RowError(f"The reply is not JSON. It was {shown(reply.text, 200)}") from None

    def fields(self, reply: Reply) -> dict[str, Any]:
        return {self.names[0]: self._output(reply), **self._beside(reply), LATENCY: reply.seconds}

    def _beside(self, reply: Reply) -> dict[str, Any]:
        """A call's id is left out, so that calls compare with expected ones."""
        calls = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
        return {name: calls if own == "tool_calls" else getattr(reply, own) for own, name in self.task.beside.items()}

    def results(self, outcomes: Sequence[Any], consistency: Usage) -> TaskResults:
        results, called = _Generated(len(outcomes)), list(outcomes)
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Reply):
                results.beside[index] = msgspec.json.encode(self._beside(outcome)).decode()
                called[index] = Called(msgspec.json.encode(self._output(outcome)).decode(), outcome.seconds)
            if isinstance(outcome, Reply | Unusable) and outcome.cost is not None:
                results.costs[index] = outcome.cost
        results.put(np.arange(len(outcomes)), called)
        return results


class _Generated(TaskResults):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.beside, self.costs = np.full(size, None, object), np.full(size, np.nan)

    def table(self, positions: Indexes, ids: pa.Array) -> pa.Table:
        costs, table = self.costs[self.done], super().table(positions, ids)
        table = table.append_column(pieces.BESIDE, [arrays.texts(self.beside[self.done].tolist())])
        return table.append_column(pieces.COST, [arrays.from_numpy(costs, ~np.isnan(costs))])
