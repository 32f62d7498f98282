"""The settings that a user may write for one evaluator."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from marksheet.model.evaluators import Scope

Seconds = Annotated[float, Meta(gt=0, le=10**6)]
Megabytes = Annotated[int, Meta(gt=0, le=10**9)]


class Scale(Struct, frozen=True, kw_only=True):
    """What may be said of an evaluator's scores, or of one series of them."""

    direction: Literal["maximize", "minimize", "none"] | None = None
    labels: dict[str, float] | list[str] | None = None
    min: float | None = None
    max: float | None = None
    threshold: float | None = None


class Entry(Scale, frozen=True):
    """The settings of one evaluator. The fields are the keys of an `[[evaluator]]` table."""

    use: str
    name: str | None = None
    description: str | None = None
    paths: dict[str, str] = {}
    literals: dict[str, Any] = {}
    timeout: Seconds | None = None
    memory: Megabytes | None = None
    scope: Scope | None = None
    cache: bool | None = None
    series: dict[str, dict[str, Any]] = {}
    model: str | None = None
    prompt: str | None = None
    system: str | None = None
    parameters: dict[str, Any] | None = None
    max_tokens: Annotated[int, Meta(gt=0, le=10**9)] | None = None
    repeats: int | None = None
