"""What the rest of Marksheet may ask of a kind of evaluator or task."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import msgspec

from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping
from marksheet.evaluators.code.signature import Signature
from marksheet.evaluators.dialogue import Dialogue
from marksheet.evaluators.inputs import schema_of
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Plan, Scorer
from marksheet.model import limits
from marksheet.model.datasets import Field
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Calling, Code, Judge, Message, StepKind
from marksheet.model.links import InputMapping
from marksheet.model.names import check_name
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Batching

D = TypeVar("D")

_RESERVED_PARAMETERS = {"model", "messages", "system", "response_format", "stream", "n", "tools"}


class InChildren(NamedTuple):
    """A step whose `Kind.scorer` runs in child processes, with these limits on one call.

    One that runs the `users_code` has processes of its own, may be confined and may print.
    """

    seconds: float = limits.BUILTIN_SECONDS
    memory_mb: int = limits.MEMORY_MB
    users_code: bool = False


class CallsModel(NamedTuple):
    """A step that calls `connection/model` from the coordinator's process, which holds the keys and the budget.

    `seconds` limits one call. Without `at_once`, as many go side by side as the connection takes.
    One that `embeds` asks for the vector of each question's one message, and many questions share a request.
    """

    model: str
    parameters: Mapping[str, Any]
    calls_per_row: int
    seconds: float
    at_once: int | None = None
    embeds: bool = False
    users_code: Literal[False] = False


class Reads(NamedTuple):
    """What a definition reads beyond its inputs.

    `words` could name a field or a part of an object, and `columns` are those of a frame.
    It is `unknown` if the definition does not show everything that it reads.
    """

    words: Collection[str] = ()
    columns: Collection[str] = ()
    unknown: bool = False


class Kind(ABC, Generic[D]):
    """One definition, seen through its kind. Only `scorer` may run the user's code, and nothing here uses the store."""

    name: ClassVar[StepKind]
    # As a sentence names it.
    noun: ClassVar[str]
    # Whether `start` gives `CallsModel`, for a page that has no definition at hand.
    calls_model: ClassVar[bool] = False
    # The inputs that hold the application's output, where the kind fixes their names. The others then hold the case.
    graded_inputs: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, definition: D) -> None:
        self.definition = definition

    @staticmethod
    @abstractmethod
    def takes(definition: object) -> bool:
        """Whether a definition is of this kind."""

    @classmethod
    def title(cls) -> str:
        """As a list or a badge names it."""
        return cls.noun.removeprefix("a ").removeprefix("an ")

    # Its inputs

    @abstractmethod
    def signature(self, known: Collection[str] = ()) -> Signature:
        """What it takes. `known` are the fields and the mapped names."""

    def reads(self, fields: Mapping[str, Field]) -> Reads:
        return Reads()

    def spelled_fields(self, fields: Collection[str]) -> list[str]:
        """Of the fields in a frame or a whole row, those that it names. If it names none, it may read any."""
        return []

    def input_schema(self) -> dict[str, Any]:
        return schema_of(self.signature().mapped)

    def needed_fields(self, given: InputMapping, fields: Mapping[str, Field]) -> set[str] | None:
        """The fields to load for it. None is all of them."""
        takes = self.signature(mapping.known_names(given, fields))
        return None if takes.frame else mapping.needed_fields(given, takes.inputs, fields)

    # Its checks, each of which raises InvalidInput

    @abstractmethod
    def check(self) -> None:
        """Refuse a definition that could work on no dataset."""

    def check_output(self, output: OutputConfig) -> None:
        """Refuse an output config that it could not fill."""
        return

    def typed_mapping(
        self, given: InputMapping, fields: Collection[str], words: Mapping[str, str] = {}
    ) -> InputMapping:
        """The mapping to store, with `words` from a command line typed into literals. Refuses one that does not fit."""
        takes = self.signature(mapping.known_names(given, fields))
        return mapping.typed(given, takes.inputs, fields, words, takes.open_ended)

    def planned(self, typed: InputMapping) -> D:
        """The definition that runs under a mapping that `typed_mapping` gave."""
        return self.definition

    def check_rows(self, plan: Plan, batches: Callable[[], Iterable[Rows]]) -> None:
        """Refuse rows on which a run would be pointless. It reads no more `batches` than it takes to accept them."""
        takes = self.signature(mapping.known_names(plan.mapping, plan.fields))
        mapping.check_supplied(plan.mapping, takes.mapped, plan.fields, batches())

    # Its identity

    def meaning(self) -> object:
        """The parts of the definition that decide its results."""
        return self.definition

    def fingerprint(self) -> str:
        """Equal for definitions that score alike, wherever their files were and whatever their limits."""
        return hashlib.sha256(msgspec.json.encode(self.meaning())).hexdigest()[:16]

    def about(self) -> str | None:
        """What the definition itself says that it does."""
        return None

    def texts(self) -> dict[str, str]:
        """What its author wrote, by title, to show and to compare between versions."""
        return {}

    def settings(self) -> dict[str, object]:
        """The rest of the definition, by name."""
        return dict(msgspec.to_builtins(self.definition))

    def prompt(self) -> Judge | None:
        """What it asks a model, which is also stored as a prompt with versions of its own."""
        return None

    # How it starts

    def calling(self) -> Calling | None:
        """For a step that writes a field instead of scores: which field, and how many calls may run at once."""
        return None

    def beside(self) -> tuple[str, ...]:
        """The fields that such a step writes beside its output and its latency."""
        return ()

    def is_async(self) -> bool:
        """Whether its calls can share one event loop."""
        return False

    def start(self) -> InChildren | CallsModel:
        return InChildren()

    def batching(self, plan: Plan, kept_by: Callable[[Code], str | None]) -> Batching | None:
        """None if each row stands alone. `kept_by` names what some code may change between rows."""
        return None

    def scorer(self, plan: Plan, function: Callable[..., Any] | None) -> Scorer:
        """What scores rows `InChildren`. A live `function` takes the place of the definition's source."""
        raise NotImplementedError(f"{self.noun} does not run in child processes")

    def dialogue(self, plan: Plan) -> Dialogue:
        """What asks and reads for a step that `CallsModel`."""
        raise NotImplementedError(f"{self.noun} calls no model")

    def results(self, rows: int) -> Results:
        """What its scorer fills in."""
        return Results(rows)


def check_model(noun: str, calls: CallsModel, templates: Iterable[Message], reserved: Collection[str] = ()) -> None:
    """What holds for every kind that calls a model. It may have `reserved` parameters of its own."""
    check_timeout(calls.seconds)
    who, model = noun.capitalize(), calls.model
    if not all(check_name(f"{who}'s model", model).partition("/")):
        raise InvalidInput(f"The model {model!r} must be written connection/model, as in openai/{model}.")
    if taken := sorted({*_RESERVED_PARAMETERS, *reserved}.intersection(calls.parameters)):
        raise InvalidInput(f"{who} cannot set the parameter {taken[0]!r}, which Marksheet decides. Leave it out.")
    if not isinstance(calls.parameters.get("output_config", {}), dict):
        raise InvalidInput("The parameter output_config must be an object.")
    if any(each.tool_calls or each.result_of for each in templates):
        raise InvalidInput("A prompt's messages have only a role and a content.")


def message_texts(templates: Iterable[Message]) -> dict[str, str]:
    return {f"Message {number}: {each.role}": each.content for number, each in enumerate(templates, 1)}


def check_timeout(seconds: float) -> None:
    if not 0 < seconds <= 1e6:
        raise InvalidInput(f"The timeout must be a number of seconds above 0, not {seconds}.")
