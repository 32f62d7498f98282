"""What a run's evaluators were when it began."""

from typing import Any

from msgspec import Struct

from marksheet.model.links import InputMapping


class Description(Struct, frozen=True):
    """`inputs` is the execution's mapping, with a path also for each input that was read from the field of its name.

    `texts` are the source or the prompt, by title.
    """

    execution_id: int
    about: str | None
    inputs: InputMapping
    settings: dict[str, Any]
    texts: dict[str, str]
