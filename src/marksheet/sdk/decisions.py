"""Reports, comparisons and agreement, as DataFrames."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from msgspec import Struct

from marksheet.client import comparisons
from marksheet.model import analysis as model
from marksheet.model.classes import Classes, Confusion
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.labels import LabelledRow
from marksheet.model.runs import Run
from marksheet.sdk import tables

_FIGURES = ["scored", "abstained", "errors", "mean", "ci", "note"]
_TRIALS = ["pass_any", "pass_all", "pass_cases", "flaky_count", "flaky"]
_DIFFERENCE = ["paired", "base", "new", "difference", "ci", "p", "improved", "regressed", "verdict"]
_MEASURES = ["macro_f1", "kappa", "spearman", "pearson", "mean_absolute_error"]
_AGREEMENT = ["n", "agreed", "errors", "abstained", "accuracy", "ci", *_MEASURES]
# Columns that are numbers even where no row has one.
_REALS = ["mean", "base", "new", "difference", "ci_low", "ci_high", "p", "accuracy", *_MEASURES]


def frame(keys: Sequence[str], names: Sequence[str], rows: Iterable[tuple[Sequence[Any], Struct]]) -> pd.DataFrame:
    """Key columns, then the named fields of each row's struct. An interval takes two columns."""
    columns = [*keys, *(part for name in names for part in (("ci_low", "ci_high") if name == "ci" else (name,)))]
    records = [[*key, *(value for name in names for value in _values(record, name))] for key, record in rows]
    return pd.DataFrame(records, columns=columns).astype({name: float for name in _REALS if name in columns})


def _values(record: Struct, name: str) -> Sequence[Any]:
    value = getattr(record, name)
    if name == "flaky" and value:
        return ([each.case for each in value],)
    return value or (None, None) if name == "ci" else (value,)


def class_frame(found: Classes) -> pd.DataFrame:
    rows = [([one.name], one) for one in found.classes]
    table = frame(["class"], ["rows", "predicted", "precision", "recall", "f1"], rows).set_index("class")
    table = table.astype({"precision": float})
    table.attrs |= {
        name: getattr(found, name) for name in ("macro_precision", "macro_recall", "macro_f1", "ci", "notes")
    }
    return table


def confusion_frame(found: Classes) -> pd.DataFrame:
    if found.confusion is None:
        raise InvalidInput(found.notes[-1])
    labels, k = found.confusion.labels, len(found.classes)
    return pd.DataFrame(
        found.confusion.counts[:k], pd.Index(labels[:k], name="expected"), pd.Index(labels, name="predicted")
    )


def report_frame(report: model.Report) -> pd.DataFrame:
    rows = [
        ((one.evaluator, each.kind, each.name, each.rows), one) for each in report.groups for one in each.evaluators
    ]
    keys = ["evaluator", "kind", "group"]
    names = _FIGURES if report.trial_of is None else [*_FIGURES, "standard_error", "units", *_TRIALS]
    found = frame([*keys, "rows"], names, rows).sort_values("evaluator", kind="stable").set_index(keys)
    found.attrs["notes"] = report.notes
    return found


def trend_frame(runs: Sequence[Run]) -> pd.DataFrame:
    keys = ["run", "name", "created_at", "dataset_version", "evaluator", "version", "status"]
    rows = [
        ((run.id, run.name, run.created_at, run.version, one.name, one.version_name, one.status), one.summary)
        for run in runs
        for one in run.series
    ]
    partial = pd.Series([run.partial(one) for run in runs for one in run.series], dtype=object)
    return frame(keys, _FIGURES, rows).assign(partial=partial)


def labels_frame(rows: Sequence[LabelledRow]) -> pd.DataFrame:
    records = [
        (row.id, each.author, each.label, each.settles, row.state, row.label) for row in rows for each in row.opinions
    ]
    columns = ["id", "author", "label", "settles", "state", "truth"]
    return pd.DataFrame(records, columns=columns, dtype=object).astype({"settles": bool})


class Answer(ABC):
    """Shows itself as its summary and its notes."""

    notes: list[str]

    @abstractmethod
    def summary(self) -> pd.DataFrame: ...

    def __repr__(self) -> str:
        return "\n".join([self.summary().to_string(), *self.notes])

    def _repr_html_(self) -> str:
        return tables.with_notes(self.summary().to_html(na_rep="", border=0), self.notes)


