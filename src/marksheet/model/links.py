"""The links that attach evaluators to datasets, and the changes to them."""

from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from marksheet.model.evaluators import Authored, Definition, Evaluator
from marksheet.model.output_configs import OutputConfig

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


class Shared(Struct, frozen=True, tag="shared", forbid_unknown_fields=True):
    """An evaluator that is already stored."""

    evaluator_id: int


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
