"""An evaluator as its form has it: what the form starts from, and what the typed text makes of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import UNSET, structs

from marksheet.client import judges
from marksheet.client.entries import Entry
from marksheet.evaluators import output_configs
from marksheet.evaluators.judge.ready import READY, SYSTEM
from marksheet.model.errors import InvalidInput, NotFound, shown
from marksheet.model.evaluators import Builtin, Code, Definition, Evaluator, Judge, Message, Scope
from marksheet.model.links import InputMapping, Link, Revision
from marksheet.model.output_configs import Choice, Direction, OutputConfig
from marksheet.server.web.datapoints import as_text
from marksheet.service import Service

_SOURCE = '''def evaluate(response: str) -> bool:
    """Return a boolean, a number or a label."""
    return len(response.split()) <= 100
'''
_PROMPT = "<response>\n{{response}}\n</response>\n\nThe response is good if it is clear and polite."
_LABELS = OutputConfig("categorical", values=(Choice("good", 1.0), Choice("bad", 0.0)))


@dataclass(frozen=True)
class Setup:
    """`stored` is the evaluator, unless it is still to be made. `link` is the one that is being edited."""

    name: str
    definition: Definition
    output: OutputConfig
    description: str | None = None
    mapping: InputMapping = field(default_factory=InputMapping)
    stored: Evaluator | None = None
    link: Link | None = None
    version_id: int | None = None

    @property
    def revision(self) -> Revision:
        return Revision(self.name, self.mapping, self.output, self.description, self.version_id)

    @property
    def messages(self) -> dict[str, Message]:
        """A judge's messages, by their fields' names. These go by role, so they outlast a system message's removal."""
        messages = getattr(self.definition, "messages", ())
        roles = [message.role for message in messages]
        return {f"message.{each.role}.{roles[:n].count(each.role)}": each for n, each in enumerate(messages)}

    @property
    def kind(self) -> str:
        return type(self.definition).__name__.lower()

    @property
    def writable(self) -> bool:
        """Whether the form has the definition. One that is being shared is taken as it is."""
        return isinstance(self.definition, Code | Judge) and (self.stored is None or self.link is not None)

    @property
    def fixed_output(self) -> bool:
        return bool(self.link and self.link.criteria_id) or getattr(self.definition, "pairwise", False)


def _latest(service: Service, evaluator: Evaluator) -> tuple[Definition, int | None]:
    versions = service.evaluators.versions(evaluator.id)
    return (versions[-1].definition, versions[-1].id) if versions else (Builtin(evaluator.name), None)


def of_link(service: Service, link: Link) -> Setup:
    definition, version_id = _latest(service, link.evaluator)
    return Setup(link.name, definition, link.output, link.description, link.mapping, link.evaluator, link, version_id)


def of_stored(service: Service, evaluator_id: int) -> Setup:
    for each in service.catalog.evaluators([evaluator_id]):
        (definition, version_id), output = _latest(service, each), service.evaluators.output(each.id)
        return Setup(each.name, definition, output, each.description, stored=each, version_id=version_id)
    raise NotFound(f"There is no evaluator {evaluator_id}. Choose another.")


def fresh(use: str) -> Setup:
    """New code, a new judge, or a copy of a ready-made one."""
    if use == "code":
        return Setup("", Code(_SOURCE), OutputConfig())
    if not judges.is_judge(use):
        raise NotFound(f"There is no kind of evaluator {shown(use)}. Choose another.")
    ready = READY.get(use)
    judge = judges.judge(Entry(use, model="unset", prompt=None if ready else _PROMPT, system=SYSTEM), use)
    output = judges.output(use) or _LABELS
    return Setup(use if ready else "", structs.replace(judge, model=""), output, ready.description if ready else None)


def _number(value: float | None) -> str:
    return "" if value is None else repr(float(value)).removesuffix(".0")


def _labels_text(output: OutputConfig) -> str:
    return "\n".join(c.label if c.score is None else f"{c.label} = {_number(c.score)}" for c in output.values)


def _direction_text(setup: Setup) -> str:
    """Only code's results can name a direction of their own."""
    return "AUTO" if setup.kind == "code" and setup.output.follows_results else setup.output.direction


