"""Questions whose answer is one JSON object of a declared shape."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from marksheet.datasets.text import well_formed
from marksheet.evaluators.dialogue import Form, Question
from marksheet.evaluators.judge.ready import SYSTEM
from marksheet.evaluators.wrappers import unfenced, without_reasoning
from marksheet.model.errors import RowError, shown
from marksheet.model.evaluators import Message
from marksheet.model.generation import Reply

TEXT = {"type": "string"}


def one_of(*labels: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(labels)}


def object_of(properties: Mapping[str, Any]) -> dict[str, Any]:
    """The schema of an object with just these keys, as providers' strict modes want it."""
    return {"type": "object", "properties": {**properties}, "required": [*properties], "additionalProperties": False}


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise RowError("The reply is unreadable: it gives a key twice.")
    return found


def form(schema: dict[str, Any], label: Callable[[Any], str | None] = lambda _: None) -> Form[Any]:
    """A reply that does not fit the schema is an error. Keep the form, since a step holds on to each that it meets."""

    def read(reply: Reply) -> Any:
        import jsonschema_rs

        text = unfenced(without_reasoning(reply.text)).strip()
        try:
            answer = json.loads(text, object_pairs_hook=_each_once, strict=False)
            # An escape can spell half a character, which cannot be stored.
            answer = json.loads(well_formed(json.dumps(answer, ensure_ascii=False)))
        except (ValueError, RecursionError):
            raise RowError(f"The reply is unreadable: it is not JSON. It was {shown(text, 200)}") from None
        for error in jsonschema_rs.iter_errors(schema, answer):
            place = ".".join(map(str, error.instance_path)) or "the top"
            raise RowError(f"The reply is unreadable: at {place}, {error.message[:200]}.")
        return answer

    return Form(dict, read, label, schema)


def question(form: Form[Any], task: str, reply: str, **material: str) -> Question:
    """`material` is shown in tags, before the `task`. `reply` describes the form, which some servers do not show."""
    tagged = (f"<{tag}>\n{text}\n</{tag}>" for tag, text in material.items())
    system = Message("system", f"{SYSTEM}\n\nReply with one JSON object. {reply}")
    return Question((system, Message("user", "\n\n".join([*tagged, task]))), form)
