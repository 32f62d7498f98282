"""What a judge takes from a row, and the messages that it sends."""

from collections.abc import Collection

from marksheet.evaluators.inputs import REQUIRED, Input
from marksheet.evaluators.judge import template
from marksheet.model.evaluators import Judge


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
