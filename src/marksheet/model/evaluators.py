"""Evaluators, their versions, and the links that attach them to datasets."""

from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, structs

from marksheet.model import limits
from marksheet.model.examples import Example, Lesson

EvaluatorKind = Literal["BUILTIN", "CODE", "LLM"]
StepKind = EvaluatorKind | Literal["TASK"]
Direction = Literal["MAXIMIZE", "MINIMIZE", "NONE"]
TemplateFormat = Literal["MUSTACHE", "F_STRING", "NONE"]
Scope = Literal["auto", "rows", "whole"]
# What must exist when a link is saved. With "present", its connection, and its paths into the fields that the data has:
# any other field may be one that a task will write.
Checking = Literal["everything", "present", "nothing"]
# Whom a shared evaluator's new version is for: "all", unless it would break one, all "regardless", or a "copy" for one.
Reach = Literal["all", "regardless", "copy"]


class InputMapping(Struct, frozen=True, forbid_unknown_fields=True):
    """Where each input comes from: a literal wins, then a path, then a field of the same name.

    An optional input in `defaulted` keeps its default, even where a field has its name.
    """

    literal_mapping: dict[str, Any] = {}
    path_mapping: dict[str, str] = {}
    defaulted: tuple[str, ...] | UnsetType = UNSET


class Choice(Struct, frozen=True, forbid_unknown_fields=True):
    label: str
    score: float | None = None


class OutputConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """Which results are valid, and which way is better. A score equal to `abstain` means "cannot tell".

    Where a call gives several scores, `series` gives some keys a config of their own. The others have this one.
    A `threshold` adds the series `passed`, or `KEY.passed`: whether each score is that good or better.
    """

    kind: Literal["categorical", "continuous", "freeform"] = "freeform"
    direction: Direction = "MAXIMIZE"
    values: tuple[Choice, ...] = ()
    lower: float | None = None
    upper: float | None = None
    threshold: float | None = None
    abstain: float | None = None
    requires_rationale: bool = False
    name: str | None = None
    description: str | None = None
    # Unset is not encoded, so a config without series keeps the fingerprint that stored runs and verdicts have.
    series: dict[str, "OutputConfig"] | UnsetType = UNSET
    # MAXIMIZE is also the default, so this says that a user chose it.
    must_maximize: Literal[True] | UnsetType = UNSET

    @property
    def follows_results(self) -> bool:
        """Whether a direction that the results name holds, since none was chosen."""
        return self.direction == "MAXIMIZE" and not self.must_maximize

    def directed(self, direction: Direction) -> "OutputConfig":
        """With the direction that a user chose."""
        return structs.replace(self, direction=direction, must_maximize=True if direction == "MAXIMIZE" else UNSET)

    def of(self, key: str | None) -> "OutputConfig":
        """The config of one series."""
        if key is None or not self.derives(key):
            return self._given(key)
        return self._given(key.rpartition(".")[0] or None).passing()

    def passing(self) -> "OutputConfig":
        """The config of the threshold's series. Its description lets a comparison tell two thresholds apart."""
        side = "most" if self.direction == "MINIMIZE" else "least"
        return structs.replace(PASS_FAIL, description=f"Whether the score is at {side} {self.threshold}.")

    def derives(self, key: str) -> bool:
        """Whether this is the key of a series that a threshold adds."""
        base, _, last = key.rpartition(".")
        return last == PASSED and key not in (self.series or ()) and self._given(base or None).threshold is not None

    def _given(self, key: str | None) -> "OutputConfig":
        return (self.series.get(key or "") or structs.replace(self, series=UNSET)) if self.series else self

    def over(self, default: "OutputConfig") -> "OutputConfig":
        """A link's config replaces its evaluator's, but for the declared series that it does not name."""
        return structs.replace(self, series=default.series | (self.series or {})) if default.series else self

    @property
    def is_unbounded(self) -> bool:
        """Such scores are no pass rate, even if all so far are 0 or 1."""
        return self.kind == "continuous" and (self.lower is None or self.upper is None)


# Marks the input schema of a built-in that calls a model.
CALLS_MODEL = "x-calls-model"
PASSED = "passed"
PASS_FAIL = OutputConfig("categorical", values=(Choice("true", 1.0), Choice("false", 0.0)))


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


class Shared(Struct, frozen=True, tag="shared", forbid_unknown_fields=True):
    """An evaluator that is already stored."""

    evaluator_id: int


# The definitions that users write, which have versions.
Authored = Code | Judge
Definition = Builtin | Authored


class LinkSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """An evaluator to attach. `words` are literals as typed on a command line, which its schema will type.

    A judge with a `prompt_version_id` uses that prompt: that version if it is the same, else a new one.
    """

    name: str
    definition: Definition | Shared
    mapping: InputMapping = InputMapping()
    output: OutputConfig | None = None
    description: str | None = None
    version_name: str | None = None
    words: dict[str, str] = {}
    prompt_version_id: int | None = None


class Revision(Struct, frozen=True, forbid_unknown_fields=True):
    """A link as it stood when someone began to edit it, with its evaluator's latest version."""

    name: str
    mapping: InputMapping
    output: OutputConfig
    description: str | None
    version_id: int | None


class LinkChange(Struct, frozen=True, forbid_unknown_fields=True):
    """Changes to a link. Unset keeps a value, None returns to the definition's, and a definition makes a version.

    It is refused if the link is no longer as `based_on` has it.
    """

    name: str | UnsetType = UNSET
    mapping: InputMapping | UnsetType | None = UNSET
    output: OutputConfig | UnsetType | None = UNSET
    description: str | UnsetType | None = UNSET
    definition: Authored | None = None
    version_name: str | None = None
    prompt_version_id: int | None = None
    based_on: Revision | None = None
    reach: Reach = "all"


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


class Link(Struct, frozen=True):
    """An evaluator attached to a dataset. `output` and `description` are its own where set, else the evaluator's.

    One that is `on_request` is left out of a run that names no evaluator.
    """

    id: int
    dataset_id: int
    name: str
    evaluator: Evaluator
    mapping: InputMapping
    output: OutputConfig
    description: str | None
    project_id: int
    criteria_id: int | None
    user_id: int | None
    created_at: datetime
    updated_at: datetime
    on_request: bool = False


class Intake(Struct, frozen=True):
    """What a definition takes. One that is `open_ended`, as the `frame` form is, also takes any other name.

    `by_name` has the field that each input reads unless it is mapped.
    """

    schema: dict[str, Any]
    frame: bool = False
    open_ended: bool = False
    by_name: dict[str, str] = {}


class Detachment(Struct, frozen=True):
    """What detaching a link would do. `prompts` are those that go if that is asked for.

    `watched` counts the results of a watch, which go with it.
    """

    deletes_evaluator: bool
    prompts: list[str]
    other_links: list[Link]
    running: int
    finished: int
    watched: int
