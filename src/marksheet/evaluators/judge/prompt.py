"""What a judge takes from a row, and the messages that it sends."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping
from marksheet.evaluators.inputs import REQUIRED, Input
from marksheet.evaluators.judge import template
from marksheet.evaluators.scorer import Plan
from marksheet.model.errors import RowError
from marksheet.model.evaluators import Judge, Message
from marksheet.model.judges import Rendered

# What a pairwise judge may answer, and whom that means in the plain order and in the swapped one.
POSITIONS = {"first": ("a", "b"), "second": ("b", "a"), "tie": ("tie", "tie")}


def inputs_of(judge: Judge, known: Collection[str] = ()) -> tuple[Input, ...]:
    """`{{a.b}}` reads into the input `a`, unless `a.b` is itself a known field or mapped name."""
    required: dict[str, bool] = {}
    plain: dict[str, bool] = {}
    for message in judge.messages:
        for name, certain in template.names(template.parse(message.content, judge.template_format)):
            key = name if name in known else template.root(name)
            required[key] = required.get(key, False) or certain
            plain[key] = plain.get(key, True) and certain and key == name
    return tuple(Input(key, "text" if plain[key] else "any", REQUIRED if required[key] else None) for key in required)


class Question(NamedTuple):
    """One call's worth of a row. `swapped` says that a pairwise judge sees `b` first."""

    messages: tuple[Message, ...]
    repeat: int
    swapped: bool


class Prompt:
    def __init__(self, plan: Plan) -> None:
        assert isinstance(plan.definition, Judge)
        self.plan, self.judge = plan, plan.definition
        self.inputs = inputs_of(self.judge, mapping.known_names(plan.mapping, plan.fields))
        self.labels = list(POSITIONS) if self.judge.pairwise else [choice.label for choice in plan.output.values]
        self._templates = [(m.role, template.parse(m.content, self.judge.template_format)) for m in self.judge.messages]
        # The explanation comes first, so that the label follows from it.
        self.schema = {
            "type": "object",
            "properties": {"explanation": {"type": "string"}, "label": {"type": "string", "enum": self.labels}},
            "required": ["explanation", "label"],
            "additionalProperties": False,
        }
        # Some servers enforce a schema without showing it to the model.
        self._format = (
            'Reply with one JSON object. Its key "explanation" gives your reasons in a few sentences. '
            f'Its key "label" is exactly one of: {json.dumps(self.labels, ensure_ascii=False)[1:-1]}.'
        )

    def _messages(self, values: Mapping[str, Any]) -> tuple[Message, ...]:
        first, *rest = (Message(role, template.render(nodes, [values])) for role, nodes in self._templates)
        if first.role == "system":
            return Message("system", f"{first.content}\n\n{self._format}"), *rest
        return Message("system", self._format), first, *rest

    def questions(self, rows: Rows) -> Iterator[list[Question] | RowError]:
        """For each row, what to ask, or why nothing can be."""
        columns, constants, errors = mapping.resolve(rows, self.plan.mapping, self.inputs, self.plan.fields)
        for index in range(len(rows)):
            values = constants | {name: column[index] for name, column in columns.items()}
            try:
                if index in errors:
                    raise RowError(errors[index])
                orders = [values, values | {"a": values["b"], "b": values["a"]}] if self.judge.pairwise else [values]
                rendered = list(enumerate(map(self._messages, orders)))
                yield [Question(each, n, bool(order)) for n in range(self.judge.repeats) for order, each in rendered]
            except RowError as error:
                yield error

    def rendered(self, rows: Rows) -> list[Rendered]:
        return [
            Rendered(id_, (), str(asked)) if isinstance(asked, RowError) else Rendered(id_, asked[0].messages, None)
            for id_, asked in zip(rows.ids, self.questions(rows))
        ]
