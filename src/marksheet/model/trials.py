"""How reliably the trials of a case pass."""

from typing import Any

from msgspec import Struct

# The largest k of pass@k and pass^k.
MOST_K = 1024
# The flaky cases that a summary names.
FLAKY_LISTED = 100


class FlakyCase(Struct, frozen=True):
    """A case that passed in some of its scored trials, and failed in the others."""

    case: str
    passed: int
    trials: int


class Reliability(Struct, frozen=True, kw_only=True):
    """What a pass rate adds where rows are trials. Elsewhere all are None. Where lower is better, 0 is a pass.

    For k from 1, `pass_any` is pass@k and `pass_all` is pass^k. Each is a mean over the `pass_cases` that have at least
    k scored trials. With errors, `pass_all_possible` is the range of the last pass^k had every trial without a score
    failed, or passed. `flaky` lists the first of the `flaky_count` cases.
    """

    pass_any: list[float] | None = None
    pass_all: list[float] | None = None
    pass_cases: list[int] | None = None
    pass_all_possible: tuple[float, float] | None = None
    flaky_count: int | None = None
    flaky: list[FlakyCase] | None = None

    def reliability(self) -> dict[str, Any]:
        """These fields alone, for another struct that has them."""
        return {name: getattr(self, name) for name in Reliability.__struct_fields__}


class Passes(Struct, frozen=True):
    """What is stored of the cases of a series whose scores are all 0 or 1.

    Each of `kinds` is a number of trials, of those with a score and of those with a 1, and then how many cases are so.
    """

    kinds: list[tuple[int, int, int, int]]
    flaky: list[FlakyCase]