def texts(setup: Setup) -> dict[str, str]:
    """The text that each field starts with."""
    definition, output = setup.definition, setup.output
    found = {"name": setup.name, "description": setup.description or "", "direction": _direction_text(setup)}
    found |= {"labels": _labels_text(output), "lower": _number(output.lower), "upper": _number(output.upper)}
    if isinstance(definition, Code):
        found |= {"source": definition.source, "function": definition.function, "scope": definition.scope}
        found |= {"timeout": _number(definition.timeout), "memory": str(definition.memory_mb)}
        found["cache"] = str(definition.cache).lower()
    elif isinstance(definition, Judge):
        found |= {name: message.content for name, message in setup.messages.items()}
        found |= {"model": definition.model, "repeats": str(definition.repeats), "timeout": _number(definition.timeout)}
        parameters = dict(definition.parameters)
        found["max_tokens"] = str(parameters.pop("max_tokens")) if type(parameters.get("max_tokens")) is int else ""
        found["parameters"] = as_text(parameters)
    return found


def _read(typed: Mapping[str, str], name: str, shape: Any, wanted: str) -> Any:
    try:
        return msgspec.convert(typed[name].strip() or None, shape, strict=False)
    except msgspec.ValidationError:
        raise InvalidInput(f"The field {name!r} must be {wanted}, not {shown(typed[name])}.") from None


def _parameters(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
    except (ValueError, RecursionError):
        raise InvalidInput(f'The parameters must be a JSON object, {{"NAME": VALUE}}, not {shown(text)}.') from None


def _edited(was: str, now: str) -> str:
    """A browser rewrites line breaks, which is no reason for a new version."""
    return was if was.replace("\r\n", "\n") == now else now


def definition(setup: Setup, typed: Mapping[str, str]) -> Definition:
    """What the form has no field for, such as code's own modules, is kept."""
    was = setup.definition
    if not (setup.writable and isinstance(was, Code | Judge)):
        return was
    timeout = _read(typed, "timeout", float, "a number of seconds")
    if isinstance(was, Code):
        return structs.replace(
            was,
            source=(source := _edited(was.source, typed["source"])),
            live=was.live if source == was.source else None,
            function=typed["function"].strip(),
            timeout=timeout,
            memory_mb=_read(typed, "memory", int, "a whole number of megabytes"),
            scope=_read(typed, "scope", Scope, "auto, rows or whole"),
            cache=_read(typed, "cache", bool, "true or false") if typed.get("cache") else was.cache,
        )
    messages = (Message(m.role, _edited(m.content, typed[name])) for name, m in setup.messages.items())
    cap = _read({"max_tokens": "", **typed}, "max_tokens", int | None, "a whole number")
    parameters = judges.capped(_parameters(typed["parameters"]), cap, "The form")
    return structs.replace(
        was,
        messages=tuple(message for message in messages if message.content.strip()),
        model=typed["model"].strip(),
        parameters=parameters,
        repeats=_read(typed, "repeats", int, "a whole number"),
        timeout=timeout,
    )


def _choice(line: str) -> Choice:
    label, equals, score = line.rpartition("=")
    try:
        return Choice(label.strip(), float(score)) if equals else Choice(line.strip())
    except ValueError:
        raise InvalidInput(f"The label {shown(line)} needs a number after its =, as in good = 1.") from None


def output(setup: Setup, typed: Mapping[str, str]) -> OutputConfig:
    was, lines = setup.output, filter(str.strip, typed["labels"].split("\n"))
    values = was.values if typed["labels"] == _labels_text(was) else tuple(map(_choice, lines))
    lower, upper = (_read(typed, name, float | None, "a number") for name in ("lower", "upper"))
    if typed["direction"] == _direction_text(setup):
        now = was
    elif typed["direction"] == "AUTO":
        now = structs.replace(was, direction="MAXIMIZE", must_maximize=UNSET)
    else:
        now = was.directed(_read(typed, "direction", Direction, "one of its choices"))
    if (values, lower, upper) == (was.values, was.lower, was.upper):
        return now
    return output_configs.with_scale(now, values or None, lower, upper)
