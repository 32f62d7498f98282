"""Evaluators, gates and a task, listed in a TOML file."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from marksheet.client.drafts import Draft
from marksheet.client.entries import Entry
from marksheet.client.settings import read_settings, refuse_unknown
from marksheet.client.tasks import TaskDraft, task_of
from marksheet.model.analysis import Gate
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import RunRequest, Until


class Config(Struct, frozen=True):
    drafts: list[Draft] = []
    gates: list[Gate] = []
    task: TaskDraft | None = None
    trial_of: str | None = None
    trials: int | None = None

    def completed(self, request: RunRequest, trials: int | None, has_task: bool, until_decided: bool) -> RunRequest:
        """The request with what the config says of a run. What the user gave beside the config wins."""
        return structs.replace(
            request,
            trial_of=self.trial_of if request.trial_of is None else request.trial_of,
            trials=trials or (self.trials if has_task else None) or 1,
            until=Until(tuple(self.gates), request.selection.seed) if until_decided else None,
        )


def read_config(path: Path) -> Config:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path}: not UTF-8 text, which TOML requires.") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path}: not valid TOML. {error}.") from None
    except (ValueError, RecursionError):
        raise InvalidInput(
            f"{path}: a number is too long, or a value is nested too deeply. Write it as text."
        ) from None
    refuse_unknown(document, ["evaluator", "gate", "task", "trial_of", "trials"], str(path))
    if not any(document.values()):
        raise _missing(path, "evaluator")
    drafts = [
        Draft(read_settings(Entry, table, place), place, path.parent)
        for table, place in _tables(document, "evaluator", path)
    ]
    gates = [read_settings(Gate, table, place) for table, place in _tables(document, "gate", path)]
    if not isinstance(trial_of := document.get("trial_of"), str | None):
        raise InvalidInput(f'{path}: trial_of must name one field, as in trial_of = "task_id", or be "none".')
    if (trials := document.get("trials")) is not None and (type(trials) is not int or trials < 1):
        raise InvalidInput(f"{path}: trials must be a whole number from 1 up, as in trials = 3.")
    if (table := document.get("task")) is None:
        return Config(drafts, gates, trial_of=trial_of, trials=trials)
    if not isinstance(table, dict):
        raise InvalidInput(f"{path}: a run has one task. Start it with the line [task], in single brackets.")
    return Config(drafts, gates, task_of(table, f"{path}, task", path.parent), trial_of, trials)


def read_gates(path: Path) -> list[Gate]:
    if not (config := read_config(path)).gates:
        raise _missing(path, "gate")
    return [structs.replace(gate, trial_of=gate.trial_of or config.trial_of) for gate in config.gates]


def _tables(document: dict[str, Any], key: str, path: Path) -> Iterator[tuple[dict[str, Any], str]]:
    tables = document.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise _missing(path, key)
    return ((table, f"{path}, {key} {number}") for number, table in enumerate(tables, 1))


def _missing(path: Path, key: str) -> InvalidInput:
    return InvalidInput(f"{path}: no {key}s. Start each one with the line [[{key}]], in double brackets.")
