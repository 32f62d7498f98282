"""The question that asks a model for kinds of failure, and the judge that is made of its answer."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from marksheet.datasets.text import as_text
from marksheet.evaluators.dialogue import Question
from marksheet.evaluators.judge import structured
from marksheet.evaluators.judge.ready import SYSTEM
from marksheet.evaluators.judge.transcripts import transcript
from marksheet.model import conversations
from marksheet.model.errors import RowError
from marksheet.model.evaluators import Judge, Message
from marksheet.model.generation import Reply
from marksheet.model.links import InputMapping, LinkSpec
from marksheet.model.names import identifier
from marksheet.model.output_configs import Choice, OutputConfig

SAMPLE, MOST_KINDS, OTHER = 30, 8, "other"
_SAMPLE_CHARACTERS, _NAME_CHARACTERS = 90_000, 60
_TASK = (
    "These rows failed the check. Propose 2 to 6 kinds of failure that cover most of them. A kind says what went "
    "wrong, so that it suggests a remedy, and not what the row is about. If the reference or the check seems to be at "
    "fault, that is a kind too. Kinds do not overlap, and each must be recognisable from a row alone, without the "
    "check's result. Leave out a kind for the rest, which will be added."
)
_REPLY = 'Its key "kinds" is a list of objects, each with a "name" of 1 to 4 words and a "description" of one sentence.'
_KIND = structured.object_of({"name": structured.TEXT, "description": structured.TEXT})
_LISTED = structured.form(structured.object_of({"kinds": {"type": "array", "items": _KIND}}))


def _inert(text: str) -> str:
    """One line, in which a template finds neither a variable nor anything like a placeholder."""
    text = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    return re.sub(r"(\$(?=[^\W\d])|%(?=\())", r"\1 ", text.replace("{", "[").replace("}", "]"))


def _read(reply: Reply) -> dict[str, Any]:
    kinds: dict[str, str] = {}
    for each in _LISTED.read(reply)["kinds"]:
        name = " ".join(re.findall(r"[^\W_]+(?:['-][^\W_]+)*", each["name"].casefold()))[:_NAME_CHARACTERS].strip()
        if name not in ("", OTHER):
            kinds.setdefault(name, _inert(each["description"]))
    if not kinds:
        raise RowError("The reply names no kind of failure.")
    # A list, since the store may put an object's keys in another order.
    return {"kinds": list(map(list, kinds.items()))[:MOST_KINDS]}


_PROPOSAL = replace(_LISTED, read=_read)


def _shortened(texts: Mapping[str, str], room: int) -> dict[str, str]:
    """Short texts stay whole and the long ones share the rest. Each keeps its end, where an answer usually is."""
    kept = dict(texts)
    for done, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        text, half = texts[name], max(room // (len(texts) - done) // 2, 20)
        kept[name] = text if len(text) <= 2 * half else f"{text[:half]} [...] {text[-half:]}"
        room -= len(kept[name])
    return kept


def _readable(value: Any) -> str:
    return transcript(value) if value and isinstance(value, list) and conversations.read(value) else as_text(value)


def proposing(check: str, failures: Sequence[tuple[Mapping[str, Any], str]]) -> Question:
    """Each failure is a row, and what the check said of it."""
    shown = {}
    for number, (row, result) in enumerate(failures, 1):
        texts = {name: _readable(value) for name, value in row.items() if value is not None}
        texts = _shortened(texts | {"(the check's result)": result}, _SAMPLE_CHARACTERS // len(failures))
        shown[f"failure_{number}"] = "\n".join(f"{name}: {text}" for name, text in texts.items())
    return structured.question(_PROPOSAL, _TASK, _REPLY, check=check, **shown)


def judge_of(model: str, check: str, proposal: Mapping[str, Any], paths: Mapping[str, str]) -> LinkSpec:
    """`paths` are what it is shown of a row, by title. The caller names it."""
    kinds = dict(proposal["kinds"]) | {OTHER: "None of these fits."}
    inputs: dict[str, str] = {}
    for title, path in paths.items():
        name = identifier(title).replace("-", "_")
        while name in ("check", *inputs):
            name += "_"
        inputs[name] = path
    parts = [f"<{name}>\n{{{{{name}}}}}\n</{name}>" for name in ("check", *inputs)]
    parts.append("This row failed the check. Choose the kind of failure that fits it best.")
    parts.append("\n".join(f"- {name}: {description}" for name, description in kinds.items()))
    return LinkSpec(
        "kinds",
        Judge((Message("system", SYSTEM), Message("user", "\n\n".join(parts))), model),
        InputMapping({"check": check}, inputs),
        OutputConfig("categorical", "NONE", tuple(map(Choice, kinds))),
    )


def description_in(texts: Iterable[str], label: str) -> str | None:
    """The prompt is the one place that describes a kind, so an edit of it is all that a user need make."""
    found = re.search(rf"^- {re.escape(label)}: *(.*\S)", "\n".join(texts), re.MULTILINE | re.IGNORECASE)
    return found[1] if found else None
