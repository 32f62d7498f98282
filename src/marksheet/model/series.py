"""The keys of an evaluator's series, and the output config that each has."""

from collections.abc import Collection

from msgspec import UNSET, structs

from marksheet.model import limits
from marksheet.model.evaluators import PASS_FAIL, OutputConfig

TOO_MANY = (
    f"The evaluator gives more than {limits.SERIES} different scores. Use the same keys for every row, and put other "
    "numbers under the key `metadata`."
)
_PASSED = "passed"


def is_key(key: str, derived: bool = False) -> bool:
    """A `derived` key may be that of a threshold's series, which is longer."""
    name = key.removesuffix(f".{_PASSED}") if derived else key
    return bool(name.strip()) and len(name) <= limits.NAME_LENGTH and name.isprintable()


def passed_key(key: str | None) -> str:
    """The key of the series that says whether this one's scores reach its threshold."""
    return _PASSED if key is None else f"{key}.{_PASSED}"


def count_given(keys: Collection[str]) -> int:
    """How many series there are, apart from the one that a threshold may add to each."""
    given = {key for key in keys if key.rpartition(".")[2] != _PASSED}
    return len(given) + len(set(keys) - given - {passed_key(key) for key in (None, *given)})


def is_passed_key(output: OutputConfig, key: str) -> bool:
    base, _, last = key.rpartition(".")
    return last == _PASSED and key not in (output.series or ()) and _given(output, base or None).threshold is not None


def _given(output: OutputConfig, key: str | None) -> OutputConfig:
    if not output.series:
        return output
    return output.series.get(key or "") or structs.replace(output, series=UNSET)


def output_of(output: OutputConfig, key: str | None) -> OutputConfig:
    """A series has the config that is declared for its key, or else the evaluator's."""
    return PASS_FAIL if key is not None and is_passed_key(output, key) else _given(output, key)


def over(own: OutputConfig | None, default: OutputConfig) -> OutputConfig:
    """A link's config replaces its evaluator's, but for the declared series that it does not name."""
    if own is None or not default.series:
        return own or default
    return structs.replace(own, series={**default.series, **(own.series or {})})
