"""Where a run's failures gather, as DataFrames."""

import pandas as pd

from marksheet.model import explanations as model
from marksheet.sdk.decisions import Answer, frame


class Explanation(Answer):
    """`groups` are strongest first. The `rule` of each is the `where` of a slice."""

    def __init__(self, record: model.Explanation) -> None:
        self.groups, self.counted, self.failed = record.groups, record.counted, record.failed
        self.left_out, self.notes = record.left_out, [record.headline, *record.notes]

    def summary(self) -> pd.DataFrame:
        """A row for each group, with its failure rate and that of the rest."""
        names = ["rule", "rows", "counted", "failed", "rate", "rest_rate"]
        return frame([], names, [([], each) for each in self.groups])

    def examples(self) -> pd.DataFrame:
        """A few failures of each group."""
        rows = [([group.rule], each) for group in self.groups for each in group.examples]
        return frame(["rule"], ["id", "text", "reason"], rows)
