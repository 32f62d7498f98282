"""The ways to name an evaluator or a task in Python."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from marksheet.capture import live
from marksheet.client.config import Config, read_config
from marksheet.client.drafts import Draft, link_specs
from marksheet.client.entries import Entry
from marksheet.client.expressions import parse_expression
from marksheet.client.settings import read_settings
from marksheet.client.tasks import TaskDraft, parse_task, task_of
from marksheet.model.analysis import Gate
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code
from marksheet.model.links import LinkSpec, Shared
from marksheet.sdk.arguments import FilePath
from marksheet.sdk.connection import Connection
from marksheet.sdk.evaluators import Evaluator
from marksheet.sdk.live import Holder
from marksheet.sdk.uploads import filename, plain_value

Described = FilePath | Evaluator | Mapping[str, Any] | Callable[..., Any]
DescribedTask = str | Mapping[str, Any] | Callable[..., Any]
Capture = Callable[[Callable[..., Any]], Code]


def configured(connection: Connection, described: Iterable[Described], capture: Capture) -> Config:
    """The evaluators and gates described, with the task, `trial_of` and `trials` of the last config that has one."""
    found: list[Draft] = []
    gates: list[Gate] = []
    own_task = trial_of = trials = None
    for number, one in enumerate(described, 1):
        if isinstance(one, str | os.PathLike) and _is_config(filename(one)):
            config = read_config(Path(filename(one)))
            found += config.drafts
            gates += config.gates
            own_task, trial_of = config.task or own_task, config.trial_of or trial_of
            trials = config.trials or trials
        elif isinstance(one, str):
            found.append(parse_expression(one))
        else:
            found.append(
                _draft(connection, one if isinstance(one, Mapping) else {"use": one}, f"Evaluator {number}", capture)
            )
    return Config(found, gates, task=own_task, trial_of=trial_of, trials=trials)


def task(described: DescribedTask, capture: Capture) -> TaskDraft:
    if isinstance(described, str):
        return parse_task(described)
    table: dict[str, Any] = dict(described) if isinstance(described, Mapping) else {"use": described}
    code = None
    if callable(use := table.get("use")):
        code = capture(use)
        table["use"] = code.function
    elif isinstance(use, os.PathLike):
        table["use"] = os.fspath(use)
    return task_of(plain_value("task", table), "task", code=code)


def only_spec(connection: Connection, described: Described, holder: Holder | None = None) -> LinkSpec:
    """Without a `holder`, a function is stored."""
    drafts = configured(connection, [described], holder.capture if holder else live.stored).drafts
    specs = link_specs(connection.service, drafts)
    if len(specs) != 1:
        raise InvalidInput(f"evaluator must be one evaluator, and {described} lists {len(specs)}.")
    if holder:
        holder.evaluator(drafts[0], specs[0])
    return specs[0]


def _is_config(text: str) -> bool:
    return text.lower().endswith(".toml") and ("=" not in text or os.path.isfile(text))


def _draft(connection: Connection, table: Mapping[str, Any], place: str, capture: Capture) -> Draft:
    use = table.get("use")
    values = plain_value(place, {key: value for key, value in table.items() if key != "use"})
    origin: dict[str, Any] = {}
    if isinstance(use, Evaluator):
        link = connection.service.links.get(use._uid_in(connection))
        own = {"paths": link.mapping.path_mapping, "literals": link.mapping.literal_mapping}
        values = {"name": link.name, "description": link.description, **own, **values}
        use, origin = link.name, {"definition": Shared(link.evaluator.id), "output": link.output}
    elif isinstance(use, os.PathLike):
        use = os.fspath(use)
    elif callable(use):
        code = capture(use)
        use, origin = live.name_of(use), {"definition": code}
    if use is not None:
        values["use"] = use
    return Draft(read_settings(Entry, values, place), place, **origin)
