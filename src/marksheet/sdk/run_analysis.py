"""A run's reports, comparisons and gates."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from marksheet.model import observers
from marksheet.model.analysis import Check, Matching
from marksheet.model.classes import Classes
from marksheet.model.errors import InvalidInput
from marksheet.sdk import decisions, gates
from marksheet.sdk.arguments import FilePath, checks_arguments
from marksheet.sdk.explanations import Explanation
from marksheet.sdk.run_handle import RunHandle, run_ref
from marksheet.sdk.stored import Stored


class RunAnalysis(RunHandle):
    @checks_arguments
    def report(self, by: str | None = None, cluster: str | None = None) -> pd.DataFrame:
        """Each evaluator's figures on all rows, each split, each slice, and each value of the field `by`.

        The intervals use the run's `trial_of`, or else `cluster` in its place.
        """
        return decisions.report_frame(self._service.analysis.report(self._uid, by, cluster))

    @checks_arguments
    def classes(self, evaluator: str | None = None) -> pd.DataFrame:
        """A classification's precision, recall and F1 by class. `attrs` has their averages, and macro F1's `ci`."""
        return decisions.class_frame(self._classes(evaluator))

    @checks_arguments
    def confusion(self, evaluator: str | None = None) -> pd.DataFrame:
        """A classification's counts, with a row for each expected class and a column for each predicted one."""
        return decisions.confusion_frame(self._classes(evaluator))

    def _classes(self, evaluator: str | None) -> Classes:
        known = self._service.analysis.classes(self._uid)
        if len(found := [each for each in known if evaluator in (None, each.evaluator)]) == 1:
            return found[0]
        if not known:
            raise InvalidInput(f"Run {self._uid} has no row that the built-in `classification` scored.")
        raise InvalidInput(f"Name a classification of run {self._uid}: {', '.join(each.evaluator for each in known)}.")

    @checks_arguments
    def compare(
        self,
        base: Stored | int | str,
        by: str | None = None,
        regressions: int = 100,
        *,
        pair_by: str | Sequence[str] | None = None,
        case_fields: str | Sequence[str] | None = None,
        output_fields: str | Sequence[str] | None = None,
        trial_of: str | None = None,
    ) -> decisions.Comparison:
        """This run against an earlier one, or its uid or name, row for row. The worst `regressions` rows are kept.

        Rows are paired by id, or by the fields `pair_by`. Pairs whose question or reference changed are left out.
        Where the runs do not show which fields those are, name them in `case_fields`, and what each run made for
        itself in `output_fields`. `trial_of` takes the place of the runs' own.
        """
        matching = Matching.of(pair_by, case_fields, output_fields, trial_of)
        found = self._service.analysis.compare(
            run_ref(self._connection, base), self._uid, by, regressions, matching=matching
        )
        observers.announce(self, comparison=found)
        return decisions.Comparison(found, self._service.runs.get(found.base), self._record)

    @checks_arguments
    def explain(
        self,
        evaluator: str | None = None,
        against: Stored | int | str | None = None,
        *,
        pair_by: str | Sequence[str] | None = None,
        case_fields: str | Sequence[str] | None = None,
        output_fields: str | Sequence[str] | None = None,
        trial_of: str | None = None,
    ) -> Explanation:
        """The groups of rows in which an evaluator's failures gather, or its regressions since the run `against`.

        `output_fields` are not searched. The other keywords are those of `compare`.
        """
        base = None if against is None else run_ref(self._connection, against)
        matching = Matching.of(pair_by, case_fields, output_fields, trial_of)
        return Explanation(self._service.analysis.explain(self._uid, evaluator, base, matching))

    @checks_arguments
    def check(self, evaluator: str | None = None, config: FilePath | None = None, **conditions: Any) -> pd.DataFrame:
        """As `assert_passes`, but returns a row for each check: its outcome, whether it passed, and why."""
        checks = self._checks(evaluator, config, conditions)
        return decisions.frame([], Check.__struct_fields__, [([], check) for check in checks])

    def assert_passes(self, evaluator: str | None = None, config: FilePath | None = None, **conditions: Any) -> None:
        """Wait for the end, and raise an `AssertionError` that lists the failed checks, if there are any.

        The conditions are the keys of a `[[gate]]` table, and apply to `evaluator` or else to every one: `min`,
        `max`, `max_errors`, `max_abstained`, `baseline`, `tolerance`, `inconclusive`, `errors`, `min_coverage`, and
        those of `compare` that say how rows correspond. `config` adds a file's gates.

        >>> run.assert_passes("correct", min=0.8, baseline="main", tolerance=0.02)
        """
        __tracebackhide__ = True
        checks = self._checks(evaluator, config, conditions)
        if message := gates.failure(self._record, checks):
            raise AssertionError(message)

    @checks_arguments
    def _checks(self, evaluator: str | None, config: FilePath | None, conditions: Mapping[str, Any]) -> list[Check]:
        run = self._record
        if isinstance(baseline := conditions.get("baseline"), Stored):
            conditions = {**conditions, "baseline": run_ref(self._connection, baseline)}
        stated = gates.stated(run, evaluator, config, conditions)
        self._service.analysis.check_gates(stated, [execution.name for execution in run.executions], run.dataset_id)
        observers.announce(self.wait(), gates=stated)
        return self._service.analysis.gates(self._uid, stated)
