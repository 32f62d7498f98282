"""The keys of an evaluator's series."""

from collections.abc import Collection

from marksheet.model import limits
from marksheet.model.output_configs import PASSED

TOO_MANY = (
    f"The evaluator gives more than {limits.SERIES} different scores. Use the same keys for every row, and put other "
    "numbers under the key `metadata`."
)


def is_key(key: str, derived: bool = False) -> bool:
    """A `derived` key may be that of a threshold's series, which is longer."""
    name = key.removesuffix(f".{PASSED}") if derived else key
    return bool(name.strip()) and len(name) <= limits.NAME_LENGTH and name.isprintable()


def passed_key(key: str | None) -> str:
    """The key of the series that says whether this one's scores reach its threshold."""
    return PASSED if key is None else f"{key}.{PASSED}"


def count_given(keys: Collection[str]) -> int:
    """How many series there are, apart from the one that a threshold may add to each."""
    given = {key for key in keys if key.rpartition(".")[2] != PASSED}
    return len(given) + len(set(keys) - given - {passed_key(key) for key in (None, *given)})
