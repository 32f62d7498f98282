"""Built-ins and attached evaluators, listed and one at a time."""

import json
from typing import Any

from rich.console import RenderableType

from marksheet.cli.views.screen import block, draw, indented, line, table, when
from marksheet.evaluators.judge.ready import READY
from marksheet.evaluators.kinds import kind_of
from marksheet.model.evaluators import Evaluator, EvaluatorVersion
from marksheet.model.links import Link
from marksheet.model.output_configs import OutputConfig


def builtins(evaluators: list[Evaluator]) -> None:
    rows = [(line(one.name, "bold"), (one.description or "").partition("\n\n")[0]) for one in evaluators]
    draw(table(["Built-in", "What it scores"], rows))


def links(attached: list[Link]) -> None:
    draw(link_table(attached) if attached else "None attached. Add one with: marksheet evaluator attach DATASET -e ...")


def link_table(attached: list[Link]) -> RenderableType:
    return table(["Evaluator", "Uses", "Mapping"], [(link.name, _uses(link), _mapping(link)) for link in attached])


def details(evaluator: Evaluator, link: Link | None, versions: list[EvaluatorVersion]) -> None:
    subject = link or evaluator
    parts: list[RenderableType] = [line(subject.name, "bold")]
    if subject.description:
        parts.append(line(subject.description, limit=2_000))
    facts = [("Uses", _uses(link)), ("Mapping", _mapping(link) or "fields by name")] if link else []
    facts += _results(subject.output)
    parts += ["", table(["", ""], [(line(name, "dim"), fact) for name, fact in facts])]
    parts += _inputs(evaluator.input_schema)
    if versions:
        newest = max(versions, key=lambda version: version.id)
        parts += ["", table(["Version", "Created"], [(one.name, when(one.created_at)) for one in versions])]
        kind = kind_of(newest.definition)
        for title, text in kind.texts().items():
            parts += ["", line(f"{title}, version {newest.name}", "dim"), indented(block(text))]
        parts += ["", line(", ".join(f"{name}: {value}" for name, value in kind.settings().items()), "dim")]
    draw(*parts)


def ready_judge(name: str, output: OutputConfig, schema: dict[str, Any], messages: dict[str, str]) -> None:
    facts = [("Needs", "model=connection/model"), *_results(output)]
    parts: list[RenderableType] = [line(name, "bold"), line(READY[name].description, limit=2_000)]
    parts += ["", table(["", ""], [(line(title, "dim"), fact) for title, fact in facts]), *_inputs(schema)]
    for title, text in messages.items():
        parts += ["", line(title, "dim"), indented(block(text))]
    draw(*parts)


def _inputs(schema: dict[str, Any]) -> list[RenderableType]:
    required = schema.get("required", ())
    rows = [
        (name, _type(own), "required" if name in required else _json(own.get("default")), own.get("description", ""))
        for name, own in schema.get("properties", {}).items()
    ]
    return ["", table(["Input", "Type", "Default", "Meaning"], rows)] if rows else []


def _results(output: OutputConfig) -> list[tuple[str, str]]:
    if not output.series:
        return [("Result", _result(output))]
    others = [] if output.kind == "freeform" else [("Other series", _result(output))]
    return [*((f"Series {key}", _result(own)) for key, own in output.series.items()), *others]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _uses(link: Link) -> str:
    used = link.evaluator.name if link.evaluator.is_builtin else link.evaluator.kind.lower()
    return f"{used}, on request" if link.on_request else used


def _mapping(link: Link) -> str:
    paths = [f"{name}=@{path}" for name, path in link.mapping.path_mapping.items()]
    literals = [f"{name}={_json(value)}" for name, value in link.mapping.literal_mapping.items()]
    return " ".join(paths + literals + [f"{name}=(default)" for name in link.mapping.defaulted or ()])


def _type(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    kinds = schema.get("enum") or schema.get("type", "any")
    return kinds if isinstance(kinds, str) else " or ".join(map(str, kinds))


def _result(output: OutputConfig) -> str:
    if output.values:
        text = ", ".join(one.label + ("" if one.score is None else f" ({one.score:g})") for one in output.values)
    else:
        text = "a number" if output.kind == "continuous" else "a number or a label"
        text += "" if output.lower is None else f" from {output.lower:g}"
        text += "" if output.upper is None else f" up to {output.upper:g}"
    return text + {"MAXIMIZE": "; higher is better", "MINIMIZE": "; lower is better", "NONE": ""}[output.direction]


def ready_judges() -> None:
    draw("", table(["Judge (needs model=)", "Description"], [(name, each.description) for name, each in READY.items()]))
