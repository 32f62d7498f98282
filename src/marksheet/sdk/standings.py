"""`marksheet.compare`: several runs in one table."""

from collections.abc import Iterable, Sequence

import pandas as pd

from marksheet.client import standings as words
from marksheet.model import standings as model
from marksheet.model.analysis import Matching
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.connection import Connection, current
from marksheet.sdk.decisions import Answer, frame
from marksheet.sdk.run_handle import run_ref
from marksheet.sdk.runs import BaseRun, Run

_FIGURES = ["mean", "ci", "rank", "difference", "p", "paired", "scored", "abstained", "errors"]
_MEASURES = ["cost", "spent", "median", "p95"]


class Standings(Answer):
    """Several runs in one table. `notes` says what makes them less comparable."""

    def __init__(self, record: model.Standings, connection: Connection) -> None:
        self._record, self._connection = record, connection
        self.notes = list(words.remarks(record))

    def summary(self) -> pd.DataFrame:
        """A row for each run and evaluator: the mean, its 95% interval and its rank, then the run's cost and latency.

        `rank` is `best`, `tied` where the rows cannot tell the run from the best, or `behind`.
        """
        runs = [(run, score) for run in self._record.runs for score in run.scores]
        found = frame(
            ["evaluator", "run", "name"], _FIGURES, [((s.evaluator, run.run, run.name), s) for run, s in runs]
        )
        measures = [
            (run.cost, run.spent, run.latency and run.latency.median, run.latency and run.latency.p95)
            for run, _ in runs
        ]
        found = found.astype({"paired": "Int64"}).join(pd.DataFrame(measures, columns=_MEASURES, dtype=float))
        return found.sort_values("evaluator", kind="stable").set_index(["evaluator", "run"])

    def best(self, evaluator: str | None = None) -> Run | None:
        """The best run, or the first of several that scored the same. A lone evaluator needs no name."""
        names = [each.name for each in self._record.evaluators]
        name = names[0] if evaluator is None and len(names) == 1 else evaluator
        if name is None or name not in names:
            raise InvalidInput(f"evaluator cannot be {shown(name)}. {choices(name or '', names)}")
        marked = (run for run in self._record.runs if (score := run.score(name)) and score.rank == "best")
        return next((Run._at(self._connection, run.run) for run in marked), None)

    def to_markdown(self) -> str:
        """The table, for a pull request."""
        return words.markdown(self._record)


@checks_arguments
def compare(
    runs: Iterable[BaseRun | int | str],
    *,
    pair_by: str | Sequence[str] | None = None,
    case_fields: str | Sequence[str] | None = None,
    output_fields: str | Sequence[str] | None = None,
    trial_of: str | None = None,
) -> Standings:
    """Runs, or their uids or names, in one table that marks the best and those that the rows cannot tell from it.

    The other arguments say how the rows correspond, as in `Run.compare`.
    """
    given = list(runs)
    connection = next((run._connection for run in given if isinstance(run, BaseRun)), None) or current()
    refs = [run_ref(connection, run) for run in given]
    matching = Matching.of(pair_by, case_fields, output_fields, trial_of)
    return Standings(connection.service.analysis.standings(refs, matching), connection)
