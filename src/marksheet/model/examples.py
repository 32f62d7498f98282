"""Labelled rows that a judge is shown as examples, and where they came from."""

from msgspec import Struct

USUAL_EXAMPLES, MOST_EXAMPLES, USUAL_HELD_OUT = 8, 50, 1_000


class Example(Struct, frozen=True, forbid_unknown_fields=True):
    """What the prompt's variables showed of a row, and the row's true label. It is text, never a template."""

    id: str
    shown: dict[str, str]
    label: str


class Lesson(Struct, frozen=True, forbid_unknown_fields=True):
    """One drawing of examples, from an execution's labels or its field `truth`.

    `rows` are all that might have been chosen, each with a digest of its `fields`.
    """

    dataset_id: int
    execution_id: int
    truth: str | None
    trial_of: str | None
    fields: tuple[str, ...]
    rows: dict[str, str]
