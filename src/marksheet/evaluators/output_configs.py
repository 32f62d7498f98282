"""The rules of an output config, which every interface shares."""

from collections.abc import Sequence

from msgspec import structs

from marksheet.model import limits
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.names import check_name
from marksheet.model.output_configs import Choice, OutputConfig
from marksheet.model.series import is_key


def with_scale(
    base: OutputConfig, labels: Sequence[Choice] | None, lower: float | None, upper: float | None
) -> OutputConfig:
    """`base` with these labels or bounds in place of its own. With neither, it takes any result."""
    bounded = lower is not None or upper is not None
    if labels is not None and bounded:
        raise InvalidInput("Give either labels, or the lowest and highest score, but not both.")
    kind = "categorical" if labels is not None else "continuous" if bounded else "freeform"
    return structs.replace(base, kind=kind, values=tuple(labels or ()), lower=lower, upper=upper)


def check(output: OutputConfig) -> None:
    labels = [choice.label for choice in output.values]
    numbers = [output.lower, output.upper, output.threshold, *(choice.score for choice in output.values)]
    if not all(number is None or abs(number) <= 1e300 for number in numbers):
        raise InvalidInput("An output config's scores and bounds must be finite numbers.")
    if (output.kind == "categorical") != bool(labels):
        raise InvalidInput("A categorical output config needs labels, and no other kind takes them.")
    for label in labels:
        check_name("A label", label)
    if len({label.lower() for label in labels}) < len(labels):
        raise InvalidInput(f"The labels {shown(labels)} must differ from one another, in more than case.")
    if output.lower is not None and output.upper is not None and output.lower >= output.upper:
        raise InvalidInput(f"The lower bound {output.lower:g} must be below the upper bound {output.upper:g}.")
    if len(series := output.series or {}) > limits.SERIES:
        raise InvalidInput(f"An evaluator has at most {limits.SERIES} series, not {len(series):,}.")
    for key, own in series.items():
        if not is_key(key) or own.series:
            raise InvalidInput(f"{shown(key)} cannot be a series. It needs a printable key, and no series of its own.")
        check(own)
