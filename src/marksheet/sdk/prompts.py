"""Evaluators that are LLM judges."""

from collections.abc import Mapping
from typing import Any, Self, final

import msgspec
import pandas as pd

from marksheet.client.judges import capped
from marksheet.evaluators.judge.template import format_of
from marksheet.llm.completions import TOKEN_PARAMETERS
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Judge, Message
from marksheet.model.links import LinkSpec
from marksheet.model.runs import Preview, RunRequest
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.connection import current
from marksheet.sdk.evaluators import Evaluator, input_mapping, selection
from marksheet.sdk.uploads import plain_value

# Providers want a user message, so this follows a system prompt that stands alone.
_ASK = "Give your verdict."


def _prompted(last: Judge, user: str | None, system: str | None) -> Judge:
    kept = {message.role: message.content for message in last.messages}
    if len(last.messages) > len(kept) or "assistant" in kept:
        raise InvalidInput("This prompt has several turns, which update() would lose. Edit it in the web app.")
    user, system = kept.get("user") if user is None else user, kept.get("system") if system is None else system
    if not (user or system):
        raise InvalidInput("user_prompt is required, as in 'Is this answer polite? {response}'.")
    messages = (*([Message("system", system)] if system else []), Message("user", user or _ASK))
    # This class's placeholders are `{field}`. Only a prompt that was made elsewhere may be Mustache.
    style = "F_STRING" if last.template_format == "F_STRING" else format_of(each.content for each in messages)
    return msgspec.structs.replace(last, messages=messages, template_format=style)


def _judge(
    last: Judge,
    user: str | None,
    system: str | None,
    model: str | None,
    parameters: Mapping[str, Any] | None,
    repeats: int | None,
    max_tokens: int | None,
) -> Judge:
    """`last` with whatever is given in place of its own."""
    if user is not None or system is not None or not last.messages:
        last = _prompted(last, user, system)
    if not (model := model or last.model):
        raise InvalidInput("model_name is required, written connection/model, as in 'openai/gpt-5-mini'.")
    if parameters is None:
        replaced = () if max_tokens is None else TOKEN_PARAMETERS
        parameters = {name: value for name, value in last.parameters.items() if name not in replaced}
    return msgspec.structs.replace(
        last,
        model=model,
        parameters=capped(plain_value("fm_hyperparameters", parameters), max_tokens, "The prompt"),
        repeats=last.repeats if repeats is None else repeats,
    )


@final
class PromptEvaluator(Evaluator):
    """A prompt that an LLM answers with one of a criteria's labels. Placeholders are written `{field}`.

    >>> evaluator = PromptEvaluator.create(criteria.uid, "Is this polite? {response}", model_name="openai/gpt-5-mini")
    >>> evaluator.get_execution_result(evaluator.execute("train", sync=True))
    {'doc::0': {'score': 1, 'rationale': 'It thanks the customer.'}}
    """

    _kind = "LLM"
    _version_key = "prompt_version_name"

    @classmethod
    @checks_arguments
    def create(
        cls,
        criteria_uid: int,
        user_prompt: str | None = None,
        system_prompt: str | None = None,
        model_name: str | None = None,
        fm_hyperparameters: Mapping[str, Any] | None = None,
        *,
        version_name: str | None = None,
        paths: Mapping[str, str] | None = None,
        literals: Mapping[str, Any] | None = None,
        repeats: int | None = None,
        max_tokens: int | None = None,
    ) -> Self:
        """Give a criteria its one evaluator. `fm_hyperparameters` go to the provider, and `max_tokens` caps a reply."""
        judge = _judge(
            Judge((), "", "F_STRING"), user_prompt, system_prompt, model_name, fm_hyperparameters, repeats, max_tokens
        )
        spec = LinkSpec("judge", judge, input_mapping(paths, literals), version_name=version_name)
        connection = current()
        return cls._of(connection, connection.service.criteria.attach(criteria_uid, spec))

    @checks_arguments
    def update(
        self,
        version_name: str | None = None,
        user_prompt: str | None = None,
        system_prompt: str | None = None,
        model_name: str | None = None,
        fm_hyperparameters: Mapping[str, Any] | None = None,
        *,
        paths: Mapping[str, str] | None = None,
        literals: Mapping[str, Any] | None = None,
        repeats: int | None = None,
        max_tokens: int | None = None,
    ) -> str:
        """Store a new version, and return its name. What is not given stays as it was."""
        judge = _judge(
            self.get_prompt(), user_prompt, system_prompt, model_name, fm_hyperparameters, repeats, max_tokens
        )
        return self._add_version(judge, version_name, paths, literals)

    @checks_arguments
    def get_prompt(self, version_name: str | None = None) -> Judge:
        """A version's messages, model and parameters, by default the latest's."""
        definition = self._version(version_name).definition
        assert isinstance(definition, Judge)
        return definition

    @checks_arguments
    def render(
        self, split: str | None = None, num_rows: int = 1, version_name: str | None = None
    ) -> list[dict[str, Any]]:
        """The messages that the first rows would send. No call is made."""
        preview = Preview(self._uid, version_name=version_name, selection=selection(split, num_rows))
        return [msgspec.to_builtins(each) for each in self._service.judges.render(preview)]

    @checks_arguments
    def estimate(
        self, split: str | None = None, num_rows: int | None = None, version_name: str | None = None
    ) -> dict[str, Any]:
        """The calls, tokens and cost that `execute` would take, given what is cached. No call is made."""
        rows = selection(split, num_rows)
        request = RunRequest(self._link.dataset_id, link_ids=(self._uid,), version_name=version_name, selection=rows)
        return dict(msgspec.to_builtins(self._service.judges.estimate(request)[0]))

    @checks_arguments
    def get_traces(self, execution_uid: int, datapoint_id: str | None = None, limit: int = 50) -> pd.DataFrame:
        """An execution's calls: the messages, the raw reply, tokens, cost and seconds."""
        self._run_of(execution_uid)
        return pd.DataFrame(msgspec.to_builtins(self._service.judges.traces(execution_uid, None, datapoint_id, limit)))
