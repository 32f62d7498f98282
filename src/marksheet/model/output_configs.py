"""Which results an evaluator may give, and how its scores are read."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType, structs

Direction = Literal["MAXIMIZE", "MINIMIZE", "NONE"]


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


PASSED = "passed"
PASS_FAIL = OutputConfig("categorical", values=(Choice("true", 1.0), Choice("false", 0.0)))