class Comparison(Answer):
    """Two runs, row for row. `notes` says what makes them less comparable."""

    def __init__(self, record: model.Comparison, base: Run, new: Run) -> None:
        self._record, self._runs = record, (base, new)
        self.notes = comparisons.notes(record)

    def _repr_html_(self) -> str:
        parts = [tables.of_comparison(self._record, *self._runs), *tables.of_regressions(self._record)]
        return "".join(table.html() for table in parts)

    def summary(self) -> pd.DataFrame:
        """A row for each evaluator: the new mean minus the base's, its 95% interval, p and the verdict."""
        rows = [([one.name], one) for one in self._record.evaluators]
        found = frame(["evaluator"], [*_DIFFERENCE, "unpaired", "new_errors"], rows)
        return found.assign(changed=self._record.changed).set_index("evaluator")

    def groups(self) -> pd.DataFrame:
        """The same for each split, slice and value. Their p and verdict allow for the number of groups."""
        rows = [((one.name, each.kind, each.name), each) for one in self._record.evaluators for each in one.groups]
        keys = ["evaluator", "kind", "group"]
        return frame(keys, _DIFFERENCE, rows).set_index(keys)

    def regressions(self) -> pd.DataFrame:
        """The rows that got worse, worst first within each evaluator. `new` is NaN where it is now an error."""
        rows = [([one.name], row) for one in self._record.evaluators for row in one.regressions]
        return frame(["evaluator"], ["id", "base", "new"], rows)

    def changes(self) -> pd.DataFrame:
        """The pairs that are left out because their question or reference changed, with the fields that differ."""
        return frame([], ["id", "fields"], [([], row) for row in self._record.changes])

    def to_markdown(self) -> str:
        """All of it, for a pull request."""
        return comparisons.markdown(self._record, *self._runs)


class Agreement(Answer):
    """A run's evaluators against ground truth. `notes` says why a figure is undefined."""

    def __init__(self, records: list[model.Agreement]) -> None:
        self._records = {one.name: one for one in records}
        self.notes = [
            f"{one.name}: {note}"
            for one in records
            for note in (*one.notes, one.corrected.note if one.corrected else None)
            if note
        ]

    def summary(self) -> pd.DataFrame:
        """A row for each evaluator: accuracy with its 95% interval, macro F1, kappa, and any corrected pass rate."""
        found = frame(["evaluator"], _AGREEMENT, [([name], one) for name, one in self._records.items()])
        rates = self.corrected()["rate"].rename("corrected")
        return found.set_index("evaluator").join(rates) if len(rates) else found.set_index("evaluator")

    def corrected(self) -> pd.DataFrame:
        """Pass rates corrected for the evaluator's mistakes, for each evaluator whose `sample` was drawn."""
        rows = [([name], one.corrected) for name, one in self._records.items() if one.corrected]
        found = frame(["evaluator"], ["drawn", "labelled", "uncorrected", "rate", "ci"], rows)
        return found.astype({"uncorrected": float, "rate": float}).set_index("evaluator")

    def people(self) -> pd.DataFrame:
        """For each two people who labelled the same rows: how many, on how many they agreed, and Cohen's kappa."""
        rows = [([name], pair) for name, one in self._records.items() if one.people for pair in one.people.pairs]
        return frame(["evaluator"], ["one", "other", "n", "agreed", "kappa"], rows)

    def confusion(self, evaluator: str | None = None) -> pd.DataFrame:
        """Counts, with a row for each true label and a column for each label given. A lone evaluator needs no name."""
        name = next(iter(self._records)) if evaluator is None and len(self._records) == 1 else evaluator
        if name not in self._records:
            raise InvalidInput(f"evaluator cannot be {shown(name)}. {choices(name or '', self._records)}")
        found = self._records[name].confusion or Confusion([], [])
        return pd.DataFrame(found.counts, pd.Index(found.labels, name="truth"), pd.Index(found.labels, name=name))

    def disputes(self) -> pd.DataFrame:
        """The rows on which an evaluator and the truth differ."""
        rows = [([name], row) for name, one in self._records.items() for row in one.disputes]
        return frame(["evaluator"], ["id", "truth", "predicted", "rationale", "row"], rows)
