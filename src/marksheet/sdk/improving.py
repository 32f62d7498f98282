"""A judge with new examples, which the user may adopt."""

from typing import TYPE_CHECKING

import pandas as pd

from marksheet.model import improving as model

if TYPE_CHECKING:
    from marksheet.service import Service


class Improvement:
    """`change` is the paired change in agreement on the rows that were held out. `run_uid` is the run that tried it."""

    def __init__(self, service: "Service", record: model.Improvement) -> None:
        self._service, self._record = service, record
        self.run_uid, self.change, self.notes = record.run, record.change, record.notes

    def examples(self) -> pd.DataFrame:
        """The new version's examples: `id`, `label`, and what is `shown` of the row."""
        rows = [(each.id, each.label, each.shown) for each in self._record.examples]
        return pd.DataFrame(rows, columns=["id", "label", "shown"])

    def adopt(self) -> str | None:
        """Make it the version that later runs use, and return that version's name."""
        return self._service.judges.adopt(self.run_uid).version

    def __repr__(self) -> str:
        return f"Improvement(evaluator={self._record.evaluator!r}, run_uid={self.run_uid}, change={self.change})"
