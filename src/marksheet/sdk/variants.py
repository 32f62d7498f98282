"""Prompts and models as a task, and the runs that several of them make."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import pandas as pd

from marksheet.client.tasks import GENERATE
from marksheet.model import observers
from marksheet.model.errors import NotFound, choices, shown
from marksheet.sdk import waiting
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.runs import Run
from marksheet.sdk.standings import Standings

Model = str | Mapping[str, Any]
Prompt = str | os.PathLike[str] | Mapping[str, Any]


def generate(
    models: Model | Iterable[Model],
    prompts: str | os.PathLike[str] | Mapping[str, Prompt] | Iterable[Prompt] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """A task for `marksheet.run` that asks each of `models` with each of `prompts`.

    A model is written `connection/model`. A prompt is a template, the `Path` of a file that holds one, or a dict with
    keys such as `system` and `prompt`. Several prompts are a dict by name, or a list. `settings` are the other keys of
    a config's `[task]`, such as `system`, `conversation`, `tools`, `schema`, `max_tokens` and `paths`.

    >>> task = marksheet.generate(["openai/gpt-5-mini", "openai/gpt-5"], {"plain": "{question}", "long": Path("a.txt")})
    >>> marksheet.run("questions.jsonl", "exact_match actual=@output expected=@answer", task=task).compare()
    """
    task: dict[str, Any] = {"use": GENERATE, "models": _listed(models, str | Mapping)}
    if isinstance(prompts, str | os.PathLike):
        task |= _prompt(prompts)
    elif isinstance(prompts, Mapping):
        task["prompts"] = {name: _prompt(one) for name, one in prompts.items()}
    elif prompts is not None:
        task["prompts"] = [_prompt(one) for one in _listed(prompts, str)]
    return task | _named_files(settings)


def _listed(given: Any, single: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, single) else [given]


def _prompt(given: Prompt) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return _named_files(given)
    return {"file": os.fspath(given)} if isinstance(given, os.PathLike) else {"prompt": given}


def _named_files(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in table.items()}


class Variants:
    """The runs of several prompts or models, which went side by side. Index it by place or by a run's name."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = list(runs)
        self._service, self._first = self._runs[0]._service, self._runs[0].uid

    @classmethod
    @checks_arguments
    def get(cls, run: int | str) -> Self:
        """The group that a past run belongs to, by that run's uid or name."""
        found = Run.get(run)
        return cls(Run._at(found._connection, each.id) for each in found._service.variants.of_run(found.uid))

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, key: int | str) -> Run:
        if not isinstance(key, str):
            return self._runs[key]
        if key not in (named := {run.name: run for run in self}):
            raise NotFound(f"No variant is named {shown(key)}. {choices(key, named)}")
        return named[key]

    def compare(self) -> Standings:
        """The table of scores, cost and latency, which marks the best and those that the rows cannot tell from it."""
        found = self._service.analysis.standings([run.uid for run in self], must_pair=False)
        return Standings(found, self._runs[0]._connection)

    def summary(self) -> pd.DataFrame:
        """Each run's `summary`, under its name."""
        return pd.concat({run.name: run.summary() for run in self}, names=["run"])

    def to_pandas(self) -> pd.DataFrame:
        """Each run's results so far, with its name in the column `run`."""
        frames = pd.concat({run.name: run.to_pandas() for run in self}, names=["run"])
        return frames.reset_index("run").reset_index(drop=True)

    @checks_arguments
    def wait(self, timeout: float | None = None) -> Self:
        """Wait until all have ended, and then raise as `Run.wait` does for the first that did not complete."""
        ended = waiting.all_ended(self._service, self._first, timeout)
        for each in self:
            observers.announce(each)
        for run in ended:
            waiting.require_completed(run)
        return self

    def cancel(self) -> None:
        """Stop them all, and keep the results so far."""
        self._service.variants.cancel(self._first)

    @checks_arguments
    def resume(
        self,
        retry_errors: bool = False,
        sync: bool = True,
        *,
        max_cost: float | None = None,
        max_calls: int | None = None,
        drop_caps: bool = False,
    ) -> Self:
        """As `Run.resume`, for all of them side by side. The caps are for all together."""
        self._service.variants.resume(self._first, retry_errors, not sync, max_cost, max_calls, drop_caps)
        return self.wait() if sync else self

    def _repr_html_(self) -> str:
        return "".join(run._repr_html_() for run in self)

    def __repr__(self) -> str:
        return f"Variants({', '.join(f'{run.name}: {run.status}' for run in self)})"
