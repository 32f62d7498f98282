"""Evaluators, their definitions and their versions."""

from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from marksheet.model import limits
from marksheet.model.examples import Example, Lesson
from marksheet.model.output_configs import OutputConfig

EvaluatorKind = Literal["BUILTIN", "CODE", "LLM"]
StepKind = EvaluatorKind | Literal["TASK"]
TemplateFormat = Literal["MUSTACHE", "F_STRING", "NONE"]
Scope = Literal["auto", "rows", "whole"]


# Marks the input schema of a built-in that calls a model.
CALLS_MODEL = "x-calls-model"


class Builtin(Struct, frozen=True, tag="builtin", forbid_unknown_fields=True):
    """A built-in evaluator, by name. In a plan, one that calls a model has the `settings` that its link gave it."""

    name: str
    # Unset is not encoded, so the others keep their fingerprints.
    settings: dict[str, Any] | UnsetType = UNSET


class Module(Struct, frozen=True, forbid_unknown_fields=True):
    """One of the user's own modules. It is a package if its file is an `__init__.py`."""

    filename: str
    source: str


# How many calls of a task's code run at once, unless that is set.
USUAL_CONCURRENCY = 8


class Calling(Struct, frozen=True, forbid_unknown_fields=True):
    """Marks code as the application under test, whose return value is stored in a field.

    A generation's `concurrency` may be 0, which leaves it to the connection.
    """

    field: str
    concurrency: int


class Live(Struct, frozen=True, forbid_unknown_fields=True):
    """What is kept of a callable that ran as it was in its caller's memory, where that gave something up.

    With `unstored`, which says why, the source holds only its parameters, and `digest` tells one such from another.
    `in_caller` says why it was called in the caller's own process.
    """

    unstored: str | None = None
    in_caller: str | None = None
    digest: str = ""


class Code(Struct, frozen=True, tag="code", forbid_unknown_fields=True):
    """A Python function, with the source of the user's own modules that it imports.

    `scope` says whether a score depends on its own row ("rows") or on the whole selection. With "auto" a frame
    function gets the whole selection, unless its source proves that no row can see another. With `cache`, a result
    is used again while the code and its inputs stay the same.
    """

    source: str
    function: str = "evaluate"
    filename: str = "evaluator.py"
    modules: dict[str, Module] = {}
    timeout: float = limits.CALL_SECONDS
    memory_mb: int = limits.MEMORY_MB
    scope: Scope = "auto"
    calling: Calling | None = None
    live: Live | None = None
    cache: bool = False


class ToolUse(Struct, frozen=True, forbid_unknown_fields=True):
    """A model's call of a tool. `arguments` that are not valid JSON are their text."""

    id: str
    name: str
    arguments: Any


class Message(Struct, frozen=True, forbid_unknown_fields=True):
    """Only a row's own conversation has `tool_calls`, and messages that are the `result_of` the call of that id."""

    role: Literal["system", "user", "assistant"]
    content: str
    # Unset is not encoded, so plain messages keep their fingerprints and their keys in the cache.
    tool_calls: tuple[ToolUse, ...] | UnsetType = UNSET
    result_of: str | UnsetType = UNSET


class Judge(Struct, frozen=True, tag="judge", forbid_unknown_fields=True):
    """A prompt, and the `connection/model` that answers it with one of the link's labels.

    `timeout` is for one whole call. A `pairwise` judge is asked about its inputs `a` and `b` in both orders.
    Its `examples` were drawn in its `lessons`. A new version that leaves them unset keeps those of the last.
    """

    messages: tuple[Message, ...]
    model: str
    template_format: TemplateFormat = "MUSTACHE"
    parameters: dict[str, Any] = {}
    repeats: int = 1
    timeout: float = limits.JUDGE_SECONDS
    pairwise: bool = False
    # Unset is not encoded, so other judges keep their fingerprints.
    examples: tuple[Example, ...] | UnsetType = UNSET
    lessons: tuple[Lesson, ...] | UnsetType = UNSET


class Grants(Struct, frozen=True, forbid_unknown_fields=True):
    """What confined code may use beyond the Python environment and its scratch folder."""

    network: bool = False
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()


# The definitions that users write, which have versions.
Authored = Code | Judge
Definition = Builtin | Authored


class PromptVersion(Struct, frozen=True):
    id: int
    prompt_id: int
    definition: Judge
    user_id: int | None
    created_at: datetime


class EvaluatorVersion(Struct, frozen=True):
    id: int
    evaluator_id: int
    name: str
    definition: Authored
    prompt_version_id: int | None
    grants: Grants
    user_id: int | None
    created_at: datetime


class Evaluator(Struct, frozen=True):
    """A definition that any number of datasets may share. A retired built-in is one that is no longer installed."""

    id: int
    name: str
    kind: EvaluatorKind
    description: str | None
    input_schema: dict[str, Any]
    output: OutputConfig
    retired: bool
    created_at: datetime
    updated_at: datetime

    @property
    def is_builtin(self) -> bool:
        """Whether it is installed, and so has no versions and outlives its links."""
        return self.kind == "BUILTIN"

    @property
    def calls_model(self) -> bool:
        return self.kind == "LLM" or CALLS_MODEL in self.input_schema


class Intake(Struct, frozen=True):
    """What a definition takes. One that is `open_ended`, as the `frame` form is, also takes any other name.

    `by_name` has the field that each input reads unless it is mapped.
    """

    schema: dict[str, Any]
    frame: bool = False
    open_ended: bool = False
    by_name: dict[str, str] = {}
